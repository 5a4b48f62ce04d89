"""Estimates what some boxes cost on each path through the map, in copies of one element."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..._core.conventions import SEPARABLE, Mode
from ..._core.options import Options
from ..._geometry.lattice import taps_per_sample
from . import bags

MULTIPLY_ADD = 0.15  # of one channel in a bag
TAP = 12  # making one
GATHER = 4  # one element, by indexing
PIECE = 3_000_000  # the hundred small ops of its geometry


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

    def _lines(self, extent: Sequence[int]) -> tuple[int, int, int, int]:
        """A box's rows of cells and their taps, then its columns of cells and theirs."""
        *rows, columns = extent[: len(self.options.size)]
        column_taps = columns * extent[-1] * taps_per_sample(self.options)
        return math.prod(rows), self.taps(extent) // column_taps, columns, column_taps

    def lines_size(self, extent: Sequence[int]) -> int:
        """The most elements that one channel of a box takes on the way by lines."""
        rows, row_taps, columns, column_taps = self._lines(extent)
        return max(
            (rows + row_taps // bags.LONGEST_BAG) * self.shape[-1],
            (columns + column_taps // bags.LONGEST_BAG) * rows,
            (row_taps + column_taps) * bags.SORTED_TAP_SIZE,
        )

    def lines_cost(self, boxes: int, images: int, extent: Sequence[int]) -> float:
        separable = self.options.mode == Mode.SUM and self.options.has(SEPARABLE)
        if not separable or max(images * self.pixels, self.lines_size(extent)) > bags.BUDGET:
            return math.inf
        rows, row_taps, _, column_taps = self._lines(extent)
        width = self.shape[-1]
        each = 2 * rows * width + (row_taps * width + column_taps * rows) * MULTIPLY_ADD
        return (boxes * each + images * self.pixels / 2) * self.channels

    def cost(self, boxes: int, images: int, extent: Sequence[int]) -> float:
        paths = self.points_cost(boxes, images, extent), self.lines_cost(boxes, images, extent)
        cells = math.prod(extent[: len(self.options.size)])
        return PIECE + min(paths) + boxes * cells * self.channels
