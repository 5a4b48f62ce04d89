"""Brings a photo op's image, in whatever form it comes, into tensors that share its memory."""

import warnings
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.errors import wrong, wrong_shape
from . import checks

if TYPE_CHECKING:
    AnyImage = Any  # Pillow is no dependency, so its class cannot be named
else:  # as for PixelBoxes
    AnyImage = Union[Tensor, list[Tensor]]  # noqa: UP007

# The numbers of Pillow's other modes are not colours, such as places in a palette.
_PIL_MODES = "L", "RGB", "RGBA", "I;16", "F"


class Image(NamedTuple):
    pixels: Tensor  # [C, H, W] or [N, C, H, W]
    is_reversed: bool  # the user's first channel is its last, since torch has no negative strides


class Images(NamedTuple):
    """A batch, in one or several parts."""

    parts: list[Tensor]  # each [N, C, *sides]
    are_reversed: list[bool]
    is_single: bool  # so its boxes have no index

    def batch_size(self) -> int:
        return self.parts[0].shape[0] if len(self.parts) == 1 else len(self.parts)


def _as_writable(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The same memory. torch would warn of a read-only array, though we never write to it."""
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=array))


def _from_numpy(name: str, array: np.ndarray[Any, Any]) -> Image:
    if array.ndim not in (2, 3, 4):
        expected = "[H, W], [H, W, C] or [N, H, W, C]"
        raise ValueError(f"{name} has shape {list(array.shape)}, expected {expected}")
    if array.ndim == 2:
        array = array[..., None]
    is_reversed = array.strides[-1] < 0
    if is_reversed:
        array = array[..., ::-1]
    if min(array.strides) < 0 or not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    try:
        pixels = torch.from_numpy(array if array.flags.writeable else _as_writable(array))
    except TypeError as error:
        raise ValueError(f"{name} has dtype {array.dtype}, expected integers or floats") from error
    return Image(pixels.movedim(-1, -3), is_reversed)


def _read(name: str, image: Any) -> Image:
    if isinstance(image, Tensor):
        return Image(checks.tensor(name, image), is_reversed=False)
    if isinstance(image, np.ndarray):
        return _from_numpy(name, image)
    if not (hasattr(image, "mode") and hasattr(image, "getbands")):
        expected = "a tensor, a numpy array or a PIL image"
        raise TypeError(f"{name} is a {type(image).__name__}, expected {expected}")
    if image.mode not in _PIL_MODES:
        expected = f'one of {", ".join(_PIL_MODES)}; call .convert("RGB") first'
        raise ValueError(f"{name} has mode {image.mode}, expected {expected}")
    return _from_numpy(name, np.asarray(image))


def _looks_channels_last(image: Any) -> bool:
    if not isinstance(image, Tensor) or image.dim() < 3:
        return False
    channels, height, width = image.shape[-3:]
    if not (type(channels) is type(height) is type(width) is int):  # they are being traced
        return False
    return width in (1, 3, 4) and channels >= 32 and height >= 32


def _warn_of_a_tensor_in_numpys_order(given: Sequence[Any]) -> None:
    suspects = [] if is_dynamo_compiling() else [e for e in given if _looks_channels_last(e)]
    if suspects:
        warnings.warn(
            f"image has shape {list(suspects[0].shape)}, which roi-ops reads as "
            f"{suspects[0].shape[-3]} channels. If the channels are last, pass "
            "image.permute(2, 0, 1), or .permute(0, 3, 1, 2) for a batch, or a numpy array",
            stacklevel=5,
        )


def _read_list(images: Sequence[Any]) -> Images:
    if not images:
        raise wrong("image", "an empty list", "at least one image")
    parts, are_reversed = [], []
    for number, each in enumerate(images):
        name = f"image[{number}]"
        pixels, is_reversed = _read(name, each)
        if pixels.dim() != 3:
            raise wrong_shape(name, each, "a single image")
        parts.append(pixels[None])
        are_reversed.append(is_reversed)
        ours, firsts = _kind_of(parts[-1]), _kind_of(parts[0])
        if ours != firsts:
            expected = f"the channels, dtype and device of image[0], {firsts}"
            raise ValueError(f"{name} has {ours}, expected {expected}")
    return Images(parts, are_reversed, is_single=False)


def _kind_of(batch: Tensor) -> tuple[int, torch.dtype, torch.device]:
    return batch.shape[1], batch.dtype, batch.device


def _single_or_batch(name: str, image: Image, dims: int) -> Images:
    pixels, sides = image.pixels, "H, W" if dims == 2 else "D, H, W"
    if pixels.dim() not in (dims + 1, dims + 2):
        raise wrong_shape(name, pixels, f"[N, C, {sides}] or [C, {sides}]")
    is_single = pixels.dim() == dims + 1
    return Images([pixels[None] if is_single else pixels], [image.is_reversed], is_single)


def read_images(image: Any) -> Images:
    is_list = isinstance(image, (list, tuple))
    _warn_of_a_tensor_in_numpys_order(image if is_list else [image])
    return (
        _read_list(image) if is_list else _single_or_batch("image", _read("image", image), dims=2)
    )


def read_volumes(volume: Tensor) -> Images:
    tensor = Image(checks.tensor("volume", volume), is_reversed=False)
    return _single_or_batch("volume", tensor, dims=3)
