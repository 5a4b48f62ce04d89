"""The axes of photos, whose samples are the pixels within a filter's reach of a cell's centre."""

import functools

import torch
from torch import Tensor

from .._core.conventions import Interpolation
from .._core.options import Options
from .axes import Axis, Run, Samples
from .filters import (
    SOFT_CUBIC,
    clamped,
    filter_sum,
    filter_weight,
    lanczos_sum,
    overlap_with_cell,
    radius_of,
)

_NARROWEST = 1e-20  # of a cell with "area". Its inverse is still finite.


def _pixel_at_centre(a: Tensor, extent: Tensor, nth: Tensor, cells: Tensor) -> Tensor:
    """Whole pixels are counted in integers, so a centre on a border always takes the next pixel."""
    half_cells, before_centre = 2 * cells, 2 * nth + 1
    whole_extent = clamped(extent.floor(), 0.0, 2.0**24)
    product = whole_extent.long() * before_centre.long()
    quotient = torch.div(product, half_cells.long(), rounding_mode="trunc")
    remainder = product - quotient * half_cells.long()
    rest = remainder.to(a.dtype) + (extent - whole_extent) * before_centre
    fraction = (a - a.floor()) + rest / half_cells
    return (a.floor() + quotient.to(a.dtype)) + fraction.floor()


class Filtered(Axis):
    # What `place` sets: for "nearest" the pixel, and for the others all the rest.
    pixel: Tensor
    centre: Tensor
    low: Tensor  # only the pixels [low, high) have any weight
    high: Tensor

    @staticmethod
    def fixed_count(options: Options) -> int | None:
        return 1 if options.interpolation == Interpolation.NEAREST else None

    def _set_step(self, step: Tensor) -> None:
        self.kind, self.has_samples = self.options.interpolation, (step > 0) & (step < torch.inf)
        if self.kind == Interpolation.AREA:
            self.width = step.clamp(min=_NARROWEST)
        else:
            self.width = step.clamp(min=1) if self.options.antialias else torch.ones_like(step)

    @functools.cached_property
    def _window(self) -> tuple[Tensor, Tensor]:
        """The pixels [first, end) that a cell's filter covers, on the map or not."""
        if self.kind == Interpolation.NEAREST:
            return self.pixel, self.pixel + 1
        if self.kind == Interpolation.AREA:  # however narrow the cell is, it has a pixel
            first = (self.centre - self.width * 0.5).floor().clamp(self.low, self.high - 1)
            return first, (self.centre + self.width * 0.5).ceil().clamp(first + 1, self.high)
        reach = radius_of(self.kind) * self.width
        first = (self.centre - reach - 0.5).ceil().clamp(self.low, self.high)
        return first, (self.centre + reach - 0.5).ceil().clamp(self.low, self.high)

    @functools.cached_property
    def _run(self) -> Run:
        first, end = self._window
        least, length = float(self.options.border), first.new_full((), self.length)
        first = clamped(first, 0.0, length - least)
        count = clamped(end, first + least, length) - first
        return Run(first, count * self.has_samples)

    def run(self) -> Run:
        return self._run

    def _weight_of(self, pixel: Tensor) -> Tensor:
        if self.kind == Interpolation.AREA:
            return overlap_with_cell(self.centre, self.width, pixel, pixel + 1)
        return filter_weight(self.kind, (pixel + 0.5 - self.centre).abs() / self.width, SOFT_CUBIC)

    def _weight_between(self, low: Tensor, high: Tensor) -> Tensor:
        if self.kind not in (Interpolation.LANCZOS, Interpolation.AREA):
            return filter_sum(self.kind, self.centre, self.width, low, high)
        first = clamped(self._window[0], low, high)
        end = clamped(self._window[1], first, high)
        total = overlap_with_cell if self.kind == Interpolation.AREA else lanczos_sum
        return total(self.centre, self.width, first, end)

    def at(self, number: Tensor) -> Samples:
        zero = torch.zeros_like(number)
        if self.kind == Interpolation.NEAREST:
            return Samples(self._run.first, zero, self._run.count)
        weight, total = self._weight_of(number), self._weight_between(self.low, self.high)
        if self.options.border:  # an edge pixel takes the weights of its copies
            second, last = number.new_full((), 1), number.new_full((), self.length - 1)
            weight = torch.where(number == 0, self._weight_between(self.low, second), weight)
            weight = torch.where(number == last, self._weight_between(last, self.high), weight)
            alone = self._run.count == 1
            weight, total = torch.where(alone, 1.0, weight), torch.where(alone, 1.0, total)
        return Samples(number, zero, torch.where(total > 0, weight / total, 0.0))


class Resized(Filtered):
    """Only the pixels that the box overlaps count."""

    def place(self, a: Tensor, b: Tensor) -> None:
        if self.used is None:
            nth, cells = self.cell, a.new_full((), self.cells)
        else:
            nth, cells = self.cell - self.used.first, self.used.number
        step = (b - a) / cells
        self._set_step(step)
        if self.used is not None:
            self.has_samples = self.has_samples & self.used.holds(self.cell)
        if self.kind == Interpolation.NEAREST:
            self.pixel = _pixel_at_centre(a, b - a, nth, cells)
        else:
            self.centre, self.low, self.high = a + (nth + 0.5) * step, a.floor(), b.ceil()


class Uncropped(Filtered):
    """The reverse: the cells are an image's pixels, and the whole map fills a box among those."""

    def place(self, a: Tensor, b: Tensor) -> None:
        self.low, self.high = a.new_zeros(()), a.new_full((), self.length)
        step = self.high / (b - a)
        self._set_step(step)
        if self.kind == Interpolation.NEAREST:
            position = (self.cell + 0.5 - a) * self.high / (b - a)
            self.pixel = clamped(position.floor(), 0.0, self.high - 1)
        else:
            self.centre = clamped((self.cell + 0.5) * step - a * step, 0.0, self.high)
