"""Crops in a dtype other than the map's own, with the fewest conversions that give it."""

import torch
from torch import Tensor

from .._core.call import Call
from .._core.errors import wrong
from .._core.options import sum_dtype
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


def crops_as(dtype: torch.dtype, call: Call) -> Tensor:
    maps, boxes, options = call.operands, call.boxes, call.options
    source = maps[0].dtype
    if not checks.result_dtype(dtype).is_floating_point:
        if options.box_grad:
            raise wrong("dtype", dtype, "a floating-point one with box_grad=True")
        maps = [each.detach() for each in maps]
        if source in COPIED_DTYPES and dtype != torch.bool and options.copies_pixels():
            # Labels may have more digits than float32.
            labels = [rounded_to(each, dtype) for each in maps]
            return ops.forward(Call(labels, boxes, options.but(dtype=dtype)))[0]
    if source in COPIED_DTYPES:
        maps = [each.float() for each in maps]
    if dtype == torch.bool:
        return ops.forward(Call(maps, boxes, options.but(threshold=0.5)))[0]
    (crops,) = ops.forward(Call(maps, boxes, options.but(dtype=_written(source, dtype))))
    return rounded_to(crops, dtype)
