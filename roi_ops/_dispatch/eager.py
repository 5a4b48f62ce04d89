"""The way of a call on one map, in one flat function where its tensors are ready as they are.

A small crop takes less time than the Python calls of the general way, and on a GPU every call is
small. Both ways end in the same back end with the same plan, so they give the same bits.
"""

from typing import Any

import torch
from torch import Tensor

from .._arguments.call import checked
from .._backends.choice import backend_for
from .._backends.native.passes import CpuBackend
from .._core.call import Boxes, Call
from .._core.conventions import TRAITS, Mode, coordinate_count
from .._core.options import MAX_MAP_SIDE, Options
from .._core.watchers import is_plain, is_profiling
from .ops import crops_of, forward

_BOX_DTYPES = {
    **dict.fromkeys([torch.float32, torch.float16, torch.bfloat16], torch.float32),
    torch.float64: torch.float64,
}
_INDEX_DTYPES = torch.int32, torch.int64


def ready_crops(feature_map: Any, boxes: Any, indices: Any, options: Options) -> Tensor | None:
    """None if anything must be converted or refused. Without `indices`, they lead."""
    if not (type(feature_map) is type(boxes) is Tensor and is_plain((feature_map, boxes, indices))):
        return None
    shape, table, size = feature_map.shape, boxes.shape, options.size
    columns = coordinate_count(TRAITS[options.convention][0], len(size)) + (indices is None)
    is_ready = (
        len(shape) == len(size) + 2
        and len(table) == 2
        and table[1] == columns
        and 0 < shape.numel() <= MAX_MAP_SIDE
        and boxes.dtype is _BOX_DTYPES.get(feature_map.dtype)
        and boxes.device == (device := feature_map.device)
        and (
            indices is None
            or (
                indices.dtype in _INDEX_DTYPES
                and indices.shape == (table[0],)
                and indices.device == device
            )
        )
    )
    is_recorded = (feature_map.requires_grad or boxes.requires_grad) and torch.is_grad_enabled()
    is_usual = (
        options.dtype is None
        and options.threshold is None
        and not options.channels_last
        and options.mode != Mode.POSITION_SENSITIVE
    )
    if not (is_ready and is_usual):
        return None
    call = Call([feature_map], Boxes(boxes, indices), options)
    if is_recorded or is_profiling():
        return forward(call)[0]
    crops = feature_map.new_empty(table[0], shape[1], *size)
    backend_for(crops).forward(call, crops, None)
    return crops


def crops_of_table(name: str, feature_map: Tensor, boxes: Any, options: Options) -> Tensor:
    """For boxes that hold their images' indices."""
    crops = ready_crops(feature_map, boxes, None, options)
    return crops_of(checked(name, feature_map, boxes, options)) if crops is None else crops


def kernels_for(boxes: Tensor) -> CpuBackend | None:
    """For a formula of boxes alone, whose dozens of torch ops would take as long as a crop."""
    if not (is_plain([boxes]) and boxes.is_cpu) or boxes.requires_grad:
        return None
    backend = backend_for(boxes)
    return backend if isinstance(backend, CpuBackend) else None
