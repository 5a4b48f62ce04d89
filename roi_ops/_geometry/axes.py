"""The sampling conventions, one axis at a time. The twin of axis.h and placement.h in csrc.

Tensors broadcast over boxes, cells and samples. Nothing here branches on a value, so it traces.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .._core.options import Options
from .filters import clamped
from .fit import UsedCells

# Samples kept beyond each end of the map: they cover rounding, and give a maximum its zero.
MARGIN = 4


class Samples(NamedTuple):
    """Each weighs `pixel` by weight * (1 - fraction) and the next one by weight * fraction."""

    pixel: Tensor
    fraction: Tensor
    weight: Tensor  # 0 outside the map


class Run(NamedTuple):
    """A cell's samples `first` up to `first + count`. The others cannot reach the map."""

    first: Tensor
    count: Tensor  # type: ignore[assignment]


class Slope(NamedTuple):
    """The derivative of Samples to one end of the box."""

    fraction: Tensor
    weight: Tensor


def _divide(x: Tensor, divisor: Tensor | float) -> Tensor:
    # On a GPU, dividing by a Python number multiplies by its rounded reciprocal.
    return x / (divisor if isinstance(divisor, Tensor) else x.new_full((), divisor))


def _divide_in_any_runtime(x: Tensor, divisor: Tensor | float) -> Tensor:
    """The rounded quotient, also where a runtime multiplies by the divisor's reciprocal.

    That may be a unit in the last place off. A long division finds the remainder without rounding,
    and so the correction.
    """
    left, estimate = x.abs(), _divide(x.abs(), divisor)
    rest = estimate
    for _ in range(2):  # a byte of the quotient at a time, whose product with a side is exact
        digit = rest.floor()
        left, rest = (left - digit * divisor) * 256, (rest - digit) * 256
    digit = rest.floor()
    remainder = ((left - digit * divisor) - (rest - digit) * divisor) * 2.0**-16
    return x.sign() * torch.where(
        estimate * divisor < 2**24, estimate + remainder / divisor, estimate
    )


def _steps_over(length: int) -> int:
    """From the first pixel to the last, but at least 1. An `if` would become fixed in a trace."""
    if isinstance(length, Tensor):
        return (length - 1).clamp(min=1)
    return torch.sym_max(length - 1, 1)  # type: ignore[return-value]


def _within(x: Tensor, low: int, high: Tensor | int) -> Tensor:
    """False for NaN, also in ONNX's opset 11, where `>=` is "not less"."""
    return (x >= low) & (x <= high) & (x < torch.inf)


def _round_half_away(x: Tensor) -> Tensor:
    whole = x.abs().floor()
    return x.sign() * (whole + (x.abs() - whole >= 0.5).to(x.dtype))


def _where_inside(
    inside: Tensor, pixel: Tensor, fraction: Tensor, weight: Tensor | float
) -> Samples:
    zero = pixel.new_zeros(())
    return Samples(*(torch.where(inside, each, zero) for each in (pixel, fraction, weight)))


def _blend_at(inside: Tensor, position: Tensor, length: int, weight: Tensor | float) -> Samples:
    if type(length) is int and length == 1:  # what follows suits that too, but with two taps
        return _where_inside(inside, torch.zeros_like(position), torch.zeros_like(position), weight)
    pixel = position.floor().clamp(max=length - 2)
    return _where_inside(inside, pixel, position - pixel, weight)


def align_border(position: Tensor, length: int, weight: Tensor | float) -> Samples:
    inside = _within(position, -1, length)
    return _blend_at(inside, position.clamp(0, length - 1), length, weight)


