"""Estimates what some boxes cost on each path through the map, in copies of one element."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ..._core.conventions import PHOTOS, SEPARABLE, Interpolation, Mode
from ..._core.options import Options
from ..._geometry.filters import radius_of
from ..._geometry.lattice import AXES, taps_per_sample
from . import bags

MULTIPLY_ADD = 0.15  # of one channel in a bag
TAP = 12  # making one
GATHER = 4  # one element, by indexing
PIECE = 3_000_000  # the hundred small ops of its geometry
WAITING_PIECE = 6_000_000  # one that also waits for the device


class Way(IntEnum):
    POINTS = 0  # every tap of a cell at once
    LINES = 1  # an axis at a time, from whole images
    LINES_IN_WINDOWS = 2  # the same for one box, from the pixels that it weighs


@dataclass(frozen=True)
class Load:
    """The sizes of a call on one map."""

    shape: Sequence[int]  # of the map
    channels: int  # of the crops
    options: Options

    @property
    def pixels(self) -> int:
        """Of one image. Each group of a position-sensitive map's channels has its own."""
        return math.prod(self.shape[1:]) // self.channels

    @property
    def taps_of_a_sample(self) -> int:
        return taps_per_sample(self.options) ** len(self.options.size)

    def taps(self, extent: Sequence[int]) -> int:
        """Of a box with these counts of cells, then of samples."""
        return math.prod(extent) * self.taps_of_a_sample

    def table_cost(self, images: int, taps: int) -> float:
        """Of copying these images to tables, and walking the taps once for each table."""
        pixels = images * self.pixels
        if pixels > bags.BUDGET:
            return math.inf
        tables = math.ceil(self.channels / (bags.BUDGET // pixels))
        return pixels * self.channels + taps * tables

    def gather_cost(self, taps: int) -> float:
        return taps * self.channels * GATHER

    def points_cost(self, boxes: int, images: int, extent: Sequence[int]) -> float:
        taps = boxes * self.taps(extent)
        reading = min(self.table_cost(images, taps), self.gather_cost(taps))
        # A maximum writes each sample, and reads it again.
        per_channel = 1 / self.taps_of_a_sample if self.options.mode == Mode.MAX else 0
        return reading + taps * (TAP + self.channels * (MULTIPLY_ADD + per_channel))

    def _sides_read(self, extent: Sequence[int], way: Way) -> list[int]:
        """On the way by lines: about the most pixels of each axis that a box's table has."""
        dims, options = len(self.options.size), self.options
        if way == Way.LINES:
            return list(self.shape[2:])
        is_filtered = options.has(PHOTOS) and options.interpolation != Interpolation.AREA
        overlap = 2 * radius_of(options.interpolation) if is_filtered else 1  # cells on a pixel
        return [
            min(length, cells * (samples // overlap + 1) + samples)
            for length, cells, samples in zip(self.shape[2:], extent[:dims], extent[dims:])
        ]

    def _steps(self, extent: Sequence[int], way: Way) -> Iterator[tuple[int, int, int]]:
        """For each axis in turn: a box's cells, their taps, and the elements in a line."""
        dims, sides = len(self.options.size), self._sides_read(extent, way)
        for axis in range(dims):
            taps = extent[axis] * extent[dims + axis] * taps_per_sample(self.options)
            yield extent[axis], taps, math.prod([*extent[:axis], *sides[axis + 1 :]])

    def lines_size(self, extent: Sequence[int], way: Way) -> int:
        """The most elements that one channel of a box takes on the way by lines."""
        steps = list(self._steps(extent, way))
        return max(
            *((cells + taps // bags.LONGEST_BAG) * line for cells, taps, line in steps),
            sum(taps for _, taps, _ in steps) * bags.SORTED_TAP_SIZE,
            math.prod(self._sides_read(extent, way)) if way == Way.LINES_IN_WINDOWS else 0,
        )

    def part_that_fits(self, extent: Sequence[int], way: Way) -> list[int] | None:
        """The extent of as many cells of a box as can go by lines at once, in row-major order."""
        part = list(extent)
        for axis in range(len(self.options.size)):
            while part[axis] > 1 and self.lines_size(part, way) > bags.BUDGET:
                part[axis] = -(-part[axis] // 2)
        return part if self.lines_size(part, way) <= bags.BUDGET else None

    def _can_go(self, way: Way, images: int) -> bool:
        options = self.options
        if options.mode != Mode.SUM or not options.has(SEPARABLE):
            return False
        if way == Way.LINES:
            return images * self.pixels <= bags.BUDGET
        # Only if its cells weigh all the pixels of a box do their samples tell its window.
        averages = options.antialias or options.interpolation == Interpolation.AREA
        is_adaptive = AXES[options.convention].fixed_count(options) is None
        return is_adaptive and (averages or not options.has(PHOTOS))

    def lines_cost(self, boxes: int, images: int, extent: Sequence[int], way: Way) -> float:
        part = self.part_that_fits(extent, way) if self._can_go(way, images) else None
        if part is None:
            return math.inf
        parts = boxes * math.prod(extent) / math.prod(part)
        *steps, (_, last_taps, last_line) = self._steps(part, way)
        each = sum((2 * cells + taps * MULTIPLY_ADD) * line for cells, taps, line in steps)
        each += last_taps * MULTIPLY_ADD * last_line
        if way == Way.LINES:
            return (parts * each + images * self.pixels / 2) * self.channels
        table = math.prod(self._sides_read(part, way)) / 2
        return parts * ((each + table) * self.channels + WAITING_PIECE)

    def cheapest(self, boxes: int, images: int, extent: Sequence[int]) -> tuple[float, Way]:
        by_lines = [(self.lines_cost(boxes, images, extent, way), way) for way in list(Way)[1:]]
        return min((self.points_cost(boxes, images, extent), Way.POINTS), *by_lines)

    def cost(self, boxes: int, images: int, extent: Sequence[int]) -> float:
        cells = math.prod(extent[: len(self.options.size)])
        return PIECE + self.cheapest(boxes, images, extent)[0] + boxes * cells * self.channels
