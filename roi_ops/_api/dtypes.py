"""Crops in a dtype other than the map's own, with the fewest conversions that give it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.options import Boxes, Options, sum_dtype
from .._core.tensors import COPIED_DTYPES, rounded_to
from .._dispatch import ops
from . import checks


def _written(source: torch.dtype, wanted: torch.dtype) -> torch.dtype:
    """What the kernels should write, where they can do so directly."""
    if wanted.is_floating_point:
        direct = wanted == source or not (source.is_floating_point or wanted == torch.float64)
    else:
        direct = source != torch.float64 and wanted not in COPIED_DTYPES
    return wanted if direct else sum_dtype(source)


def crops_as(dtype: torch.dtype, maps: Sequence[Tensor], boxes: Boxes, options: Options) -> Tensor:
    def forward(maps: Sequence[Tensor], **changes: Any) -> Tensor:
        return ops.forward(maps, boxes, options.but(**changes))[0]

    source = maps[0].dtype
    if not checks.result_dtype(dtype).is_floating_point:
        if options.box_grad:
            raise checks.wrong("dtype", dtype, "a floating-point one with box_grad=True")
        maps = [each.detach() for each in maps]
        if source in COPIED_DTYPES and dtype != torch.bool and options.copies_pixels():
            # Labels may have more digits than float32.
            return forward([rounded_to(each, dtype) for each in maps], dtype=dtype)
    if source in COPIED_DTYPES:
        maps = [each.float() for each in maps]
    if dtype == torch.bool:
        return forward(maps, threshold=0.5)
    return rounded_to(forward(maps, dtype=_written(source, dtype)), dtype)