class Axis:
    """The cells numbered `cell`, of `cells` in all, between a box's scaled ends `a` and `b`."""

    def __init__(
        self,
        a: Tensor,
        b: Tensor,
        cell: Tensor,
        cells: int,
        length: int,
        options: Options,
        used: UsedCells | None = None,
        is_exported: bool = False,
    ) -> None:
        # For a quotient that a floor or a ceiling follows, where its last bit can move a pixel.
        self.divide_exactly = _divide_in_any_runtime if is_exported else _divide
        self.used = used  # if the box is fitted, and does not fill them all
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
    def place(self, a: Tensor, b: Tensor) -> None:
        last = self.length - 1
        position = self.start = (a + b) * 0.5 * last
        self.step = torch.zeros_like(a)
        if self.cells > 1:
            divide = self.divide_exactly if self.options.copies_pixels() else _divide
            step, end = divide((b - a) * last, self.cells - 1), b * last
            self.start, self.step = a * last, step
            position = self.start + step * self.cell
            beyond = ((step > 0) & (position > end)) | ((step < 0) & (position < end))
            position = torch.where(beyond, end, position)
        # A sample that only rounding has carried off the map lies on its edge.
        slack = ((a.abs() + b.abs()) * last * (4 * torch.finfo(a.dtype).eps)).clamp(max=1 / 64)
        self.position = clamped(position, 0.0, a.new_full((), last))
        self.inside = _within((position - self.position).abs(), 0, slack)

    def at(self, number: Tensor) -> Samples:
        return _blend_at(self.inside, self.position, self.length, 1.0)

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        zero = torch.zeros_like(number)
        along = zero + (self.cell / (self.cells - 1) if self.cells > 1 else 0.5)
        return Slope((1 - along) * (self.length - 1), zero), Slope(along * (self.length - 1), zero)


class LegacyAlignCorners(Crop):
    def place(self, a: Tensor, b: Tensor) -> None:
        last = _steps_over(self.length)
        super().place(_divide(a, last), _divide(b, last))


class LegacyAlignCentres(Crop):
    def place(self, a: Tensor, b: Tensor) -> None:
        step, last = _divide(b - a, self.cells), _steps_over(self.length)
        first = _divide(a + step * 0.5 - 0.5, last)
        super().place(first, first + _divide(step * (self.cells - 1), last))


class CropNearest(Crop):
    def at(self, number: Tensor) -> Samples:
        return _where_inside(
            self.inside, _round_half_away(self.position), torch.zeros_like(number), 1.0
        )


class Bins(Axis):
    """From `a`, for a length of `b`."""

    @staticmethod
    def fixed_count(options: Options) -> int | None:
        return options.sampling_ratio or None

    def place(self, a: Tensor, b: Tensor) -> None:
        is_adaptive = self.fixed_count(self.options) is None
        self.step = (self.divide_exactly if is_adaptive else _divide)(b, self.cells)
        self.origin = a + self.step * self.cell
        if count := self.fixed_count(self.options):
            self.samples = torch.full_like(self.step, count)
        else:
            self.samples = torch.where(self.step > 0, self.step.ceil(), 0.0)

    def run(self) -> Run:
        return self.run_within(-1.0, self.length, self.length + 1)

    def run_within(self, low: Tensor | float, high: Tensor | float, reach: Tensor | int) -> Run:
        """The samples that may fall in [low, high], an interval no longer than `reach`."""
        spacing = self.step / self.samples
        first = clamped(((low - self.origin) / spacing).floor() - MARGIN, 0.0, self.samples)
        end = clamped(((high - self.origin) / spacing).ceil() + MARGIN, 0.0, self.samples)
        # Samples lie over half a pixel apart. That holds where rounding has lost the interval.
        most = end.new_zeros(()) + (2 * reach + 4 * MARGIN)  # as a tensor, whichever `reach` is
        return Run(first, clamped(end - first, 0.0, most))

    def position(self, number: Tensor) -> Tensor:
        return self.origin + self.step * (number + 0.5) / self.samples

    def at(self, number: Tensor) -> Samples:
        return align_border(self.position(number), self.length, 1 / self.samples)

    def shares(self, number: Tensor) -> tuple[Tensor, Tensor]:
        """Of `a` and of `b` in a sample's position."""
        along = (self.cell + (number + 0.5) / self.samples) / self.cells
        return torch.ones_like(along), along

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        position, zero = self.position(number), torch.zeros_like(number)
        moves = (position >= 0) & (position <= self.length - 1) & (self.length > 1)
        first, second = (Slope(torch.where(moves, each, 0.0), zero) for each in self.shares(number))
        return first, second


