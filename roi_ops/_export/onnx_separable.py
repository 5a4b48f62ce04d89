"""The ONNX form of `resized_crop` and `paste_masks`: a matrix product for each axis in turn.

A photo's cell may weigh hundreds of pixels, and a pasted mask has a million cells. Gathering every
pixel of every cell, as onnx.py does for the other ops, would take gigabytes.

Dimensions count from the front, since onnxruntime mistakes a negative one when there are no boxes.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._geometry.taps import Taps, weighted
from .onnx_sizes import largest

# Cells that share a matrix. It has a column for each pixel that any of them weighs, so with more
# cells it would be mostly zeros.
_BAND = 8
# Pixels of a row that one index fetches.
_CHUNK = 32
# Boxes are padded to the largest of their group. These shares of the largest area part the groups.
_GROUP_LIMITS = 1 / 3, 1 / 12

_NO_PIXEL = 2.0**25  # beyond every map


class AxisTaps(NamedTuple):
    """Both are [boxes, cells, taps] of floats."""

    pixel: Tensor
    weight: Tensor

    def of(self, boxes: Tensor) -> "AxisTaps":
        return AxisTaps(self.pixel[boxes], self.weight[boxes])

    def trimmed(self) -> "AxisTaps":
        """Without the last taps, if only other boxes needed them."""
        numbers = _count_up(self.weight.shape[2], self.weight).to(self.weight.dtype)
        needed = _count_up(largest(torch.where(self.weight != 0, numbers + 1, 0.0)), numbers)
        return AxisTaps(self.pixel[:, :, needed], self.weight[:, :, needed])

    def span(self, dims: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The first pixel that has weight, and how many there are from it to the last."""
        has_weight = self.weight != 0
        first = torch.where(has_weight, self.pixel, _NO_PIXEL).amin(list(dims))
        end = torch.where(has_weight, self.pixel + 1, 0.0).amax(list(dims))
        first = torch.minimum(first, end)
        return first, end - first

    def counted_from(self, first: Tensor) -> "AxisTaps":
        pixel = torch.where(self.weight != 0, self.pixel - first[:, None, None], 0.0)
        return AxisTaps(pixel, self.weight)


# From [boxes, pixels, anything] to [boxes, cells, anything].
Blend = Callable[[Tensor, AxisTaps], Tensor]


def axis_taps(taps: Sequence[Taps], blends: bool) -> list[AxisTaps]:
    """From a lattice's, whose cells have either one sample or one pixel in a sample."""
    dims, result = len(taps), []
    for axis, (pixel, weight) in enumerate(taps):
        index: list[int | slice] = [slice(None), *[0] * (2 * dims + 1)]
        index[1 + axis] = index[2 * dims + 1 if blends else 1 + dims + axis] = slice(None)
        result.append(AxisTaps(pixel[tuple(index)].to(weight.dtype), weight[tuple(index)]))
    return result


def _count_up(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, device=like.device)


def _rows_of_each_box(values: Tensor, rows: Tensor) -> Tensor:
    """`rows` is [boxes, a, b]. The result is [boxes, a, b, anything]."""
    boxes, length, rest = values.shape
    first_rows = _count_up(boxes, values)[:, None, None] * length
    return values.reshape(boxes * length, rest)[first_rows + rows.long()]


def _matrix(pixel: Tensor, weight: Tensor, columns: int) -> Tensor:
    """From [..., cells, taps] to [..., cells, columns]."""
    hits = pixel[..., None] == _count_up(columns, pixel).to(pixel.dtype)
    return (hits.to(weight.dtype) * weight[..., None]).sum(pixel.dim() - 1)


def _by_one_matrix(values: Tensor, taps: AxisTaps) -> Tensor:
    return _matrix(taps.pixel, taps.weight, values.shape[1]) @ values.to(taps.weight.dtype)


def _by_bands(values: Tensor, taps: AxisTaps) -> Tensor:
    boxes, cells, _ = taps.pixel.shape
    bands = (cells + _BAND - 1) // _BAND
    numbers = _count_up(bands, values)[:, None] * _BAND + _count_up(_BAND, values)
    numbers = torch.where(numbers < cells, numbers, cells - 1)
    banded = AxisTaps(taps.pixel[:, numbers], taps.weight[:, numbers])
    first, counts = banded.span(dims=(2, 3))
    columns = largest(counts)
    rows = first[..., None].long() + _count_up(columns, values)
    rows = torch.where(rows < values.shape[1], rows, 0)
    matrix = _matrix(banded.pixel - first[..., None, None], banded.weight, columns)
    sums = matrix @ _rows_of_each_box(values, rows).to(matrix.dtype)
    return sums.reshape(boxes, bands * _BAND, values.shape[2])[:, :cells]


def _tap_by_tap(values: Tensor, taps: AxisTaps) -> Tensor:
    """Slower, but a NaN or an infinity stays out of the cells that give it no weight."""
    pixels = _rows_of_each_box(values, taps.pixel).to(taps.weight.dtype)
    return weighted(pixels, taps.weight[..., None]).sum(2)


