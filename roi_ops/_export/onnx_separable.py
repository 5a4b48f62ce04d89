"""The ONNX form of `resized_crop`: a matrix product for each axis in turn.

A photo's cell may weigh hundreds of pixels. Gathering every pixel of every cell, as onnx.py can,
would take gigabytes.

An export takes time for every node. So all that depends on the boxes alone is made once, and each
group of boxes only cuts out its part.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .._geometry.axes import Samples
from .._geometry.lattice import Lattice
from .._geometry.taps import product, weighted
from .onnx_sizes import as_size, count_up, largest

# Cells that share a matrix. It has a column for each pixel that any of them weighs, so with more
# cells it would be mostly zeros.
_BAND = 8
# Pixels of a row that one index fetches.
_CHUNK = 32
# Boxes are padded to the largest of their group. These shares of the largest area part the groups.
_GROUP_LIMITS = 1 / 3, 1 / 12
_NO_PIXEL = 2.0**25  # beyond every map


class _Bands(NamedTuple):
    """One axis of some boxes, with a few cells in each band."""

    pixels: Tensor  # [boxes, bands, columns]; consecutive ones, unless the box has no more
    matrices: Tensor  # [boxes, bands, cells, columns]
    columns: Tensor  # [boxes]: how many each needs

    def of_boxes(self, boxes: Tensor, columns: int) -> "_Bands":
        kept = count_up(columns, boxes)
        return _Bands(
            pixels=self.pixels.index_select(0, boxes).index_select(2, kept),
            matrices=self.matrices.index_select(0, boxes).index_select(3, kept),
            columns=self.columns.index_select(0, boxes),
        )


class _Axis:
    """One axis of all boxes. Counts and pixels are floats, which runtimes handle best."""

    def __init__(self, lattice: Lattice, number: int, samples: Samples) -> None:
        run, self.cells = lattice.axes[number].run(), lattice.options.size[number]
        self.counts, self.firsts = run.count.flatten(1), run.first.flatten(1)
        self.weights = samples.weight.reshape(
            -1, self.cells, samples.weight.shape[1 + lattice.dims + number]
        )
        # A cell without pixels has no say in which are fetched.
        self._firsts = self.firsts + (self.counts == 0) * _NO_PIXEL
        self._ends = (self.firsts + self.counts) * self.counts.sign()
        self.first, self.extent = _span(self._firsts, self._ends, dim=1)

    def _pixels(self, firsts: Tensor, columns: int) -> Tensor:
        """They stay within each box's own, since only those are fetched."""
        last = self.first + (self.extent - 1).clamp(min=0)
        pixels = firsts[..., None] + count_up(columns, firsts)
        return pixels.clamp(self.first[:, None, None], last[:, None, None]).long()

    def cell_by_cell(self) -> _Bands:
        pixels = self._pixels(self.firsts, self.weights.shape[2])
        return _Bands(pixels, self.weights[:, :, None], self.counts.amax(1))

    def in_bands(self) -> _Bands:
        bands = (self.cells + _BAND - 1) // _BAND
        cells = count_up(bands * _BAND, self.firsts).reshape(bands, _BAND)
        cells = torch.where(cells < self.cells, cells, self.cells - 1)
        own_firsts = self._firsts[:, cells]
        firsts, counts = _span(own_firsts, self._ends[:, cells], dim=2)
        columns, taps = largest(counts), self.weights.shape[2]
        # Each cell's weights move right to its place in the band. Beyond them lie zeros.
        padded = functional.pad(self.weights, (1, 1))[:, cells]
        nth = (firsts[..., None] - own_firsts + 1)[..., None] + count_up(columns, firsts)
        matrices = padded.gather(3, nth.clamp(0, taps + 1).long())
        return _Bands(self._pixels(firsts, columns), matrices, counts.amax(1))


