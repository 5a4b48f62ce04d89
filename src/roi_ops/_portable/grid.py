"""Combines the axes of some boxes into a grid of samples: [boxes, *cells, *samples]."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._options import Convention, Options
from .geometry import AXES, Axis, RotatedSide, Samples, Slope, align_border


class Block(NamedTuple):
    """Part of a grid."""

    cells: Sequence[slice]
    samples: Sequence[slice]

    def of_axis(self, axis: int, values: Tensor) -> Tensor:
        """From one axis' [boxes, cells, samples] to this block, broadcast over the other axes."""
        dims = len(self.cells)
        values = values[:, self.cells[axis], self.samples[axis]]
        for position in range(1, 2 * dims + 1):
            if position not in (1 + axis, 1 + dims + axis):
                values = values.unsqueeze(position)
        return values


def low_end_column(options: Options, axis: int) -> int:
    outermost_first = options.convention <= Convention.LEGACY_CROP
    return axis if outermost_first else len(options.size) - 1 - axis


class Grid:
    """`lay_out` must be called before the samples are read."""

    def __init__(
        self, coordinates: Tensor, lengths: Sequence[int], level: int, options: Options
    ) -> None:
        dims = len(options.size)
        self.options, self.lengths = options, lengths
        self.scales = options.scales[level * dims : (level + 1) * dims]
        self.axes = self._make_axes(coordinates[:, :, None, None].unbind(1))

    def _make_axes(self, columns: Sequence[Tensor]) -> Sequence[Axis]:
        options, axes = self.options, []
        for axis, (length, cells, scale) in enumerate(zip(self.lengths, options.size, self.scales)):
            a, b = columns[low_end_column(options, axis) :: len(options.size)]
            axes.append(AXES[options.convention](a * scale, b * scale, length, cells, options))
        return axes

    def lay_out(self, counts: Sequence[int]) -> None:
        """Pads every cell to `counts` samples along each axis."""
        self.numbers, self.present = zip(*(axis.numbers(n) for axis, n in zip(self.axes, counts)))
        self._prepare()

    def _prepare(self) -> None:
        samples = (axis.at(number) for axis, number in zip(self.axes, self.numbers))
        self._samples = [
            each._replace(mass=torch.where(present, each.mass, 0.0))
            for each, present in zip(samples, self.present)
        ]

    def samples(self, block: Block) -> list[Samples]:
        return [
            Samples(*(block.of_axis(axis, values) for values in each))
            for axis, each in enumerate(self._samples)
        ]

    def exists(self, block: Block) -> Tensor:
        """False for padding."""
        present = [block.of_axis(axis, each) for axis, each in enumerate(self.present)]
        return functools.reduce(torch.logical_and, present)

    def slopes(self, block: Block, axis: int) -> list[Slope]:
        """To the two ends of the unscaled box."""
        return [
            Slope(*(block.of_axis(axis, values) * self.scales[axis] for values in slope))
            for slope in self.axes[axis].slopes_at(self.numbers[axis])
        ]


class RotatedGrid(Grid):
    """The twin of csrc/geometry/rotated.h."""

    def _make_axes(self, columns: Sequence[Tensor]) -> Sequence[Axis]:
        (height, width), scale = self.lengths, self.scales[0]
        self.x, self.y = columns[0] * scale - 0.5, columns[1] * scale - 0.5
        wide = torch.float32 if self.x.device.type == "mps" else torch.float64  # MPS has no float64
        radians = (torch.fmod(columns[4].to(wide), 360) * math.pi / 180).to(self.x.dtype)
        self.sine, self.cosine = radians.sin(), radians.cos()
        half_x, half_y = (width + 1) / 2, (height + 1) / 2
        self.sides = []
        directions = (self.sine, self.cosine), (self.cosine, -self.sine)
        for extent, cells, (dx, dy) in zip((columns[3], columns[2]), self.options.size, directions):
            # The map's shadow on this side of the box.
            middle = (half_x - 1 - self.x) * dx + (half_y - 1 - self.y) * dy
            radius = half_x * dx.abs() + half_y * dy.abs()
            side = RotatedSide(extent, extent, 0, cells, self.options)
            extent = extent * scale
            side.set_bins(-extent / 2, extent, middle - radius, middle + radius, height + width + 6)
            self.sides.append(side)
        return self.sides

    def _prepare(self) -> None:
        self._offsets = [side.position(number) for side, number in zip(self.sides, self.numbers)]

    def samples(self, block: Block) -> list[Samples]:
        v, u = (block.of_axis(axis, each) for axis, each in enumerate(self._offsets))
        mass = 1 / (self.sides[0].grid * self.sides[1].grid)
        x, y, sine, cosine, mass = (
            each[..., None, None] for each in (self.x, self.y, self.sine, self.cosine, mass)
        )
        mass = torch.where(self.exists(block), mass, 0.0)
        return [
            align_border(v * cosine - u * sine + y, self.lengths[0], mass),
            align_border(v * sine + u * cosine + x, self.lengths[1], 1.0),
        ]


def make_grid(coordinates: Tensor, feature_map: Tensor, level: int, options: Options) -> Grid:
    kind = RotatedGrid if options.convention == Convention.ROTATED else Grid
    return kind(coordinates, feature_map.shape[2:], level, options)
