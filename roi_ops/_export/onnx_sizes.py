"""Sizes that an exported model works out from its inputs each time it runs."""

import torch
from torch import Tensor

from .._core.watchers import is_jit_tracing


def largest(counts: Tensor) -> int:
    """At least 2, which keeps the tracer from asking whether the size is 0 or 1."""
    count = torch.cat([counts.flatten(), counts.new_full((1,), 2)]).max().long()
    if is_jit_tracing():  # which would take a number for a constant
        return count  # type: ignore[return-value]
    number = count.item()
    torch._check(number >= 2)
    return number  # type: ignore[return-value]