def _blend_first_axis(values: Tensor, taps: AxisTaps, blend: Blend) -> Tensor:
    """From [boxes, pixels, *rest] to [boxes, *rest, cells]."""
    boxes, length, *rest = values.shape
    flat = values.reshape(boxes, length, functools.reduce(operator.mul, rest))
    return blend(flat, taps).transpose(1, 2).reshape(boxes, *rest, taps.pixel.shape[1])


class _Chunks:
    """A map as a table, each of whose rows has _CHUNK neighbouring pixels."""

    def __init__(self, feature_map: Tensor) -> None:
        *outer, width = feature_map.shape
        self.shape = *outer, width // _CHUNK + 1
        padding = feature_map.new_zeros((*outer, self.shape[-1] * _CHUNK - width))
        self.table = torch.cat([feature_map, padding], len(outer)).reshape(-1, _CHUNK)

    def windows(self, images: Tensor, firsts: Sequence[Tensor], sides: Sequence[int]) -> Tensor:
        """[boxes, *all sides but the last, channels, pixels]. The last axis counts in chunks."""
        _, channels, *lengths = self.shape
        numbers = images[:, None] * channels + _count_up(channels, images)
        for first, side, length in zip(firsts, sides, lengths):
            places = first.long()[:, None] + _count_up(side, images)
            places = torch.where(places < length, places, 0)
            between = [None] * (numbers.dim() - 1)
            numbers = numbers[..., None] * length + places[(slice(None), *between)]
        numbers = numbers.movedim(1, len(sides))
        return self.table[numbers].reshape(*numbers.shape[:-1], sides[-1] * _CHUNK)


def _resized(chunks: _Chunks, images: Tensor, axes: Sequence[AxisTaps], blend: Blend) -> Tensor:
    """Cuts out the pixels that each box weighs, and blends them along each axis."""
    *outer, across = axes
    spans = [each.span(dims=(1, 2)) for each in outer]
    left, width = across.span(dims=(1, 2))
    first_chunk = (left / _CHUNK).floor()
    spans.append((first_chunk, ((left + width) / _CHUNK).ceil() - first_chunk))
    firsts, sides = [first for first, _ in spans], [largest(count) for _, count in spans]
    values = chunks.windows(images, firsts, sides)
    for taps, first in zip(outer, firsts):
        values = _blend_first_axis(values, taps.counted_from(first), blend)
    columns_first = values.transpose(1, 2)
    return _blend_first_axis(columns_first, across.counted_from(first_chunk * _CHUNK), blend)


def _has_non_finite(values: Tensor) -> Tensor:
    """For each box. A sum that merely overflows costs time, but does no harm."""
    sums = values.sum(list(range(1, values.dim())))
    return ~(sums.abs() < torch.inf)


def _with_a_spare(of_boxes: Tensor) -> Tensor:
    return torch.cat([of_boxes, of_boxes.new_zeros((1, *of_boxes.shape[1:]))])


def resized(feature_map: Tensor, images: Tensor, axes: Sequence[AxisTaps]) -> Tensor:
    # onnxruntime cannot reshape a group without boxes, so that gets a spare one without weights.
    images = _with_a_spare(images)
    axes = [AxisTaps(_with_a_spare(pixel), _with_a_spare(weight)) for pixel, weight in axes]
    chunks = _Chunks(feature_map)

    def write(crops: Tensor, is_chosen: Tensor, blend: Blend) -> Tensor:
        none_is = is_chosen.long().sum(0, keepdim=True) == 0
        boxes = torch.cat([is_chosen[:-1], none_is | is_chosen[-1:]]).nonzero()[:, 0]
        values = _resized(chunks, images[boxes], [each.of(boxes).trimmed() for each in axes], blend)
        return crops.index_put((boxes,), values)

    areas = functools.reduce(torch.mul, [each.span(dims=(1, 2))[1] for each in axes])
    smaller = [(areas < areas.max() * each).long() for each in _GROUP_LIMITS]
    groups, size = functools.reduce(torch.add, smaller), [each.pixel.shape[1] for each in axes]
    crops = areas.new_zeros((images.shape[0], feature_map.shape[1], *size))
    for group in range(len(_GROUP_LIMITS) + 1):
        crops = write(crops, groups == group, _by_bands)
    if feature_map.is_floating_point():
        crops = write(crops, _has_non_finite(crops), _tap_by_tap)
    return crops[:-1]


def pasted(masks: Tensor, axes: Sequence[AxisTaps], finish: Callable[[Tensor], Tensor]) -> Tensor:
    """`masks` is [boxes, h, w]. `finish` may make bools, which are quicker to put together."""

    def paste(masks: Tensor, axes: Sequence[AxisTaps], blend: Blend) -> Tensor:
        down, across = axes
        lines = blend(masks.transpose(1, 2), across).transpose(1, 2)
        return finish(blend(lines, down))

    images = paste(masks, axes, blend=_by_one_matrix)
    if masks.is_floating_point():
        boxes = _has_non_finite(masks.to(axes[0].weight.dtype)).nonzero()[:, 0]
        again = paste(masks[boxes], [each.of(boxes) for each in axes], blend=_tap_by_tap)
        images = images.index_put((boxes,), again)
    return images
