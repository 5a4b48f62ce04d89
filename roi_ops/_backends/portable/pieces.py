"""A piece of a call: as many cells as fit the budget, with their place in the crops."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..._core.conventions import Mode
from ..._core.options import Options
from ..._core.tensors import indexable, rounded_to
from ..._geometry.axes import Samples
from ..._geometry.lattice import Lattice, along
from ..._geometry.points import lattice_type
from ..._geometry.taps import Taps
from .costs import Load, Way
from .sharing import KeptTables, SharedLattice

# Some channels, and one or more results for them: [boxes, *cells, channels].
Slabs = Iterable[tuple[slice, list[Tensor]]]

ALL_CHANNELS = slice(None)


def split(shape: Sequence[int], budget: int) -> Iterator[tuple[slice, ...]]:
    """Covers `shape`, in row-major order, with parts of at most `budget` elements."""
    ranges = []
    for length in reversed(shape):
        count = -(-length // max(1, budget))
        budget = budget // length
        ends = [length * i // count for i in range(count + 1)]
        ranges.append([slice(*pair) for pair in itertools.pairwise(ends)])
    return itertools.product(*reversed(ranges))


@dataclass(frozen=True)
class Piece:
    """Equally many cells of some boxes on one level."""

    level: int
    load: Load
    way: Way
    span: slice  # of the batch; it holds the image of every box
    rows: Tensor  # for each box: its number, its image, and its first cell on each axis
    numbers: slice | Tensor  # of the boxes
    cells: list[slice]  # counted from each box's first
    has_windows: bool  # if not, every first cell is 0
    parts: list[tuple[slice, ...]]  # of the samples; several only where one cell is over budget
    all_coordinates: Tensor
    shared: tuple[SharedLattice, slice] | None  # with the place of these boxes in it
    kept_tables: KeptTables | None

    @property
    def options(self) -> Options:
        return self.load.options

    @property
    def shape(self) -> tuple[int, ...]:
        """Boxes, then cells."""
        return len(self.rows), *(each.stop - each.start for each in self.cells)

    @property
    def pixel_shape(self) -> tuple[int, ...]:
        """That of `pixels_first` for the span, without the channels."""
        groups = self.options.size if self.options.mode == Mode.POSITION_SENSITIVE else ()
        return self.span.stop - self.span.start, *groups, *self.load.shape[2:]

    @functools.cached_property
    def _cell_numbers(self) -> list[Tensor]:
        """For each axis, [boxes or 1, cells]."""
        device = self.rows.device
        numbers = [torch.arange(n.start, n.stop, device=device)[None] for n in self.cells]
        if not self.has_windows:
            return numbers
        return [each + self.rows[:, 2 + axis, None] for axis, each in enumerate(numbers)]

    @functools.cached_property
    def _index(self) -> tuple[Any, ...]:
        """Of the cells, in crops that have their channels last."""
        if not self.has_windows:
            return self.numbers, *self.cells
        of_dims = self.rows[:, :1], *self._cell_numbers
        return tuple(along(each, dim or 1, len(of_dims)) for dim, each in enumerate(of_dims))

    @functools.cached_property
    def lattice(self) -> Lattice:
        coordinates, lengths = self.all_coordinates[self.numbers], self.load.shape[2:]
        kind = lattice_type(self.options)
        return kind(coordinates, lengths, self.level, self.options, self._cell_numbers)

    def leading_indices(self) -> list[Tensor]:
        """Those that precede a pixel's in `pixel_shape`."""
        rank, images = 1 + 2 * len(self.cells), self.rows[:, 1:2]
        images = along(images - self.span.start if self.span.start else images, 1, rank)
        if self.options.mode != Mode.POSITION_SENSITIVE:
            return [images]
        return [images, *(along(each, 1 + i, rank) for i, each in enumerate(self._cell_numbers))]

    def samples(self, part: Sequence[slice]) -> list[Samples]:
        if self.shared is None:
            return self.lattice.samples(part)
        lattice, boxes = self.shared
        return lattice.samples([boxes, *self.cells, *part])

    def taps(self, part: Sequence[slice], samples: list[Samples] | None = None) -> list[Taps]:
        """A caller that has the samples of that part saves making them again."""
        if self.shared is None:
            return self.lattice.taps(samples or self.samples(part))
        lattice, boxes = self.shared
        return lattice.taps([boxes, *self.cells, *part])

    def read(self, crops: Tensor, channels: slice) -> Tensor:
        """[boxes, *cells, channels]."""
        return crops.movedim(1, -1)[..., channels][self._index]

    def write(self, crops: Tensor, channels: slice, values: Tensor) -> None:
        values = rounded_to(values, crops.dtype)
        indexable(crops).movedim(1, -1)[..., channels][self._index] = indexable(values)


def stack_parts(parts: Sequence[Slabs]) -> list[Tensor]:
    """Each result as [boxes, *cells, parts, all channels]. That is small: there is one cell."""
    of_parts = []
    for part in parts:
        of_slabs = [results for _channels, results in part]
        of_parts.append([torch.cat(slabs, -1) for slabs in zip(*of_slabs)])
    return [torch.stack(each, -2) for each in zip(*of_parts)]
