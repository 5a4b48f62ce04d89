"""From samples to taps, and reading a map at them by plain indexing."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._options import Mode, Options, sum_dtype
from .axes import Samples, Slope
from .grid import Grid


class Taps(NamedTuple):
    """One axis of some samples, with a last dimension for the one or two pixels of each."""

    pixel: Tensor  # always inside the map
    weight: Tensor


def product(factors: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.mul, factors)


def weighted(values: Tensor, weight: Tensor) -> Tensor:
    """A NaN with no weight stays out."""
    return torch.where(weight != 0, values * weight, 0.0)


def _pair(pixel: Tensor, weights: list[Tensor], length: int) -> Taps:
    wanted, weight = (torch.stack(pair, pixel.dim()) for pair in ([pixel, pixel + 1], weights))
    nearest = wanted.clamp(0, length - 1)
    return Taps(nearest.long(), torch.where(nearest == wanted, weight, 0.0))


def taps_of(samples: Samples, length: int, blends: bool = True) -> Taps:
    pixel, fraction, mass = samples
    if not blends:
        return Taps(pixel.clamp(0, length - 1).long()[..., None], mass[..., None])
    return _pair(pixel, [mass * (1 - fraction), mass * fraction], length)


def grid_taps(grid: Grid, samples: Sequence[Samples]) -> list[Taps]:
    return [
        taps_of(each, axis.length, axis.blends(grid.options))
        for each, axis in zip(samples, grid.axes)
    ]


def slope_taps(samples: Samples, slope: Slope, length: int) -> Taps:
    """The derivative of `taps_of`."""
    pixel, fraction, mass = samples
    shift = mass * slope.fraction
    weights = slope.mass * (1 - fraction) - shift, slope.mass * fraction + shift
    return _pair(pixel, [torch.where(mass != 0, each, 0.0) for each in weights], length)


def weighs_a_pixel(samples: Sequence[Samples]) -> Tensor:
    return functools.reduce(torch.logical_and, [each.mass != 0 for each in samples])


def corners(taps: Sequence[Taps]) -> Iterator[tuple[list[Tensor], Tensor]]:
    """For each corner around the samples: its pixel on each axis, and its weight."""
    sides = [list(zip(pixel.unbind(-1), weight.unbind(-1))) for pixel, weight in taps]
    for chosen in itertools.product(*sides):
        yield [pixel for pixel, _ in chosen], product(weight for _, weight in chosen)


def pixels_first(feature_map: Tensor, options: Options) -> Tensor:
    """[images, *lengths, the output's channels]; a position-sensitive map has *cells second."""
    if options.mode == Mode.POSITION_SENSITIVE:
        feature_map = feature_map.unflatten(1, (-1, *options.size))
    return feature_map.movedim(1, -1)


def leading_indices(images: Tensor, grid: Grid) -> list[Tensor]:
    """Those that precede a pixel's in `pixels_first`."""
    cells = grid.cells if grid.options.mode == Mode.POSITION_SENSITIVE else []
    return [images[(..., *[None] * (2 * grid.dims))], *cells]


def read_winners(feature_map: Tensor, winners: Tensor, indices: Tensor) -> Tensor:
    """The map at each winner's position. Differentiable."""
    ones = [1] * winners.shape[2]
    images = indices.long().clamp(min=0).reshape(-1, 1, *ones)
    channels = torch.arange(feature_map.shape[1], device=winners.device).reshape(-1, *ones)
    samples = [
        Samples(each.floor(), each - each.floor(), (each >= 0).to(each.dtype))  # -1 is outside
        for each in winners.unbind(2)
    ]
    terms = (
        weighted(feature_map[(images, channels, *pixels)].to(sum_dtype(feature_map.dtype)), weight)
        for pixels, weight in corners(
            [taps_of(*each) for each in zip(samples, feature_map.shape[2:])]
        )
    )
    return functools.reduce(operator.add, terms).to(feature_map.dtype)
