"""The way from a function's arguments to its crops, with the checks made once for each kind.

A small crop takes less time than its checks, and on a GPU every call is small. The checks read no
pixel or coordinate, so their verdict holds for all arguments of the same kinds and shapes.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from .._arguments.boxes import are_plain_numbers, as_rows, joined, kind_of_tables
from .._arguments.call import checked
from .._arguments.images import is_viewed, view_of
from .._backends.choice import backend_for
from .._core.call import Boxes, Call
from .._core.options import Options
from .._core.watchers import is_plain, is_profiling
from .dtypes import DIRECT
from .ops import crops_of

Asked = TypeVar("Asked", bound=Hashable)

_MOST_ROUTES = 1024
_LONGEST_BOX = 4  # in rows: a quad by itself is [4, 2]


@dataclass(slots=True)
class _Route:
    """What the checks made of a call, and the layout of its crops."""

    options: Options
    is_image_ready: bool
    are_boxes_ready: bool
    box_dtype: torch.dtype
    columns: int
    is_single: bool  # so each box has index 0
    is_one_pass: bool  # of the back end, into contiguous crops
    crop_shape: tuple[int, ...]
    dtype: torch.dtype

    def _converted(self, boxes: Any, indices: Tensor | None, image: Tensor) -> Boxes:
        if type(boxes) is list:
            return joined(boxes, self.columns, self.box_dtype, image)
        table = as_rows(boxes, self.columns).to(image.device, self.box_dtype)
        return Boxes(table, table.new_zeros(table.shape[0]) if self.is_single else indices)

    def run(self, image: Any, boxes: Any, indices: Tensor | None) -> Tensor:
        if not self.is_image_ready:
            image = view_of(image, dims=len(self.options.size))
        if self.are_boxes_ready:
            found = Boxes(boxes, indices)
        else:
            found = self._converted(boxes, indices, image)
        call, table = Call([image], found, self.options), found.coordinates
        if image.requires_grad or table.requires_grad or is_profiling() or not self.is_one_pass:
            return crops_of(call)
        crops = image.new_empty(table.shape[0], *self.crop_shape, dtype=self.dtype)
        backend_for(crops).forward(call, crops, None)
        return crops


_routes: dict[Hashable, _Route] = {}


def _kind_of(image: Any, boxes: Any, indices: Any) -> Hashable:
    """All that the checks see, but for the number of boxes, which a detector keeps changing.

    It is None if there is more to see, or if a tracer or a transform is watching.
    """
    if type(boxes) is list:
        of_boxes: Hashable = indices is None and is_plain((image, *boxes)) and kind_of_tables(boxes)
    elif boxes is not None and is_plain((image, boxes, indices)):
        shape = boxes.shape
        is_table = len(shape) > 1 and shape[0] > _LONGEST_BOX
        place: Hashable = type(boxes) is np.ndarray or boxes.is_cpu or boxes.device
        of_boxes = is_table, shape[1:] if is_table else shape, boxes.dtype, place
    else:
        return None
    if not of_boxes or image is None:
        return None
    if type(image) is np.ndarray:
        place = image.strides, image.flags.aligned
    else:
        place = image.is_cpu or image.device
    if indices is None:
        return image.shape, image.dtype, place, of_boxes
    if type(indices) is not Tensor or len(shape) != 2 or indices.shape != (shape[0],):
        return None
    of_indices = indices.dtype, indices.is_cpu or indices.device
    return image.shape, image.dtype, place, of_boxes, of_indices


def _route_of(call: Call, crops: Tensor, image: Any, boxes: Any, indices: Any) -> _Route | None:
    """None if the checks did more than a route can repeat."""
    (table, found_indices, _), pixels, dims = call.boxes, call.operands[0], len(call.options.size)
    if type(boxes) is list:
        columns = call.boxes.apart()[0].shape[1]
        is_repeatable = are_plain_numbers(boxes[0]) and image.ndim == dims + 2  # not a single one
    else:
        columns = table.shape[1]
        keeps_all = table.numel() == math.prod(boxes.shape)
        keeps_indices = indices is None or indices is found_indices
        is_repeatable = are_plain_numbers(boxes) and keeps_all and keeps_indices
    if not (is_repeatable and is_viewed(image, dims) and pixels.numel()):
        return None
    return _Route(
        options=call.options,
        is_image_ready=pixels is image,
        are_boxes_ready=table is boxes and found_indices is indices,
        box_dtype=table.dtype,
        columns=columns,
        is_single=found_indices is not indices,
        is_one_pass=(pixels.dtype, crops.dtype) in DIRECT and not call.options.channels_last,
        crop_shape=tuple(crops.shape[1:]),
        dtype=crops.dtype,
    )


def routed(
    check: Callable[[Any, Any, Any, Asked], Call],
    image: Any,
    boxes: Any,
    indices: Any,
    asked: Asked,
) -> Tensor:
    """The crops of `check(image, boxes, indices, asked)`."""
    kind = _kind_of(image, boxes, indices)
    if kind and (route := _routes.get((asked, kind))):
        return route.run(image, boxes, indices)
    call = check(image, boxes, indices, asked)
    crops = crops_of(call)
    if kind and (route := _route_of(call, crops, image, boxes, indices)):
        if len(_routes) >= _MOST_ROUTES:
            _routes.clear()
        _routes[asked, kind] = route
    return crops


def _checked_table(input: Tensor, boxes: Any, _indices: None, options: Options) -> Call:
    return checked("input", input, boxes, options)


def crops_of_table(input: Tensor, boxes: Any, options: Options) -> Tensor:
    """For boxes that hold their images' indices."""
    return routed(_checked_table, input, boxes, None, options)