def _span(firsts: Tensor, ends: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The first pixel of some cells, and how many there are from it to the last."""
    end = ends.amax(dim)
    first = torch.minimum(firsts.amin(dim), end)
    return first, end - first


def _tap_by_tap(matrices: Tensor, pixels: Tensor) -> Tensor:
    """For bands of one cell. A NaN or an infinity stays out of the cells that give it no weight."""
    return weighted(pixels, matrices.transpose(2, 3)).sum(2)


def _picked(values: Tensor, pixels: Tensor) -> Tensor:
    """From [boxes, before, side, after], each box's own `pixels` along that side."""
    count, before, side, after = values.shape
    lines = values.transpose(1, 2).reshape(count * side, before * after)
    return functional.embedding(pixels + (count_up(count, pixels) * side)[:, None, None], lines)


class _Resizer:
    """It reads the map as a table, each of whose rows has _CHUNK neighbouring pixels."""

    def __init__(self, feature_map: Tensor, images: Tensor, axes: Sequence[_Axis]) -> None:
        _, self.channels, *lengths, width = feature_map.shape
        lengths.append(width // _CHUNK + 1)
        padding = feature_map.new_zeros((*feature_map.shape[:-1], lengths[-1] * _CHUNK - width))
        self.table = torch.cat([feature_map, padding], len(lengths) + 1).reshape(-1, _CHUNK)
        self.axes = axes
        # The first axis picks its pixels from the table. Of the others, each box gets a window.
        *middle, across = axes[1:]
        first_chunk = (across.first / _CHUNK).floor()
        chunks = ((across.first + across.extent) / _CHUNK).ceil() - first_chunk
        self.origins = [*(each.first for each in middle), first_chunk * _CHUNK]
        self.sides = [*(each.extent for each in middle), chunks]
        # [boxes, *sides, channels]: the table's rows that a box reads, at the first axis' pixel 0.
        self.row_stride, stride = math.prod(lengths[1:]), 1
        planes = images[:, None] * self.channels + count_up(self.channels, images)
        self.window = planes * (lengths[0] * self.row_stride)
        firsts = [*self.origins[:-1], first_chunk]
        for first, side, length in reversed(list(zip(firsts, self.sides, lengths[1:]))):
            places = (first[:, None] + count_up(largest(side), images)).clamp(max=length - 1).long()
            later = [None] * (self.window.dim() - 1)
            self.window, stride = (
                self.window[:, None] + (places * stride)[(..., *later)],
                stride * length,
            )
        self.window = self.window.movedim(len(lengths), len(lengths) - 1)  # so that chunks join

    def prepared(self, bands: Sequence[_Bands]) -> tuple[list[_Bands], Tensor]:
        """With their pixels counted as `crops` needs, and all the sizes that each box needs."""
        first, *others = bands
        moved = [first._replace(pixels=first.pixels * self.row_stride)]
        for each, origin in zip(others, self.origins):
            moved.append(each._replace(pixels=each.pixels - origin.long()[:, None, None]))
        return moved, torch.stack([*(each.columns for each in bands), *self.sides], 1)

    def _from_the_table(self, boxes: Tensor, pixels: Tensor, sides: Sequence[int]) -> Tensor:
        """What the first axis blends: at each of its `pixels`, the box's window on the others."""
        dims, window = len(self.axes), self.window.index_select(0, boxes)
        for dim, side in zip([*range(1, dims - 1), dims], sides):
            window = window.index_select(dim, count_up(side, boxes))
        rows = pixels[..., None] + window.flatten(1)[:, None, None]
        return functional.embedding(rows, self.table).flatten(3)

    def crops(
        self,
        boxes: Tensor,
        bands: Sequence[_Bands],
        needs: Tensor,
        blend: Callable[[Tensor, Tensor], Tensor],
    ) -> Tensor:
        """[those boxes, *cells in reverse, channels], with whole bands."""
        dims, count = len(bands), boxes.shape[0]
        largest_needs = needs.index_select(0, boxes).amax(0).clamp(min=2).long()
        sizes = [as_size(each) for each in largest_needs.unbind()]
        first, *others = [each.of_boxes(boxes, columns) for each, columns in zip(bands, sizes)]
        cells = [each.matrices.shape[1] * each.matrices.shape[2] for each in bands]
        *middle_sides, chunks = sizes[dims:]
        width = chunks * _CHUNK

        read = self._from_the_table(boxes, first.pixels, [*middle_sides, chunks])
        values = blend(first.matrices, read.to(first.matrices.dtype))
        for axis, (each, side) in enumerate(zip(others, [*middle_sides, width]), start=1):
            done = math.prod(cells[:axis])
            # The channels lie just before the last axis.
            if axis == dims - 1:
                along_axis = values.reshape(count, done * self.channels, side, 1)
            else:
                along_axis = values.reshape(count, done, side, self.channels * width)
            values = blend(each.matrices, _picked(along_axis, each.pixels))
        return values.reshape(count, *cells[::-1], self.channels)


def has_non_finite(values: Tensor) -> Tensor:
    """For each box. A sum that merely overflows costs time, but does no harm."""
    sums = values.sum(list(range(1, values.dim())))
    return ~(sums.abs() < torch.inf)


def _or_the_spare(is_chosen: Tensor) -> Tensor:
    """For rows of choices. onnxruntime cannot reshape a group without boxes."""
    real = is_chosen[:, :-1]
    return torch.cat([real, real.long().sum(1, keepdim=True) == 0], 1)


def resized(
    feature_map: Tensor, images: Tensor, lattice: Lattice, samples: Sequence[Samples]
) -> Tensor:
    """The last box is a spare one without area, and gets no crop."""
    axes = [_Axis(lattice, number, each) for number, each in enumerate(samples)]
    resizer, size = _Resizer(feature_map, images, axes), lattice.options.size
    bands, needs = resizer.prepared([each.in_bands() for each in axes])
    areas = product(each.extent for each in axes)
    limits = areas.max() * areas.new_tensor(_GROUP_LIMITS)
    groups = (areas < limits[:, None]).long().sum(0)
    padded = [each.matrices.shape[1] * _BAND for each in reversed(bands)]
    crops = areas.new_zeros((images.shape[0], *padded, feature_map.shape[1]))
    for is_chosen in _or_the_spare(
        groups == count_up(len(_GROUP_LIMITS) + 1, areas)[:, None]
    ).unbind():
        boxes = is_chosen.nonzero().flatten()
        crops = crops.index_put((boxes,), resizer.crops(boxes, bands, needs, torch.matmul))
    crops = crops[(slice(None), *(slice(cells) for cells in reversed(size)))]
    if feature_map.is_floating_point() and not lattice.options.is_finite:
        boxes = _or_the_spare(has_non_finite(crops)[None])[0].nonzero().flatten()
        bands, needs = resizer.prepared([each.cell_by_cell() for each in axes])
        crops = crops.index_put((boxes,), resizer.crops(boxes, bands, needs, _tap_by_tap))
    return crops[:-1].permute(0, *range(len(size) + 1, 0, -1))
