"""Sizes that an exported model works out from its inputs each time it runs."""

import torch
from torch import Tensor

from .._core.watchers import is_jit_tracing


def with_a_spare(of_boxes: Tensor) -> Tensor:
    """With zeros for one more box."""
    return torch.cat([of_boxes, of_boxes.new_zeros((1, *of_boxes.shape[1:]))])


def count_up(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def as_size(count: Tensor) -> int:
    """It must be at least 2, which keeps the tracer from asking whether the size is 0 or 1."""
    if is_jit_tracing():  # which would take a number for a constant
        return count  # type: ignore[return-value]
    number = count.item()
    torch._check(number >= 2)
    return number  # type: ignore[return-value]


def largest(counts: Tensor, least: int = 2) -> int:
    return as_size(torch.cat([counts.flatten(), counts.new_full((1,), least)]).max().long())
