"""The form of our messages, and the checks that a compiled program repeats when it runs."""

import math

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .conventions import PHOTOS
from .options import MAX_MAP_SIDE, Options


def wrong(name: str, got: object, expected: str) -> ValueError:
    return ValueError(f"{name} is {got}, expected {expected}")


def wrong_shape(name: str, tensor: Tensor, expected: str) -> ValueError:
    return ValueError(f"{name} has shape {list(tensor.shape)}, expected {expected}")


def are_known(*sizes: int) -> bool:
    """A test of a traced size would become a condition of the program; the op makes it instead."""
    # Not `is_compiling`, which also holds while another thread exports.
    return not is_dynamo_compiling() and torch.SymInt not in map(type, sizes)


def check_map_size(name: str, value: Tensor, box_count: int, options: Options) -> None:
    if are_known(*value.shape[2:]) and max(value.shape[2:]) > MAX_MAP_SIDE:
        raise wrong_shape(name, value, f"sides of at most 2^24 = {MAX_MAP_SIDE}, their limit")
    # A photo's channels may be its instance masks, of which it may have none.
    pixels = value.shape[0] * math.prod(value.shape[2:]) if options.has(PHOTOS) else value.numel()
    if pixels == 0 and box_count != 0:
        raise wrong_shape(name, value, f"a map that is not empty, as there are {box_count} boxes")


def check_count(name: str, count: int, box_count: int) -> None:
    if are_known(count, box_count) and count != box_count:
        raise ValueError(f"{name} has {count} entries, expected {box_count}: one for each of boxes")
