"""Crops in a dtype other than the map's own, with the fewest conversions that give it."""

import torch
from torch import Tensor

from .._core.call import Call
from .._core.errors import wrong
from .._core.options import sum_dtype
from .._core.tensors import COPIED_DTYPES, rounded_number, rounded_to
from .._dispatch import ops
from . import checks


def _written(source: torch.dtype, wanted: torch.dtype) -> torch.dtype:
    """What the kernels should write, where they can do so directly."""
    if wanted.is_floating_point:
        direct = wanted == source or not (source.is_floating_point or wanted == torch.float64)
    else:
        direct = source != torch.float64 and wanted not in COPIED_DTYPES
    return wanted if direct else sum_dtype(source)


def _crops(call: Call, **changes: object) -> Tensor:
    return ops.forward(Call(call.operands, call.boxes, call.options.but(**changes)))[0]


def _copied_labels(dtype: torch.dtype, call: Call) -> Tensor:
    """Crops in the map's own dtype, which loses no digit, and converts only the crops."""
    labels, fill = call.operands[0], call.options.empty_cell()
    if dtype == labels.dtype:
        return _crops(call, dtype=dtype)
    # The fill may not fit that dtype, nor does NaN. The crops of a map of zeros show where they go.
    crops = _crops(call, dtype=labels.dtype, fill=0.0)
    zeros = labels.new_zeros((), dtype=torch.float32).expand_as(labels[:, :1])
    of_zeros = Call([zeros], call.boxes, call.options.but(channels_last=False))
    if dtype in COPIED_DTYPES:
        crops = rounded_to(crops, dtype)
        if fill == 0:
            return crops
        is_filled = _crops(of_zeros, fill=1.0, threshold=0.5)
        return crops + is_filled.to(dtype) * rounded_number(fill, dtype)
    values = crops.to(sum_dtype(dtype)) + _crops(of_zeros)
    return values >= 0.5 if dtype == torch.bool else rounded_to(values, dtype)


def crops_as(dtype: torch.dtype, call: Call) -> Tensor:
    maps, source = call.operands, call.operands[0].dtype
    if not checks.result_dtype(dtype).is_floating_point:
        if call.options.box_grad:
            raise wrong("dtype", dtype, "a floating-point one with box_grad=True")
        maps = [each.detach() for each in maps]
    if source in COPIED_DTYPES:
        if call.options.copies_pixels():
            return _copied_labels(dtype, call)
        maps = [each.float() for each in maps]
    readable = Call(maps, call.boxes, call.options)
    if dtype == torch.bool:
        return _crops(readable, threshold=0.5)
    return rounded_to(_crops(readable, dtype=_written(source, dtype)), dtype)
