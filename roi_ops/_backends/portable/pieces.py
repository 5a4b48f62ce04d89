"""Plans a call on the host: groups boxes of a like shape, and cuts them into bounded pieces."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core.call import Boxes
from ..._core.conventions import Mode
from ..._core.options import Options
from ..._core.tensors import rounded_to
from ..._geometry.boxes import place
from ..._geometry.lattice import Lattice, along
from ..._geometry.points import lattice_type
from ..._geometry.taps import Taps
from . import bags
from .costs import Load
from .survey import Integers, Survey, survey

# Some channels, and one or more results for them: [boxes, *cells, channels].
Slabs = Iterable[tuple[slice, list[Tensor]]]

ALL_CHANNELS = slice(None)

# Images share a table while it can hold this many of their channels.
_WIDE_ROW = 32


def indexable(tensor: Tensor) -> Tensor:
    """The same bits: torch indexes uint16 only in some releases, and on some devices."""
    return tensor.view(torch.int16) if tensor.dtype == torch.uint16 else tensor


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
    by_lines: bool
    span: slice  # of the batch; it holds the image of every box
    images: Tensor  # within the span
    numbers: slice | Tensor  # of the boxes
    index: tuple[Any, ...]  # of the cells, in crops that have their channels last
    shape: tuple[int, ...]  # boxes, then cells
    lattice: Lattice
    parts: list[tuple[slice, ...]]  # of the samples; several only where one cell is over budget

    @property
    def pixel_shape(self) -> tuple[int, ...]:
        """That of `pixels_first` for the span, without the channels."""
        options = self.lattice.options
        groups = options.size if options.mode == Mode.POSITION_SENSITIVE else ()
        return self.span.stop - self.span.start, *groups, *self.lattice.lengths

    def taps(self, part: Sequence[slice]) -> list[Taps]:
        return self.lattice.taps(self.lattice.samples(part))

    def read(self, crops: Tensor, channels: slice) -> Tensor:
        """[boxes, *cells, channels]."""
        return crops.movedim(1, -1)[..., channels][self.index]

    def write(self, crops: Tensor, channels: slice, values: Tensor) -> None:
        values = rounded_to(values, crops.dtype)
        indexable(crops).movedim(1, -1)[..., channels][self.index] = indexable(values)


def stack_parts(parts: Sequence[Slabs]) -> list[Tensor]:
    """Each result as [boxes, *cells, parts, all channels]. That is small: there is one cell."""
    of_parts = []
    for part in parts:
        of_slabs = [results for _channels, results in part]
        of_parts.append([torch.cat(slabs, -1) for slabs in zip(*of_slabs)])
    return [torch.stack(each, -2) for each in zip(*of_parts)]


class _Group(NamedTuple):
    """Rows of the survey, in order of image, that share one extent, the largest of theirs."""

    level: int
    members: Integers
    extent: list[int]


def _image_count(found: Survey, members: Integers) -> int:
    return int(np.ptp(found.images[members])) + 1


def _classes(keys: Integers) -> list[Integers]:
    """The numbers of the rows that are equal."""
    order = np.lexsort(keys.T)
    return np.split(order, 1 + np.flatnonzero(np.diff(keys[order], axis=0).any(1)))


def _alike(found: Survey, members: Integers, load: Load) -> list[tuple[Integers, Integers]]:
    """Starts from extents within a factor of two, and joins those for which that costs less."""
    images, extents = _image_count(found, members), found.extents[members]
    _, powers_of_two = np.frexp(extents - 1)
    classes = [(members[each], extents[each].max(0)) for each in _classes(powers_of_two)]

    def cost(count: int, extent: Integers) -> float:
        return load.cost(count, images, extent.tolist())

    groups: list[tuple[Integers, Integers]] = []
    for rows, extent in sorted(classes, key=lambda each: -math.prod(each[1].tolist())):
        extras = [
            cost(len(others) + len(rows), np.maximum(theirs, extent)) - cost(len(others), theirs)
            for others, theirs in groups
        ]
        if extras and min(extras) < cost(len(rows), extent):
            others, theirs = groups.pop(extras.index(min(extras)))
            rows, extent = np.concatenate([others, rows]), np.maximum(theirs, extent)
        groups.append((rows, extent))
    return groups


def _groups(found: Survey, loads: Sequence[Load]) -> Iterator[_Group]:
    size = np.array(loads[0].options.size)
    sharing = [bags.BUDGET // (each.pixels * min(each.channels, _WIDE_ROW)) or 1 for each in loads]
    bands = found.images // np.array(sharing)[found.levels]
    for band in _classes(np.stack([bands, found.levels], 1)):
        level = int(found.levels[band[0]])
        for members, extent in _alike(found, band, loads[level]):
            # Whole crops are quicker to write than windows of them.
            cells = extent[: len(size)]
            cells[:] = np.where(4 * cells > 3 * size, size, cells)
            in_order = members[np.lexsort([members, found.images[members]])]
            yield _Group(level, in_order, extent.tolist())


def _choose_path(load: Load, group: _Group, images: int) -> tuple[bool, int]:
    """Whether the group goes by lines, and how many samples a piece of it may have."""
    boxes, extent = len(group.members), group.extent
    if load.lines_cost(boxes, images, extent) < load.points_cost(boxes, images, extent):
        boxes_at_once = bags.BUDGET // (load.lines_size(extent) * load.channels) or 1
        return True, boxes_at_once * math.prod(extent)
    return False, bags.BUDGET // (bags.TAP_SIZE * load.taps_of_a_sample)


def _as_index(numbers: Integers, on_device: Tensor) -> slice | Tensor:
    """A slice where the numbers are consecutive, since that needs no copy."""
    if (np.diff(numbers) == 1).all():
        return slice(int(numbers[0]), int(numbers[-1]) + 1)
    return on_device


class Plan:
    """The pieces of a call. Making one checks the boxes, and waits twice for the device."""

    def __init__(
        self, maps: Sequence[Tensor], boxes: Boxes, channels: int, options: Options
    ) -> None:
        self.boxes, self.options = place(boxes, options), options
        self.found = found = survey(maps, self.boxes, options)
        self.loads = [Load(each.shape, channels, options) for each in maps]
        self.groups = list(_groups(found, self.loads)) if len(found.numbers) and channels else []

    @property
    def covers_every_cell(self) -> bool:
        size = list(self.options.size)
        whole = sum(len(each.members) for each in self.groups if each.extent[: len(size)] == size)
        return whole == len(self.boxes.coordinates)

    def __iter__(self) -> Iterator[Piece]:
        if not self.groups:
            return
        found, size = self.found, np.array(self.options.size)
        # For each box: its number, its image, and its first cell on each axis. One copy takes all
        # of them to the device.
        tables = []
        for _, members, extent in self.groups:
            first_cells = np.minimum(found.first_cells[members], size - extent[: len(size)])
            tables.append(np.c_[found.numbers[members], found.images[members], first_cells])
        uploaded = torch.from_numpy(np.concatenate(tables)).to(self.boxes.coordinates.device)
        for group, table in zip(self.groups, uploaded.split([len(each) for each in tables])):
            yield from self._pieces(group, table)

    def _pieces(self, group: _Group, table: Tensor) -> Iterator[Piece]:
        level, members, extent = group
        load, dims = self.loads[level], len(self.options.size)
        cell_counts, sample_counts = extent[:dims], extent[dims:]
        by_lines, sample_budget = _choose_path(load, group, _image_count(self.found, members))
        parts = list(split(sample_counts, sample_budget))
        cell_budget = sample_budget // math.prod(sample_counts)
        for rows, *cells in split([len(members), *cell_counts], cell_budget):
            numbers = _as_index(self.found.numbers[members[rows]], on_device=table[rows, 0])
            index: tuple[Any, ...] = numbers, *cells
            wanted = [torch.arange(n.start, n.stop, device=table.device)[None] for n in cells]
            if cell_counts != list(self.options.size):  # each box has a window of its own
                wanted = [each + table[rows, 2 + axis, None] for axis, each in enumerate(wanted)]
                spread_out = [along(each, 1 + axis, 1 + dims) for axis, each in enumerate(wanted)]
                index = along(table[rows, :1], 1, 1 + dims), *spread_out
            images = self.found.images[members[rows]]
            span = slice(int(images[0]), int(images[-1]) + 1)
            yield Piece(
                level=level,
                load=load,
                by_lines=by_lines,
                span=span,
                images=table[rows, 1] - span.start,
                numbers=numbers,
                index=index,
                shape=tuple(each.stop - each.start for each in (rows, *cells)),
                lattice=lattice_type(self.options)(
                    self.boxes.coordinates[numbers], load.shape[2:], level, self.options, wanted
                ),
                parts=parts,
            )
