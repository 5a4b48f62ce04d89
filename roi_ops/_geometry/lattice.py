"""Combines the axes of some boxes into a lattice of samples: [boxes, *cells, *samples]."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.conventions import OUTERMOST_FIRST, SEPARABLE, TRAITS, WHOLE_PIXELS, Mode
from .._core.options import Options
from .axes import AXES, Axis, Bins, Run, Samples, align_border
from .taps import Taps, slope_taps, taps_of


def first_end(options: Options, axis: int) -> int:
    """Which coordinate that is; the axis' second end is as many further on as there are axes."""
    form, _ = TRAITS[options.convention]
    return axis if form == OUTERMOST_FIRST else len(options.size) - 1 - axis


def taps_per_sample(options: Options) -> int:
    """Along one axis."""
    return 1 if options.has(WHOLE_PIXELS) else 2


def along(values: Tensor, dim: int, rank: int) -> Tensor:
    """[boxes or 1, n] with its second dimension moved to `dim`, among dimensions of 1."""
    return values[(slice(None), *[None] * (dim - 1), slice(None), *[None] * (rank - 1 - dim))]


class Lattice:
    """`cells` has the numbers of the wanted cells, [boxes or 1, n] for each axis; or None for all.

    A `part` has a slice for each axis, which picks among the samples of every cell's run.
    """

    def __init__(
        self,
        coordinates: Tensor,
        lengths: Sequence[int],
        level: int,
        options: Options,
        cells: Sequence[Tensor] | None = None,
    ) -> None:
        self.options, self.lengths, self.dims = options, lengths, len(options.size)
        self.scales = options.scales[level * self.dims : (level + 1) * self.dims]
        rank = 1 + 2 * self.dims
        cells = cells or [torch.arange(n, device=coordinates.device)[None] for n in options.size]
        self.cells = [along(each, 1 + axis, rank) for axis, each in enumerate(cells)]
        ends = self._ends(coordinates[(..., *[None] * (rank - 1))].unbind(1))
        self.axes = [
            AXES[options.convention](a, b, cell.to(a.dtype), count, length, options)
            for (a, b), cell, count, length in zip(ends, self.cells, options.size, lengths)
        ]

    def _ends(self, values: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        firsts = [first_end(self.options, axis) for axis in range(self.dims)]
        return [
            (values[first] * scale, values[first + self.dims] * scale)
            for first, scale in zip(firsts, self.scales)
        ]

    def counts(self) -> list[Tensor]:
        """For each axis, at least as many samples as each cell has. Needs `Axis.has_runs`."""
        return [axis.run().count for axis in self.axes]

    def _numbers(self, axis: int, part: slice, run: Run | None) -> tuple[Tensor, Tensor | None]:
        """Sample numbers, and which of them exist, where cells have unequal runs."""
        like = self.axes[axis].cell
        nth = torch.arange(part.start, part.stop, device=like.device).to(like.dtype)
        nth = along(nth[None], 1 + self.dims + axis, like.dim())
        if run is None:
            return nth, None
        if self.options.mode == Mode.MAX:  # which a repeat of the last sample leaves as it is
            return run.first + torch.minimum(nth, run.count - 1), run.count > 0
        return run.first + nth, nth < run.count

    def _run(self, axis: Axis) -> Run | None:
        return None if axis.fixed_count(self.options) else axis.run()

    def samples(self, part: Sequence[slice]) -> list[Samples]:
        result = []
        for i, axis in enumerate(self.axes):
            number, exists = self._numbers(i, part[i], self._run(axis))
            pixel, fraction, weight = axis.at(number)
            weight = weight if exists is None else torch.where(exists, weight, 0.0)
            result.append(
                Samples(pixel, fraction, weight.sign() if self.options.mode == Mode.MAX else weight)
            )
        return result

    def taps(self, samples: Sequence[Samples]) -> list[Taps]:
        blends = taps_per_sample(self.options) > 1
        return [taps_of(each, length, blends) for each, length in zip(samples, self.lengths)]

    def slopes(self, axis: int, samples: Samples, part: Sequence[slice]) -> list[Taps]:
        """The derivatives of one axis' taps to the two ends of the unscaled box."""
        number, _ = self._numbers(axis, part[axis], self._run(self.axes[axis]))
        slopes = self.axes[axis].slopes_at(number)
        return [slope_taps(samples, each, self.scales[axis], self.lengths[axis]) for each in slopes]

    def leading_indices(self, images: Tensor) -> list[Tensor]:
        """Those that precede a pixel's in `pixels_first`."""
        cells = self.cells if self.options.mode == Mode.POSITION_SENSITIVE else []
        return [images[(..., *[None] * (2 * self.dims))], *cells]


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
        (rows, columns), adaptive = self.axes, Bins.has_runs(self.options)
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


def lattice_type(options: Options) -> type[Lattice]:
    return Lattice if options.has(SEPARABLE) else RotatedLattice
