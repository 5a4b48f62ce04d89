"""From samples to taps, and reading a map at them by plain indexing."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.conventions import Mode
from .._core.options import Options, sum_dtype
from .axes import Samples, Slope


class Taps(NamedTuple):
    """One axis of some samples, with a last dimension for the pixels of each."""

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
    pixel, fraction, weight = samples
    if not blends:
        return Taps(pixel.clamp(0, length - 1).long()[..., None], weight[..., None])
    return _pair(pixel, [weight * (1 - fraction), weight * fraction], length)


def slope_taps(samples: Samples, slope: Slope, scale: float, length: int) -> Taps:
    """The derivative of `taps_of`."""
    pixel, fraction, weight = samples
    shift = weight * slope.fraction
    slopes = slope.weight * (1 - fraction) - shift, slope.weight * fraction + shift
    return _pair(pixel, [torch.where(weight != 0, each * scale, 0.0) for each in slopes], length)


def weighs_a_pixel(taps: Sequence[Taps]) -> Tensor:
    """For each sample."""
    weighs = [(weight != 0).any(weight.dim() - 1) for _, weight in taps]
    return functools.reduce(torch.logical_and, weighs)


def corners(taps: Sequence[Taps]) -> Iterator[tuple[list[Tensor], Tensor]]:
    """For each corner around the samples: its pixel on each axis, and its weight."""
    choices = [list(zip(pixel.unbind(-1), weight.unbind(-1))) for pixel, weight in taps]
    for chosen in itertools.product(*choices):
        yield [pixel for pixel, _ in chosen], product(weight for _, weight in chosen)


def pixels_first(feature_map: Tensor, options: Options) -> Tensor:
    """[images, *lengths, the output's channels]; a position-sensitive map has *cells second."""
    if options.mode == Mode.POSITION_SENSITIVE:
        feature_map = feature_map.unflatten(1, (-1, *options.size))
    return feature_map.movedim(1, -1)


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
