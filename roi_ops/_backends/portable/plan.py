"""Plans a call on the host: groups boxes of a like shape, and cuts them into bounded pieces."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core.call import Boxes
from ..._core.conventions import CENTRE_SIZE_ANGLE
from ..._core.options import Options
from ..._geometry.boxes import place
from ..._geometry.lattice import taps_per_sample
from ..._geometry.points import lattice_type
from . import bags
from .costs import Load, Way
from .pieces import Piece, split
from .sharing import KeptTables, SharedLattice, shared
from .survey import Integers, Survey, survey

# Images share a table while it can hold this many of their channels.
_WIDE_ROW = 32
# Pieces share their taps while that makes at most this many times as many.
_MOST_PADDING = 8


class _Group(NamedTuple):
    """Rows of the survey, in order of image, that share one extent, the largest of theirs."""

    level: int
    members: Integers
    extent: list[int]


class _Cut(NamedTuple):
    """What the host decides of a piece."""

    group: _Group
    way: Way
    members: slice  # of the group's
    first_row: int  # of those, among all of the level
    cells: list[slice]
    parts: list[tuple[slice, ...]]


def _image_count(found: Survey, members: Integers) -> int:
    return int(np.ptp(found.images[members])) + 1


def _classes(keys: Integers) -> list[Integers]:
    """The numbers of the rows that are equal."""
    order = np.lexsort(keys.T)
    differs_from_the_next = np.diff(keys[order], axis=0).any(1)
    return np.split(order, 1 + np.flatnonzero(differs_from_the_next))


def _alike(found: Survey, members: Integers, load: Load) -> list[tuple[Integers, Integers]]:
    """Starts from extents within a factor of two, and joins those for which that costs less."""
    images, extents = _image_count(found, members), found.extents[members]
    _, powers_of_two = np.frexp(extents - 1)
    classes = [(members[each], extents[each].max(0)) for each in _classes(powers_of_two)]

    def cost(count: int, extent: Integers) -> float:
        return load.cost(count, images, extent.tolist())

    def extra_cost(group: Integers, its_extent: Integers, count: int, extent: Integers) -> float:
        joined = cost(len(group) + count, np.maximum(its_extent, extent))
        return joined - cost(len(group), its_extent)

    groups: list[tuple[Integers, Integers]] = []
    largest_first = sorted(classes, key=lambda each: -math.prod(each[1].tolist()))
    for rows, extent in largest_first:
        extras = [extra_cost(*group, len(rows), extent) for group in groups]
        if extras and min(extras) < cost(len(rows), extent):
            others, theirs = groups.pop(extras.index(min(extras)))
            rows, extent = np.concatenate([others, rows]), np.maximum(theirs, extent)
        groups.append((rows, extent))
    return groups


def _groups(found: Survey, loads: Sequence[Load]) -> Iterator[_Group]:
    size = np.array(loads[0].options.size)
    image_sizes = np.array([each.pixels * min(each.channels, _WIDE_ROW) for each in loads])
    images_in_a_table = (bags.BUDGET // image_sizes).clip(min=1)
    bands = found.images // images_in_a_table[found.levels]
    for band in _classes(np.stack([bands, found.levels], 1)):
        level = int(found.levels[band[0]])
        for members, extent in _alike(found, band, loads[level]):
            # Whole crops are quicker to write than windows of them.
            cells = extent[: len(size)]
            cells[:] = np.where(4 * cells > 3 * size, size, cells)
            in_order = members[np.lexsort([members, found.images[members]])]
            yield _Group(level, in_order, extent.tolist())


def _choose_way(load: Load, group: _Group, images: int, tap_size: int) -> tuple[Way, int]:
    """And how many samples a piece of the group may have on that way."""
    _, way = load.cheapest(len(group.members), images, group.extent)
    if way == Way.POINTS:
        return way, bags.BUDGET // (tap_size * load.taps_of_a_sample)
    part = load.part_that_fits(group.extent, way)
    assert part is not None
    takes_several_boxes = way == Way.LINES and part == group.extent
    boxes_at_once = bags.BUDGET // (load.lines_size(part, way) * load.channels) or 1
    return way, math.prod(part) * (boxes_at_once if takes_several_boxes else 1)


def _as_index(numbers: Integers, on_device: Tensor) -> slice | Tensor:
    """A slice where the numbers are consecutive, since that needs no copy."""
    if (np.diff(numbers) == 1).all():
        return slice(int(numbers[0]), int(numbers[-1]) + 1)
    return on_device


def _is_worth_sharing(groups: Sequence[_Group], options: Options) -> bool:
    """A shared lattice pads every box to the most samples that any has."""
    size, dims = list(options.size), len(options.size)
    # A rotated box has nothing smaller than its samples to share.
    if options.box_form() == CENTRE_SIZE_ANGLE or groups[0].extent[:dims] != size:
        return False
    counts = np.array([len(each.members) for each in groups])
    samples = np.array([each.extent[dims:] for each in groups])
    taps = samples * size * taps_per_sample(options)  # of one box, for each group and axis
    needed = counts @ taps.sum(1)
    padded = counts.sum() * taps.max(0).sum()
    return bool(padded <= min(bags.BUDGET // bags.SORTED_TAP_SIZE, _MOST_PADDING * needed))


class Plan:
    """The pieces of a call. Making one checks the boxes, and waits twice for the device."""

    def __init__(
        self,
        maps: Sequence[Tensor],
        boxes: Boxes,
        channels: int,
        options: Options,
        *,
        tap_size: int,
    ) -> None:
        self.boxes, self.options, self.tap_size = place(boxes, options, maps[0]), options, tap_size
        self.found = found = survey(maps, self.boxes, options)
        self.loads = [Load(each.shape, channels, options) for each in maps]
        self.groups = list(_groups(found, self.loads)) if len(found.numbers) and channels else []
        self.groups.sort(key=self._batch_of)

    def _has_windows(self, group: _Group) -> bool:
        return group.extent[: len(self.options.size)] != list(self.options.size)

    def _batch_of(self, group: _Group) -> tuple[int, bool]:
        """Groups that agree in this may share their taps and tables."""
        return group.level, self._has_windows(group)

    @property
    def covers_every_cell(self) -> bool:
        whole = sum(len(each.members) for each in self.groups if not self._has_windows(each))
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
        batches = [list(each) for _, each in itertools.groupby(self.groups, self._batch_of)]
        counts = [sum(len(each.members) for each in groups) for groups in batches]
        for groups, rows in zip(batches, uploaded.split(counts)):
            yield from self._pieces(groups, rows)

    def _cuts(self, groups: Sequence[_Group]) -> Iterator[_Cut]:
        dims, rows_before = len(self.options.size), 0
        for group in groups:
            cell_counts, sample_counts = group.extent[:dims], group.extent[dims:]
            load, images = self.loads[group.level], _image_count(self.found, group.members)
            way, sample_budget = _choose_way(load, group, images, self.tap_size)
            parts = list(split(sample_counts, sample_budget))
            cell_budget = sample_budget // math.prod(sample_counts)
            for members, *cells in split([len(group.members), *cell_counts], cell_budget):
                yield _Cut(group, way, members, rows_before + members.start, cells, parts)
            rows_before += len(group.members)

    def _shared_lattice(self, groups: Sequence[_Group], rows: Tensor) -> SharedLattice:
        level, dims = groups[0].level, len(self.options.size)
        sample_counts = np.max([each.extent[dims:] for each in groups], 0).tolist()
        if self.found.lattice is not None and len(rows) == len(self.boxes.coordinates):
            return shared(self.found.lattice, sample_counts, order=rows[:, 0])
        coordinates, lengths = self.boxes.coordinates[rows[:, 0]], self.loads[level].shape[2:]
        lattice = lattice_type(self.options)(coordinates, lengths, level, self.options)
        return shared(lattice, sample_counts, order=slice(None))

    def _pieces(self, groups: Sequence[_Group], rows: Tensor) -> Iterator[Piece]:
        cuts, lattice = list(self._cuts(groups)), None
        kept_tables = KeptTables() if len(cuts) > 1 else None
        if len(cuts) > 1 and _is_worth_sharing(groups, self.options):
            lattice = self._shared_lattice(groups, rows)
        for cut in cuts:
            members = cut.group.members[cut.members]
            own, images = slice(cut.first_row, cut.first_row + len(members)), self.found.images
            yield Piece(
                level=cut.group.level,
                load=self.loads[cut.group.level],
                way=cut.way,
                span=slice(int(images[members[0]]), int(images[members[-1]]) + 1),
                rows=rows[own],
                numbers=_as_index(self.found.numbers[members], on_device=rows[own, 0]),
                cells=cut.cells,
                has_windows=self._has_windows(cut.group),
                parts=cut.parts,
                all_coordinates=self.boxes.coordinates,
                shared=None if lattice is None else (lattice, own),
                kept_tables=kept_tables,
            )
