"""The lattices of boxes whose taps do not separate by axis: rotated ones, and quads."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.conventions import CENTRE_SIZE_ANGLE, CORNERS, MATRIX, Interpolation
from .._core.options import Options
from .._core.tensors import exceeds
from .axes import Bins, Run, Samples, align_border
from .filters import SHARP_CUBIC, clamped, filter_weight, radius_of
from .lattice import Lattice, taps_per_sample
from .taps import Taps


def _radians(degrees: Tensor) -> Tensor:
    """Rounded once, as in the kernels, but with no float64 for a float32 angle: MPS has none."""
    degrees = torch.fmod(degrees, 360)
    if degrees.dtype == torch.float64:
        return degrees * math.pi / 180
    # Products of 12-bit halves are exact.
    factor = round(math.pi / 180 * 2**17) / 2**17
    shifted = degrees * 4097
    head = shifted - (shifted - degrees)
    return head * factor + ((degrees - head) * factor + degrees * (math.pi / 180 - factor))


class RotatedLattice(Lattice):
    """The twin of csrc/geometry/rotated.h. Its axes are v, along the box's height, and u."""

    axes: list[Bins]  # type: ignore[assignment]

    def _ends(self, values: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        x, y, width, height = (each * self.scales[0] for each in values[:4])
        radians = _radians(values[4])
        sine, cosine = radians.sin(), radians.cos()
        self.centre = y - 0.5, x - 0.5
        self.directions = (cosine, sine), (-sine, cosine)  # of v and of u, as y and x
        return [(-height / 2, height), (-width / 2, width)]

    def _shadow(self, axis: int) -> tuple[Tensor, Tensor]:
        """The interval that the map covers on one of the box's axes."""
        (y, x), (dy, dx) = self.centre, self.directions[axis]
        half_y, half_x = ((length + 1) / 2 for length in self.lengths)
        middle = (half_x - 1 - x) * dx + (half_y - 1 - y) * dy
        radius = half_x * dx.abs() + half_y * dy.abs()
        return middle - radius, middle + radius

    def _chord(self) -> Tensor:
        """No row of samples stays near the map for longer."""
        (dy, dx), (height, width) = self.directions[1], self.lengths
        return torch.minimum((height + 3) / dy.abs(), (width + 3) / dx.abs()).ceil()

    def _rows(self) -> Run:
        return self.axes[0].run_within(*self._shadow(0), sum(self.lengths) + 6)

    def _columns(self, offsets: Sequence[Tensor] = ()) -> Run:
        """With the y and x of some rows at u = 0, only what lies near the map in each row."""
        low, high = self._shadow(1)
        for offset, slope, length in zip(offsets, self.directions[1], self.lengths):
            one, other = (-2 - offset) / slope, (length + 1 - offset) / slope
            narrows = slope.abs() >= 1e-3  # or else the other axis does
            low = torch.where(narrows, torch.maximum(low, torch.minimum(one, other)), low)
            high = torch.where(narrows, torch.minimum(high, torch.maximum(one, other)), high)
        return self.axes[1].run_within(low, high, self._chord())

    def counts(self) -> list[Tensor]:
        return [self._rows().count, self._columns().count]

    def samples(self, part: Sequence[slice]) -> list[Samples]:
        rows, columns = self.axes
        adaptive = Bins.has_runs(self.options)
        number, row_exists = self._numbers(0, part[0], self._rows() if adaptive else None)
        v = rows.position(number)
        starts = [v * slope for slope in self.directions[0]]
        run = self._columns([a + b for a, b in zip(starts, self.centre)]) if adaptive else None
        number, column_exists = self._numbers(1, part[1], run)
        u, weight = columns.position(number), 1 / (rows.samples * columns.samples)
        if row_exists is not None and column_exists is not None:
            weight = torch.where(row_exists & column_exists, weight, 0.0)
        y, x = (a + u * slope + b for a, slope, b in zip(starts, self.directions[1], self.centre))
        return [align_border(y, self.lengths[0], weight), align_border(x, self.lengths[1], 1.0)]


def _between(a: Sequence[Tensor], b: Sequence[Tensor], along: Tensor) -> list[Tensor]:
    rest = 1 - along
    return [rest * first + along * second for first, second in zip(a, b)]


def corner_weights(x: Sequence[Tensor], y: Sequence[Tensor]) -> list[Tensor]:
    """The homogeneous weight of each of a quad's corners."""
    # Twice the area of the triangle at each corner. Its neighbours are k - 3 and k - 1.
    turns = [
        (x[k - 3] - x[k]) * (y[k - 1] - y[k]) - (y[k - 3] - y[k]) * (x[k - 1] - x[k])
        for k in range(4)
    ]
    largest = turns[0]
    for each in turns[1:]:
        largest = torch.where(each.abs() > largest.abs(), each, largest)
    return [turns[k - 2] / largest for k in range(4)]


def is_convex(weights: Sequence[Tensor]) -> Tensor:
    return exceeds(torch.stack([*weights]), 0).all(0)


def lands_on_pixels(corners: Sequence[Tensor], rows: Tensor, columns: Tensor) -> Tensor:
    """Whether, on one axis and but for rounding, the centre of every cell is that of a pixel."""
    first, right, _, below = corners
    across, down = ((right - first) / columns).round(), ((below - first) / rows).round()
    to_first_pixel = (across + down - 1) * 0.5
    origin = (first + to_first_pixel).round() - to_first_pixel
    exact = (
        origin,
        origin + across * columns,
        origin + across * columns + down * rows,
        origin + down * rows,
    )
    given = torch.stack([*corners])
    error, largest = (given - torch.stack(exact)).abs().sum(0), given.abs().amax(0)
    return error <= (largest * (4 * torch.finfo(first.dtype).eps)).clamp(max=1 / 64)


def _origin_of(corners: Sequence[Tensor], kind: int) -> Tensor:
    """The first corner on one axis, moved so that a position's floor is the first pixel it reads.

    "nearest" also moves it by the most that rounding can take from a position. A sample on a
    pixel's border then always takes the pixel after it.
    """
    first, *others = corners
    if kind != Interpolation.NEAREST:
        return first - 0.5
    extent = functools.reduce(torch.maximum, [(each - first).abs() for each in others])
    return first + ((4 * extent + first.abs()) * torch.finfo(first.dtype).eps).clamp(max=0.25)


class QuadLines(NamedTuple):
    """Each row of samples lies on a line. These are far fewer numbers than the samples."""

    left: Sequence[Tensor]  # y, x and their homogeneous weight
    right: Sequence[Tensor]
    along: Tensor  # for each column of samples, from 0 at the left to 1 at the right
    origin: Sequence[Tensor]  # y and x
    weights: Sequence[Tensor]  # whose product is a sample's
    copies: Tensor  # whether the quad takes whole pixels to whole pixels

    def map(self, change: Callable[[Tensor], Tensor]) -> "QuadLines":
        return QuadLines(
            left=[change(each) for each in self.left],
            right=[change(each) for each in self.right],
            along=change(self.along),
            origin=[change(each) for each in self.origin],
            weights=[change(each) for each in self.weights],
            copies=change(self.copies),
        )


class QuadLattice(Lattice):
    """The twin of csrc/geometry/quad.h. Its axes only number the cells and samples."""

    def _ends(self, values: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        x, y = values[::2], values[1::2]
        self.points = y, x
        if self.options.box_form() == MATRIX:  # no perspective, however the corners were rounded
            w = [torch.ones_like(x[0])] * 4
            self.convex = (torch.stack([*values]).abs() < torch.inf).all(0)
        else:
            w = corner_weights(x, y)
            self.convex = is_convex(w)
        self.corners = [(w[k] * (y[k] - y[0]), w[k] * (x[k] - x[0]), w[k]) for k in range(4)]
        self.origin = [_origin_of(each, self.options.interpolation) for each in (y, x)]
        return [(w[0], w[0])] * 2  # any will do

    def _share(self, axis: int, part: slice) -> Tensor:
        number, _ = self._numbers(axis, part, None)
        samples = number.new_full((), self.options.sampling_ratio)
        cell, used, within = self.axes[axis].cell, self.axes[axis].used, (number + 0.5) / samples
        if used is None:
            return (cell + within) / number.new_full((), self.options.size[axis])
        return ((cell - used.first) + within) / used.number

    @functools.cached_property
    def copies(self) -> Tensor:
        """Such a quad's positions are rounded, so that no neighbour gets any weight."""
        if self.options.sampling_ratio > 1 or self.options.interpolation == Interpolation.NEAREST:
            return torch.zeros_like(self.convex)
        rows, columns = (
            axis.cell.new_full((), axis.cells) if axis.used is None else axis.used.number
            for axis in self.axes
        )
        both_axes = [torch.stack(corner) for corner in zip(*self.points)]
        on_y, on_x = lands_on_pixels(both_axes, rows, columns).unbind()
        return on_y & on_x

    def lines(self, part: Sequence[slice]) -> QuadLines:
        top_left, top_right, bottom_right, bottom_left = self.corners
        down = self._share(0, part[0])
        weight = self.convex.to(down.dtype) / self.options.sampling_ratio
        return QuadLines(
            left=_between(top_left, bottom_left, down),
            right=_between(top_right, bottom_right, down),
            along=self._share(1, part[1]),
            origin=self.origin,
            copies=self.copies,
            weights=[
                weight
                if axis.used is None
                else torch.where(axis.used.holds(axis.cell), weight, 0.0)
                for axis in self.axes
            ],
        )

    def samples_on(self, lines: QuadLines) -> list[Samples]:
        *point, w = _between(lines.left, lines.right, lines.along)
        inverse, is_cubic = 1 / w, self.options.interpolation == Interpolation.CUBIC
        margin = 0 if self.options.border and not is_cubic else 2
        result = []
        for origin, offset, length, weight in zip(lines.origin, point, self.lengths, lines.weights):
            highest = w.new_full((), length - 1 + margin)
            position = clamped(origin + offset * inverse, float(-margin), highest)
            position = torch.where(lines.copies, position.round(), position)
            pixel = position.floor()
            result.append(Samples(pixel, position - pixel, weight))
        return result

    def samples(self, part: Sequence[slice]) -> list[Samples]:
        return self.samples_on(self.lines(part))

    def taps(self, samples: Sequence[Samples]) -> list[Taps]:
        kind, count = self.options.interpolation, taps_per_sample(self.options)
        if kind == Interpolation.LINEAR:  # with a border, its positions are on the map already
            return super().taps(samples)
        result = []
        for (pixel, fraction, weight), length in zip(samples, self.lengths):
            steps = torch.arange(count, device=pixel.device).to(pixel.dtype) + (1 - radius_of(kind))
            wanted, weight = pixel[..., None] + steps, weight[..., None]
            if kind != Interpolation.NEAREST:
                distance = (fraction[..., None] - steps).abs()
                weight = weight * filter_weight(kind, distance, SHARP_CUBIC)
            on_map = wanted.clamp(0, length - 1)
            if not self.options.border:
                weight = torch.where(on_map == wanted, weight, 0.0)
            result.append(Taps(on_map.long(), weight.expand_as(on_map)))
        return result


def lattice_type(options: Options) -> type[Lattice]:
    return {CENTRE_SIZE_ANGLE: RotatedLattice, CORNERS: QuadLattice, MATRIX: QuadLattice}.get(
        options.box_form(), Lattice
    )
