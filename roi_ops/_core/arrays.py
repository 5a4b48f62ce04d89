"""Lets one formula run on tensors or on numpy arrays.

A numpy op on a few numbers takes a fifth of the time of a torch op, and a box's formula has dozens.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .watchers import is_plain

Array = Any  # a tensor, or a numpy array


def library_of(array: Array) -> Any:
    return torch if isinstance(array, Tensor) else np


def with_few_numbers(formula: Callable[..., Array], table: Tensor, **options: Any) -> Tensor:
    """`formula(table, **options)`, in numpy unless torch needs to see it."""
    if not (is_plain([table]) and table.is_cpu) or table.requires_grad:
        return formula(table, **options)
    with np.errstate(all="ignore"):
        return torch.from_numpy(formula(table.numpy(), **options))
