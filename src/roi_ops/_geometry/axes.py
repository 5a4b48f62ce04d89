"""The sampling conventions, one axis at a time. The twin of csrc/geometry/axis.h, step for step.

Tensors broadcast over boxes, cells and samples. Nothing here branches on a value, so it traces.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._options import Convention, Options

# Samples kept beyond each end of the map: they cover rounding, and give a maximum its zero.
MARGIN = 4


class Samples(NamedTuple):
    """Each weighs `pixel` by mass * (1 - fraction) and the next one by mass * fraction."""

    pixel: Tensor
    fraction: Tensor
    mass: Tensor  # 0 outside the map


class Run(NamedTuple):
    """A cell's samples `first` up to `first + count`. The others cannot reach the map."""

    first: Tensor
    count: Tensor  # type: ignore[assignment]


class Slope(NamedTuple):
    """The derivative of Samples to one end of the box."""

    fraction: Tensor
    mass: Tensor


def _divide(x: Tensor, divisor: float) -> Tensor:
    # On a GPU, dividing by a Python number multiplies by its rounded reciprocal.
    return x / x.new_full((), divisor)


def _clamp(x: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """NaN becomes `low`."""
    return torch.where(x > low, torch.where(x < high, x, high), low)


def _round_half_away(x: Tensor) -> Tensor:
    whole = x.abs().floor()
    return x.sign() * (whole + (x.abs() - whole >= 0.5).to(x.dtype))


def _where_inside(inside: Tensor, pixel: Tensor, fraction: Tensor, mass: Tensor | float) -> Samples:
    zero = pixel.new_zeros(())
    return Samples(*(torch.where(inside, each, zero) for each in (pixel, fraction, mass)))


def _blend_at(inside: Tensor, position: Tensor, length: int, mass: Tensor | float) -> Samples:
    if length == 1:
        return _where_inside(inside, torch.zeros_like(position), torch.zeros_like(position), mass)
    pixel = position.floor().clamp(max=length - 2)
    return _where_inside(inside, pixel, position - pixel, mass)


def align_border(position: Tensor, length: int, mass: Tensor | float) -> Samples:
    inside = (position >= -1) & (position <= length)
    return _blend_at(inside, position.clamp(0, length - 1), length, mass)


class Axis:
    """The cells numbered `cell`, of `cells` in all, between a box's scaled ends `a` and `b`."""

    def __init__(
        self, a: Tensor, b: Tensor, cell: Tensor, cells: int, length: int, options: Options
    ) -> None:
        self.cell, self.cells, self.length, self.options = cell, cells, length, options
        self.place(a, b)

    @staticmethod
    def fixed_count(options: Options) -> int | None:
        """The samples in every cell, where the options alone fix that."""
        return 1

    @classmethod
    def has_runs(cls, options: Options) -> bool:
        """Whether `run` tells more than `fixed_count`. A cell without samples then holds 0."""
        return cls.fixed_count(options) is None

    @staticmethod
    def blends(options: Options) -> bool:
        """False where every sample is one whole pixel."""
        return True

    def place(self, a: Tensor, b: Tensor) -> None:
        raise NotImplementedError

    def run(self) -> Run:
        raise NotImplementedError

    def at(self, number: Tensor) -> Samples:
        raise NotImplementedError

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        """To `a` and to `b`."""
        raise NotImplementedError("roi_ops: this op has no box gradient")


class Crop(Axis):
    @staticmethod
    def blends(options: Options) -> bool:
        return options.convention != Convention.CROP_NEAREST

    def place(self, a: Tensor, b: Tensor) -> None:
        convention, last, cells = self.options.convention, self.length - 1, self.cells
        divisor = 1 if last == 0 else last
        if convention == Convention.LEGACY_ALIGN_CORNERS:
            a, b = _divide(a, divisor), _divide(b, divisor)
        elif convention == Convention.LEGACY_ALIGN_CENTRES:
            spacing = _divide(b - a, cells)
            a = _divide(a + spacing * 0.5 - 0.5, divisor)
            b = a + _divide(spacing * (cells - 1), divisor)
        if cells == 1:
            self.position = (a + b) * 0.5 * last
            return
        step, end = _divide((b - a) * last, cells - 1), b * last
        self.position = a * last + step * self.cell
        if convention in (Convention.CROP, Convention.CROP_NEAREST):
            beyond = ((step > 0) & (self.position > end)) | ((step < 0) & (self.position < end))
            self.position = torch.where(beyond, end, self.position)

    def at(self, number: Tensor) -> Samples:
        inside = (self.position >= 0) & (self.position <= self.length - 1)
        if not self.blends(self.options):
            return _where_inside(inside, _round_half_away(self.position), number * 0, 1.0)
        return _blend_at(inside, self.position, self.length, 1.0)

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        zero = torch.zeros_like(number)
        along = zero + (self.cell / (self.cells - 1) if self.cells > 1 else 0.5)
        return Slope((1 - along) * (self.length - 1), zero), Slope(along * (self.length - 1), zero)


class Align(Axis):
    @staticmethod
    def fixed_count(options: Options) -> int | None:
        return options.sampling_ratio or None

    def place(self, a: Tensor, b: Tensor) -> None:
        offset = 0.5 if self.options.convention == Convention.ALIGNED else 0.0
        start = a - offset
        self.extent = extent = (b - offset) - start
        if self.options.convention == Convention.UNALIGNED:
            extent = torch.where(extent < 1, 1.0, extent)
        self.set_bins(start, extent)

    def set_bins(self, start: Tensor, extent: Tensor) -> None:
        self.step = _divide(extent, self.cells)
        self.origin = start + self.step * self.cell
        if count := self.fixed_count(self.options):
            self.grid = torch.full_like(self.step, count)
        else:
            self.grid = torch.where(self.step > 0, self.step.ceil(), 0.0)

    def run(self) -> Run:
        return self.run_within(-1.0, self.length, self.length + 1)

    def run_within(self, low: Tensor | float, high: Tensor | float, reach: Tensor | int) -> Run:
        """The samples that may fall in [low, high], an interval no longer than `reach`."""
        spacing = self.step / self.grid
        first = _clamp(((low - self.origin) / spacing).floor() - MARGIN, 0.0, self.grid)
        end = _clamp(((high - self.origin) / spacing).ceil() + MARGIN, 0.0, self.grid)
        # Samples lie over half a pixel apart. That holds where rounding has lost the interval.
        return Run(first, _clamp(end - first, 0.0, end.new_zeros(()) + (2 * reach + 4 * MARGIN)))

    def position(self, number: Tensor) -> Tensor:
        return self.origin + self.step * (number + 0.5) / self.grid

    def at(self, number: Tensor) -> Samples:
        return align_border(self.position(number), self.length, 1 / self.grid)

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        position, zero = self.position(number), torch.zeros_like(number)
        moves = (position >= 0) & (position <= self.length - 1) & (self.length > 1)
        along = (self.cell + (number + 0.5) / self.grid) / self.cells
        if self.options.convention == Convention.UNALIGNED:
            along = torch.where(self.extent < 1, 0.0, along)
        return Slope(torch.where(moves, 1 - along, 0.0), zero), Slope(
            torch.where(moves, along, 0.0), zero
        )


class RotatedSide(Align):
    """A side of a rotated box, in the box's own frame. It runs from `a` for a length of `b`."""

    def place(self, a: Tensor, b: Tensor) -> None:
        self.set_bins(a, b)


class Pool(Axis):
    @staticmethod
    def fixed_count(options: Options) -> int | None:
        return None

    @staticmethod
    def blends(options: Options) -> bool:
        return False

    def place(self, a: Tensor, b: Tensor) -> None:
        inclusive = int(self.options.convention == Convention.POOL)
        start = _round_half_away(a)
        step = _divide(_clamp(_round_half_away(b) - start + inclusive, 1.0, torch.inf), self.cells)
        limit = a.new_full((), self.length - 1 + inclusive)
        self.first = _clamp(start + (self.cell * step).floor(), 0.0, limit)
        self.count = _clamp(start + ((self.cell + 1) * step).ceil(), self.first, limit) - self.first

    def run(self) -> Run:
        return Run(self.first, self.count)

    def at(self, number: Tensor) -> Samples:
        return Samples(number, torch.zeros_like(number), 1 / self.count)


class FasterRcnn(Axis):
    def place(self, a: Tensor, b: Tensor) -> None:
        self.position = a
        if self.cells > 1:
            self.position = (
                a + _divide(_clamp(b - a + 1, 0.0, torch.inf), self.cells - 1) * self.cell
            )

    def at(self, number: Tensor) -> Samples:
        inside = (self.position >= 0) & (self.position < self.length)
        return _blend_at(inside, self.position, self.length, 1.0)


class Paste(Axis):
    @classmethod
    def has_runs(cls, options: Options) -> bool:
        return True

    def place(self, a: Tensor, b: Tensor) -> None:
        self.position = (self.cell + 0.5 - a) / (b - a) * self.length - 0.5
        self.inside = (self.position > -1) & (self.position < self.length)

    def run(self) -> Run:
        return Run(self.position.new_zeros(()), self.inside.to(self.position.dtype))

    def at(self, number: Tensor) -> Samples:
        pixel = self.position.floor()
        return _where_inside(self.inside, pixel, self.position - pixel, 1.0)


class Precise(Axis):
    """A sample is the middle of the piece of a bin between two pixel centres."""

    @staticmethod
    def fixed_count(options: Options) -> int | None:
        return None

    def place(self, a: Tensor, b: Tensor) -> None:
        self.step = _divide(b - a, self.cells)
        self.low, self.high = a + self.step * self.cell, a + self.step * (self.cell + 1)
        self.width = self.high - self.low

    def run(self) -> Run:
        below, above = self.low.floor(), self.high.ceil()
        length = below.new_full((), self.length)
        first = _clamp(below, -1.0, length)
        end = _clamp(torch.where(above > below, above, below + 1), first, length)
        return Run(first, torch.where(self.step > 0, end - first, 0.0))

    def at(self, number: Tensor) -> Samples:
        left, right = torch.maximum(self.low, number), torch.minimum(self.high, number + 1)
        mass = torch.where(self.width > 0, (right - left) / self.width, 1.0)
        inside = (self.width < torch.inf) & (right >= left)
        return _where_inside(inside, number, ((left - number) + (right - number)) * 0.5, mass)

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        mass = self.at(number).mass

        def slope(low: Tensor, high: Tensor) -> Slope:
            left = torch.where(self.low >= number, low, 0.0)
            right = torch.where(self.high <= number + 1, high, 0.0)
            of_mass = ((right - left) - mass * (high - low)) / self.width
            return Slope((left + right) * 0.5, torch.where(self.width > 0, of_mass, 0.0))

        low, high = self.cell / self.cells, (self.cell + 1) / self.cells
        return slope(1 - low, 1 - high), slope(low, high)


AXES: dict[int, type[Axis]] = {
    Convention.CROP: Crop,
    Convention.CROP_NEAREST: Crop,
    Convention.LEGACY_CROP: Crop,
    Convention.LEGACY_ALIGN_CENTRES: Crop,
    Convention.LEGACY_ALIGN_CORNERS: Crop,
    Convention.ALIGNED: Align,
    Convention.UNALIGNED: Align,
    Convention.POOL: Pool,
    Convention.POSITION_SENSITIVE_POOL: Pool,
    Convention.FASTER_RCNN: FasterRcnn,
    Convention.PASTE: Paste,
    Convention.PRECISE: Precise,
    Convention.ROTATED: RotatedSide,
}
