"""Three ways to apply a piece's taps to a map, or their transpose to its gradient.

Each writes the taps as a sparse matrix, and multiplies it by a dense table of pixels (see bags.py).
They differ in what a row of that table is, and so in how much of the map they copy. costs.py
estimates which is cheapest.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.conventions import Mode
from ..._core.tensors import indexable
from ..._geometry.taps import Taps, pixels_first, product
from . import bags
from .bags import Matrix, add_at_offsets, count_up, new_table
from .costs import Way
from .pieces import Piece


class _Entries(NamedTuple):
    """The entries of a sparse matrix: [*rows, *entries of a row], with dimensions to broadcast."""

    indices: list[Tensor]  # into the map: one for each of its dimensions but the channels
    factors: list[Tensor]  # of the weights
    row_shape: list[int]
    entry_shape: list[int]

    def flat(self, values: Tensor) -> Tensor:
        """With one dimension for a row's entries, since broadcasting over short ones is slow."""
        rows = values.shape[: len(self.row_shape)]
        if values.numel() == math.prod(rows):
            return values.view(*rows, 1)
        return values.expand(*rows, *self.entry_shape).flatten(len(rows))

    def _whole(self, flat: Tensor) -> Tensor:
        return flat.expand(*self.row_shape, math.prod(self.entry_shape))

    def weights(self) -> Tensor:
        return self._whole(product(map(self.flat, self.factors)))

    def offsets(self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Into a tensor of that shape. An index into a dimension of 1 is 0, and costs no op."""
        last = len(self.indices) - 1
        terms = (
            self.flat(index.to(dtype) if strides[dim] == 1 else index.to(dtype) * strides[dim])
            for dim, index in enumerate(self.indices)
            if shape[dim] > 1 or dim == last
        )
        return self._whole(functools.reduce(torch.add, terms))

    def matrix(self, shape: Sequence[int]) -> Matrix:
        """For a table whose rows run over `shape`."""
        strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        sources = self.offsets(shape, strides, torch.int32)
        return Matrix(sources, self.weights(), width=math.prod(shape))


def _with_a_dimension_for_each_axis(values: Tensor, axis: int, axes: int) -> Tensor:
    """The last dimension, which counts the taps of a sample, becomes that axis' own."""
    before, after = [None] * axis, [None] * (axes - 1 - axis)
    return values[(..., *before, slice(None), *after)]


def _combine(leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> _Entries:
    """Pairs each tap of one axis with each tap of the others.

    `leading` are the indices that come before a pixel's, such as its image. The first `row_dims`
    dimensions of the lattice count the rows of the matrix, and the rest a row's entries.
    """
    pixels, weights = [], []
    for axis, each in enumerate(taps):
        pixels.append(_with_a_dimension_for_each_axis(each.pixel, axis, len(taps)))
        weights.append(_with_a_dimension_for_each_axis(each.weight, axis, len(taps)))
    same_for_each_tap = [each[(..., *[None] * len(taps))] for each in leading]
    indices = [*same_for_each_tap, *pixels]
    shape = [max(sizes) for sizes in zip(*(each.shape for each in indices + weights))]
    return _Entries(indices, weights, row_shape=shape[:row_dims], entry_shape=shape[row_dims:])


class Path:
    """Values are [boxes, *cells, channels]; a maximum's have its samples before the channels.

    `forward` and `spread` take one of `slabs`: as many channels as fit the budget.
    """

    def __init__(self, piece: Piece, taps: Sequence[Taps]) -> None:
        self.piece, self.dtype = piece, taps[0].weight.dtype
        self.shape, row_dims = piece.shape, len(piece.shape)
        if piece.options.mode == Mode.MAX:  # each sample is a row of its own
            self.shape, row_dims = (*piece.shape, -1), row_dims + len(piece.cells)
        size = self._prepare(piece.leading_indices(), taps, row_dims)
        channels = piece.load.channels
        step = bags.slab_width(size, channels)
        self.slabs = [slice(first, first + step) for first in range(0, channels, step)]
        self._kept = piece.kept_tables
        if self._kept is not None:
            self._kept.use(layout=(type(self), piece.span.start, piece.span.stop, step))
        is_large = math.prod(piece.pixel_shape) * channels > bags.KEPT_BUDGET
        if is_large or piece.way == Way.LINES_IN_WINDOWS:
            self._kept = None

    def _map_table(self, channels: slice, make: Callable[[], Tensor]) -> Tensor:
        return make() if self._kept is None else self._kept.get(channels, make)

    def _view(self, feature_map: Tensor, channels: slice) -> Tensor:
        """[the piece's images, *sides, channels]."""
        return pixels_first(feature_map[self.piece.span], self.piece.options)[..., channels]

    def _table_of_pixels(self, values: Tensor) -> Tensor:
        """A row holds the channels of one pixel or cell."""
        return new_table(values, row_dims=values.dim() - 1, dtype=self.dtype)

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        """Makes the matrices. Returns the most elements that one channel takes on the way."""
        raise NotImplementedError

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        raise NotImplementedError

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        """Adds to `gradient`, which is dense."""
        raise NotImplementedError


class Table(Path):
    """The usual way: the table has a row for every pixel of the images.

    That copies them whole, but then a cell is one bag, and its sum runs along the channels.
    """

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        self.matrix = _combine(leading, taps, row_dims).matrix(self.piece.pixel_shape)
        return max(self.matrix.width, self.matrix.bag_count)

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        pixels = self._view(feature_map, channels)
        sums = self.matrix.times(self._map_table(channels, lambda: self._table_of_pixels(pixels)))
        return sums.view(*self.shape, sums.shape[-1])

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        target = self._view(gradient, channels)
        sums = self.matrix.transposed.sum(self._table_of_pixels(values)).view(target.shape)
        if target.stride(-1) != 1:  # row by row, the transposition stays in the cache
            sums = sums.transpose(-1, -2).contiguous().transpose(-1, -2)
        target += sums


class Gathered(Path):
    """For few taps on a large map: the table has a row for each tap, so no other pixel is read."""

    _transposed: tuple[bags.Bags, Tensor] | None = None

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        self.entries = _combine(leading, taps, row_dims)
        self.weights = self.entries.weights()
        return 3 * self.weights.numel()  # a sum, and its int64 offset

    @functools.cached_property
    def _indices(self) -> tuple[Tensor, ...]:
        return tuple(map(self.entries.flat, self.entries.indices))

    @functools.cached_property
    def _matrix(self) -> Matrix:
        weights = self.weights
        return Matrix(count_up(weights.numel(), weights), weights, width=weights.numel())

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        pixels = indexable(self._view(feature_map, channels))[self._indices]
        pixels = pixels.view(feature_map.dtype).expand(*self.weights.shape, -1)
        sums = self._matrix.times(self._table_of_pixels(pixels))
        return sums.view(*self.shape, sums.shape[-1])

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        target = self._view(gradient, channels)
        if self._transposed is None:  # every slab has the same strides
            offsets = self.entries.offsets(target.shape, target.stride(), torch.int64)
            self._transposed = bags.transpose(offsets, self.weights)
        by_pixel, pixel_offsets = self._transposed
        sums = by_pixel.sum(self._table_of_pixels(values))
        channel_offsets = torch.arange(target.shape[-1], device=target.device) * target.stride(-1)
        offsets = pixel_offsets[:, None] + (channel_offsets + target.storage_offset())
        # An element gets one sum and some zeros, so the order of these additions is immaterial.
        add_at_offsets(gradient, offsets, sums)


def _windows_of(taps: Sequence[Taps]) -> list[slice]:
    """The pixels of each axis that have weight. This waits for the device."""
    ends = []
    for pixel, weight in taps:
        last = torch.where(weight != 0, pixel, 0).amax()
        ends += [torch.where(weight != 0, pixel, last).amin(), last + 1]
    numbers = torch.stack(ends).tolist()
    return [slice(*pair) for pair in zip(numbers[::2], numbers[1::2])]


class Lines(Path):
    """For few channels, whose short rows would make slow bags, and for cells with many taps.

    It takes a step for each axis. First the table has a row for each row of the map, or each slice
    of a volume, and a matrix blends those. Then the next axis changes places with the blended one,
    and the table has a row for each of its pixels in each box.
    """

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        images, *self.sides = self.piece.pixel_shape
        self.boxes, *self.cells = self.shape
        self.windows = [slice(None)] * len(taps)
        if self.piece.way == Way.LINES_IN_WINDOWS:
            self.windows = _windows_of(taps)
            self.sides = [each.stop - each.start for each in self.windows]
            taps = [Taps(pixel - w.start, weight) for (pixel, weight), w in zip(taps, self.windows)]
        box_numbers = count_up(self.boxes, leading[0]).view(leading[0].shape)
        self.matrices, size = [], 0
        for axis, each in enumerate(taps):
            entries = _combine([box_numbers] if axis else leading, [each], row_dims)
            matrix = entries.matrix((self.boxes if axis else images, self.sides[axis]))
            line = math.prod([*self.cells[:axis], *self.sides[axis + 1 :]])
            size = max(size, max(matrix.width, matrix.bag_count) * line)
            self.matrices.append(matrix)
        # Values are [boxes, *sides but the last, channels, the last] at first, and [boxes, *cells,
        # channels] once permuted by `order` in the end.
        self.swapped = (3,) if len(taps) == 2 else (2, 4)
        self.order = (0, 3, 1, 2) if len(taps) == 2 else (0, 2, 4, 1, 3)
        return size

    def _rows(self, feature_map: Tensor, channels: slice) -> Tensor:
        return self._view(feature_map, channels)[(slice(None), *self.windows)].transpose(-1, -2)

    def _table_of_lines(self, values: Tensor) -> Tensor:
        """From [boxes or images, n, ...]: a row for each of the n of each."""
        return new_table(values, row_dims=2, dtype=self.dtype)

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        rows, (first, *others) = self._rows(feature_map, channels), self.matrices
        values = first.times(self._map_table(channels, lambda: self._table_of_lines(rows)))
        values = values.view(self.boxes, -1, *rows.shape[2:])
        for matrix, dim in zip(others, self.swapped):
            lines = values.transpose(1, dim)
            values = matrix.times(self._table_of_lines(lines)).view(
                self.boxes, -1, *lines.shape[2:]
            )
        return values.permute(self.order)

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        values = values.movedim(tuple(range(values.dim())), self.order)
        first, *others = self.matrices
        for matrix, dim in zip(reversed(others), reversed(self.swapped)):
            lines = matrix.transposed.sum(self._table_of_lines(values))
            values = lines.view(self.boxes, -1, *values.shape[2:]).transpose(1, dim)
        rows = self._rows(gradient, channels)
        rows += first.transposed.sum(self._table_of_lines(values)).view(rows.shape)


def path_for(piece: Piece, taps: Sequence[Taps]) -> Path:
    if piece.way != Way.POINTS:
        return Lines(piece, taps)
    load, images = piece.load, piece.pixel_shape[0]
    samples = [each.stop - each.start for each in piece.parts[0]]
    tap_count = load.taps([*piece.shape, *samples])
    if load.table_cost(images, tap_count) < load.gather_cost(tap_count):
        return Table(piece, taps)
    return Gathered(piece, taps)
