"""Of an image that torch cannot view, such as PIL's, copies only the pixels that the boxes weigh.

The boxes do not move, since their positions would then round differently. Instead, each copy is
part of a view that has the whole image's shape, and whose other pixels mean nothing.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._arguments.images import Array, Reader, Window, sharing_memory
from .._core.call import Boxes, Call
from .._core.conventions import MATRIX
from .._core.options import COPIED_DTYPES
from .._core.watchers import is_plain
from .._geometry.boxes import corners_of_matrices
from .op import needs_gradient

_REACH = 3  # of a cubic warp, in pixels beyond its quad
_ROUNDING = 2.0**-18  # of a position, as a share of its box's largest coordinate
_COST_OF_A_COPY = 10_000  # beside its pixels, in pixels


def _footprints(call: Call) -> NDArray[np.float64]:
    """[boxes, 2, axes]: where each begins and ends, on the image or not."""
    coordinates, size = call.boxes.apart()[0].detach(), call.options.size
    if call.options.box_form() == MATRIX:
        coordinates = corners_of_matrices(coordinates, size)
    corners = coordinates.unflatten(1, (-1, len(size))).numpy()[..., ::-1].astype(np.float64)
    corners[np.isinf(corners)] = np.nan
    margins = np.abs(corners).max((1, 2))[:, None] * _ROUNDING + _REACH
    return np.stack([np.floor(corners.min(1) - margins), np.ceil(corners.max(1) + margins)], 1)


def _windows(footprints: NDArray[np.float64], sides: Sequence[int], may_part: bool) -> list[Window]:
    """One for all boxes, or one for each if that is less to copy. Beside the image, its edge."""
    begins = np.maximum(np.minimum(footprints[:, 0], np.subtract(sides, _REACH)), 0).astype(int)
    ends = np.minimum(np.maximum(footprints[:, 1], _REACH), sides).astype(int)
    apart = [tuple(map(slice, *each)) for each in zip(begins.tolist(), ends.tolist())]
    together = tuple(map(slice, begins.min(0).tolist(), ends.max(0).tolist()))

    def cost(window: Window) -> int:
        return _COST_OF_A_COPY + math.prod(each.stop - each.start for each in window)

    return apart if may_part and sum(map(cost, apart)) < cost(together) else [together]


def _views(copies: Sequence[tuple[Window, Array]], sides: Sequence[int]) -> list[Tensor]:
    """They lie end to end, with enough room around them for every address of every view."""

    def offset(pixel: Sequence[int], copy: Array) -> int:
        return sum(at * stride for at, stride in zip(pixel, copy.strides[2:]))

    room = max(offset(sides, copy) for _, copy in copies)
    memory = np.empty(2 * room + sum(copy.nbytes for _, copy in copies), np.uint8)
    views, begin = [], room
    for window, copy in copies:
        origin = begin - offset([each.start for each in window], copy)
        view: Array = np.ndarray(
            (*copy.shape[:2], *sides), copy.dtype, memory, origin, copy.strides
        )
        view[0][(slice(None), *window)] = copy[0]
        views.append(torch.from_numpy(view))
        begin += copy.nbytes
    return views


def _read(read: Reader, windows: Sequence[Window], sides: Sequence[int]) -> list[Tensor]:
    copies = [(each, read(each)) for each in windows]
    if len(copies) == 1 and copies[0][1].shape[2:] == sides:
        return [sharing_memory(copies[0][1])]
    return _views(copies, sides)


def with_footprints(call: Call, readers: Mapping[int, Reader]) -> Call:
    """Fills in the stand-ins for these images of the batch."""
    if not readers:
        return call
    images = [*(call.operands if call.options.is_image_list else call.operands[0].split(1))]
    coordinates, indices, _ = call.boxes.apart()
    if not is_plain(call.boxes):  # a trace may later be given other boxes
        for number, read in readers.items():
            sides = images[number].shape[2:]
            (images[number],) = _read(read, [tuple(slice(0, each) for each in sides)], sides)
        return Call(images, call.boxes, call.options.but(is_image_list=len(images) > 1))

    footprints, boxes_of = _footprints(call), defaultdict(list)
    for box, (index, begin) in enumerate(zip(indices.tolist(), footprints[:, 0, 0].tolist())):
        boxes_of[-1 if math.isnan(begin) and index in readers else index].append(box)
    # A further image could make a bad index good. And each gets a whole gradient or conversion.
    are_indices_good = boxes_of.keys() <= set(range(-1, len(images)))
    has_whole_copies = needs_gradient(call) or images[0].dtype in COPIED_DTYPES
    may_part = are_indices_good and not has_whole_copies
    new_indices = indices.detach().numpy().copy()
    for number, read in readers.items():
        if members := boxes_of[number]:
            sides = images[number].shape[2:]
            windows = _windows(footprints[members], sides, may_part)
            images[number], *further = _read(read, windows, sides)
            new_indices[members[1 : len(windows)]] = range(len(images), len(images) + len(further))
            images += further
    options = call.options.but(is_image_list=len(images) > 1)
    return Call(images, Boxes(coordinates, torch.from_numpy(new_indices)), options)
