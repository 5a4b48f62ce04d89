"""Three ways to apply a piece's taps to a map, or their transpose to its gradient."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core.conventions import Mode
from ..._geometry.taps import Taps, pixels_first, product
from . import bags
from .bags import Matrix, add_at_offsets, count_up, new_table
from .pieces import Piece, indexable


class _Entries(NamedTuple):
    """Each tap of one axis with each of the others. Tensors broadcast to [*rows, taps]."""

    indices: list[Tensor]  # one for each dimension of the map but the channels
    weights: Tensor

    def sources(self, strides: Sequence[int], dtype: torch.dtype) -> Tensor:
        terms = [(index * stride).to(dtype) for index, stride in zip(self.indices, strides)]
        return functools.reduce(torch.add, terms).expand_as(self.weights)

    def matrix(self, shape: Sequence[int]) -> Matrix:
        """For a table whose rows run over `shape`."""
        strides = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
        return Matrix(self.sources(strides, torch.int32), self.weights, math.prod(shape))


def _combine(leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> _Entries:
    """The first `row_dims` dimensions of the lattice count the rows."""
    apart = [
        values[(..., *[None] * axis, slice(None), *[None] * (len(taps) - 1 - axis))]
        for axis, each in enumerate(taps)
        for values in each
    ]
    shape = [max(sizes) for sizes in zip(*(each.shape for each in apart))]
    # Widened while they are small, since broadcasting over short dimensions is slow.
    wide = [
        each.expand(*each.shape[:row_dims], *shape[row_dims:]).flatten(row_dims) for each in apart
    ]
    outer = [each.view(*each.shape[:row_dims], 1) for each in leading]
    return _Entries([*outer, *wide[::2]], product(wide[1::2]).expand(*shape[:row_dims], -1))


class Path:
    """Values are [boxes, *cells, channels]; a maximum's have its samples before the channels.

    `forward` and `spread` take one of `slabs`: as many channels as fit the budget.
    """

    slabs: list[slice]

    def __init__(self, piece: Piece, taps: Sequence[Taps]) -> None:
        self.piece, self.dtype = piece, taps[0].weight.dtype
        takes_max = piece.lattice.options.mode == Mode.MAX
        self.shape = (*piece.shape, -1) if takes_max else piece.shape
        row_dims = len(piece.shape) + takes_max * piece.lattice.dims
        size = self._prepare(piece.lattice.leading_indices(piece.images), taps, row_dims)
        channels = piece.load.channels
        step = bags.slab_width(size, channels)
        self.slabs = [slice(first, first + step) for first in range(0, channels, step)]

    def _view(self, feature_map: Tensor, channels: slice) -> Tensor:
        return pixels_first(feature_map[self.piece.span], self.piece.lattice.options)[..., channels]

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        """Returns the most elements that one channel takes on the way."""
        raise NotImplementedError

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        raise NotImplementedError

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        """Adds to `gradient`, which is dense."""
        raise NotImplementedError


class Table(Path):
    """Copies whole images to a table with a row for each pixel. A cell's taps are a bag."""

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        self.matrix = _combine(leading, taps, row_dims).matrix(self.piece.pixel_shape)
        return max(self.matrix.width, self.matrix.bag_count)

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        sums = self.matrix.times(new_table(self._view(feature_map, channels), -1, self.dtype))
        return sums.view(*self.shape, sums.shape[-1])

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        target = self._view(gradient, channels)
        sums = self.matrix.transposed.sum(new_table(values, -1, self.dtype)).view(target.shape)
        if target.stride(-1) != 1:  # row by row, the transposition stays in the cache
            sums = sums.transpose(-1, -2).contiguous().transpose(-1, -2)
        target += sums


class Gathered(Path):
    """Gives each tap a row of its own: for few taps on a large map."""

    _transposed: tuple[bags.Bags, Tensor] | None = None

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        self.entries = _combine(leading, taps, row_dims)
        return 3 * self.entries.weights.numel()  # a sum, and its int64 offset

    @functools.cached_property
    def _matrix(self) -> Matrix:
        weights = self.entries.weights
        return Matrix(count_up(weights.numel(), weights), weights, weights.numel())

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        pixels = indexable(self._view(feature_map, channels))[tuple(self.entries.indices)]
        pixels = pixels.view(feature_map.dtype).expand(*self.entries.weights.shape, -1)
        sums = self._matrix.times(new_table(pixels, -1, self.dtype))
        return sums.view(*self.shape, sums.shape[-1])

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        target = self._view(gradient, channels)
        transposed, pixels = self._transposed = self._transposed or bags.transpose(
            self.entries.sources(target.stride(), torch.int64), self.entries.weights
        )
        sums = transposed.sum(new_table(values, -1, self.dtype))
        channel = torch.arange(target.shape[-1], device=target.device) * target.stride(-1)
        # An element gets one sum and some zeros, so the order of these additions is immaterial.
        add_at_offsets(gradient, pixels[:, None] + (channel + target.storage_offset()), sums)


class Lines(Path):
    """Blends whole rows of the map, then columns: for few channels, which make poor bags."""

    def _prepare(self, leading: Sequence[Tensor], taps: Sequence[Taps], row_dims: int) -> int:
        (*rows, width), (boxes, *cells, _) = self.piece.pixel_shape, self.shape
        self.down = _combine(leading, taps[:-1], row_dims).matrix(rows)
        box = count_up(boxes, leading[0]).view(leading[0].shape)
        self.across = _combine([box], taps[-1:], row_dims).matrix((boxes, width))
        self.lines = boxes, math.prod(cells), width
        widest = max(self.across.width, self.across.bag_count) * math.prod(cells)
        return max(max(self.down.width, self.down.bag_count) * width, widest)

    def forward(self, feature_map: Tensor, channels: slice) -> Tensor:
        (boxes, lines, width), (*cells, last) = self.lines, self.shape[1:]
        source = self._view(feature_map, channels).transpose(-1, -2)
        rows = self.down.times(new_table(source, -2, self.dtype)).view(boxes, lines, -1, width)
        rows = new_table(rows.transpose(1, 3), 2, self.dtype)
        return self.across.times(rows).view(boxes, last, -1, *cells).movedim((1, 2), (-2, -1))

    def spread(self, gradient: Tensor, channels: slice, values: Tensor) -> None:
        (boxes, lines, width), target = self.lines, self._view(gradient, channels).transpose(-1, -2)
        rows = self.across.transposed.sum(
            new_table(values.movedim((-2, -1), (1, 2)), 2, self.dtype)
        )
        rows = new_table(rows.view(boxes, width, -1, lines).transpose(1, 3), 2, self.dtype)
        target += self.down.transposed.sum(rows).view(target.shape)


def path_for(piece: Piece, taps: Sequence[Taps]) -> Path:
    if piece.by_lines:
        return Lines(piece, taps)
    count = piece.load.taps([*piece.shape, *(each.stop - each.start for each in piece.parts[0])])
    table_pays = piece.load.table_cost(piece.pixel_shape[0], count) < piece.load.gather_cost(count)
    return (Table if table_pays else Gathered)(piece, taps)
