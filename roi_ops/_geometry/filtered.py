"""The axes of photos, whose samples are the pixels within a filter's reach of a cell's centre."""

import functools
from collections.abc import Callable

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


def _pixel_at_centre(
    a: Tensor, extent: Tensor, nth: Tensor, cells: Tensor, divide: Callable[..., Tensor]
) -> Tensor:
    """Whole pixels are counted in integers, so a centre on a border always takes the next pixel."""
    half_cells, before_centre = 2 * cells, 2 * nth + 1
    whole_extent = clamped(extent.floor(), 0.0, 2.0**24)
    product = whole_extent.long() * before_centre.long()
    quotient = torch.div(product, half_cells.long(), rounding_mode="trunc")
    remainder = product - quotient * half_cells.long()
    rest = remainder.to(a.dtype) + (extent - whole_extent) * before_centre
    fraction = (a - a.floor()) + divide(rest, half_cells)
    return (a.floor() + quotient.to(a.dtype)) + fraction.floor()


def _floor_of_ratio(distance: Tensor, length: Tensor, extent: Tensor) -> Tensor:
    """Of distance * length / extent, in integers where those can hold it. MPS has no float64."""
    scaled = torch.stack(torch.broadcast_tensors(distance, extent)) * 2**12
    are_whole = ((scaled == scaled.floor()) & (scaled > 0) & (scaled < 2**38)).all(0)
    numerator, divisor = torch.where(are_whole, scaled, 1.0).long()
    exact = torch.div(numerator * length.long(), divisor, rounding_mode="trunc")
    return torch.where(are_whole, exact.to(distance.dtype), (distance * length / extent).floor())


def settled_ends(a: Tensor, b: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """An end that only rounding has carried off the map is on its edge."""
    edge = a.new_full((), length)
    slack = (edge * 2.0**-18).clamp(max=1 / 64)
    a = torch.where((a < 0) & (a >= -slack) & (b > 0), 0.0, a)
    b = torch.where((b > edge) & (b - edge <= slack) & (a < edge), edge, b)
    # To a box whose length would overflow, the map is one point, which a shorter box keeps.
    is_too_long = b - a > a.new_full((), torch.finfo(a.dtype).max / 4)
    return torch.where(is_too_long, a * (1 / 16), a), torch.where(is_too_long, b * (1 / 16), b)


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

    def _total_weight(self) -> Tensor:
        return self._weight_between(self.low, self.high)

    def at(self, number: Tensor) -> Samples:
        zero = torch.zeros_like(number)
        if self.kind == Interpolation.NEAREST:
            return Samples(self._run.first, zero, self._run.count)
        weight, total = self._weight_of(number), self._total_weight()
        if self.options.border:  # an edge pixel takes the weights of its copies
            second, last = number.new_full((), 1), number.new_full((), self.length - 1)
            weight = torch.where(number == 0, self._weight_between(self.low, second), weight)
            weight = torch.where(number == last, self._weight_between(last, self.high), weight)
            alone = self._run.count == 1
            weight, total = torch.where(alone, 1.0, weight), torch.where(alone, 1.0, total)
        return Samples(number, zero, torch.where(total > 0, weight / total, 0.0))


class Resized(Filtered):
    """Only the pixels that the box overlaps count."""

    def _total_weight(self) -> Tensor:
        """A pixel just beyond the map counts only as far as the box covers it."""
        total = super()._total_weight()
        if self.options.border or self.kind == Interpolation.AREA:
            return total
        a, b = self.ends
        edge = a.new_full((), self.length)
        rims = torch.stack([torch.full_like(a, -1), edge.expand_as(a)])
        kept = torch.stack([-a, b - edge])
        lost = torch.where((kept > 0) & (kept < 1), (1 - kept) * self._weight_of(rims), 0.0)
        return total - lost.sum(0)

    def place(self, a: Tensor, b: Tensor) -> None:
        a, b = self.ends = settled_ends(a, b, self.length)
        if self.used is None:
            nth, cells = self.cell, a.new_full((), self.cells)
        else:
            nth, cells = self.cell - self.used.first, self.used.number
        step = (b - a) / cells
        self._set_step(step)
        if self.used is not None:
            self.has_samples = self.has_samples & self.used.holds(self.cell)
        if self.kind == Interpolation.NEAREST:
            centre = _pixel_at_centre(a, b - a, nth, cells, self.divide_exactly)
            # Rounding may carry a centre past the box.
            self.pixel = torch.minimum(centre, b.ceil() - 1)
        else:
            self.centre, self.low, self.high = a + (nth + 0.5) * step, a.floor(), b.ceil()


class Uncropped(Filtered):
    """The reverse: the cells are an image's pixels, and the whole map fills a box among those."""

    def place(self, a: Tensor, b: Tensor) -> None:
        self.low, self.high = a.new_zeros(()), a.new_full((), self.length)
        step = self.high / (b - a)
        self._set_step(step)
        if self.kind == Interpolation.NEAREST:
            pixel = _floor_of_ratio(self.cell + 0.5 - a, self.high, b - a)
            self.pixel = clamped(pixel, 0.0, self.high - 1)
        else:
            self.centre = clamped((self.cell + 0.5) * step - a * step, 0.0, self.high)