class Aligned(Bins):
    def place(self, a: Tensor, b: Tensor) -> None:
        start = a - 0.5
        super().place(start, (b - 0.5) - start)

    def shares(self, number: Tensor) -> tuple[Tensor, Tensor]:
        _, along = super().shares(number)
        return 1 - along, along


class Unaligned(Bins):
    def place(self, a: Tensor, b: Tensor) -> None:
        self.raised = b - a < 1
        super().place(a, torch.where(self.raised, 1.0, b - a))

    def shares(self, number: Tensor) -> tuple[Tensor, Tensor]:
        along = torch.where(self.raised, 0.0, super().shares(number)[1])
        return 1 - along, along


class Pool(Axis):
    inclusive = 1  # if the box, and the map, hold their last pixel

    @staticmethod
    def fixed_count(options: Options) -> int | None:
        return None

    def place(self, a: Tensor, b: Tensor) -> None:
        start, inclusive = _round_half_away(a), self.inclusive
        extent = clamped(_round_half_away(b) - start + inclusive, 1.0, torch.inf)
        step = self.divide_exactly(extent, self.cells)
        limit = a.new_full((), self.length - 1 + inclusive)
        self.first = clamped(start + (self.cell * step).floor(), 0.0, limit)
        end = clamped(start + ((self.cell + 1) * step).ceil(), self.first, limit)
        self.count = end - self.first

    def run(self) -> Run:
        return Run(self.first, self.count)

    def at(self, number: Tensor) -> Samples:
        return Samples(number, torch.zeros_like(number), 1 / self.count)


class PositionSensitivePool(Pool):
    inclusive = 0


class UnroundedPool(Pool):
    def place(self, a: Tensor, b: Tensor) -> None:
        step, limit = self.divide_exactly(b - a, self.cells), (b > a).to(a.dtype) * self.length
        self.first = clamped((self.cell * step + a).floor(), 0.0, limit)
        self.count = clamped(((self.cell + 1) * step + a).ceil(), self.first, limit) - self.first


class FasterRcnn(Axis):
    def place(self, a: Tensor, b: Tensor) -> None:
        self.position = a
        if self.cells > 1:
            extent = clamped(b - a + 1, 0.0, torch.inf)
            self.position = a + _divide(extent, self.cells - 1) * self.cell

    def at(self, number: Tensor) -> Samples:
        inside = (self.position >= 0) & (self.position < self.length)
        return _blend_at(inside, self.position, self.length, 1.0)


class MaskInBox(Axis):
    @classmethod
    def has_runs(cls, options: Options) -> bool:
        return True

    def place(self, a: Tensor, b: Tensor) -> None:
        along = (self.cell + 0.5 - a) / (b - a)
        self.position = along * self.length - 0.5
        self.inside = (self.position > -1) & (self.position < self.length)
        if self.options.ends_at_the_box():
            self.inside = (along >= 0) & (along < 1)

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
        first = clamped(below, -1.0, length)
        end = clamped(torch.where(above > below, above, below + 1), first, length)
        return Run(first, torch.where(self.step > 0, end - first, 0.0))

    def at(self, number: Tensor) -> Samples:
        left, right = torch.maximum(self.low, number), torch.minimum(self.high, number + 1)
        weight = torch.where(self.width > 0, (right - left) / self.width, 1.0)
        inside = (self.width < torch.inf) & (right >= left)
        return _where_inside(inside, number, ((left - number) + (right - number)) * 0.5, weight)

    def slopes_at(self, number: Tensor) -> tuple[Slope, Slope]:
        weight = self.at(number).weight

        def slope(low: Tensor, high: Tensor) -> Slope:
            left = torch.where(self.low >= number, low, 0.0)
            right = torch.where(self.high <= number + 1, high, 0.0)
            of_weight = ((right - left) - weight * (high - low)) / self.width
            return Slope((left + right) * 0.5, torch.where(self.width > 0, of_weight, 0.0))

        low, high = self.cell / self.cells, (self.cell + 1) / self.cells
        return slope(1 - low, 1 - high), slope(low, high)
