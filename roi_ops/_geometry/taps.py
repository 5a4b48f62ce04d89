"""From samples to taps, and reading a map at them by plain indexing."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.conventions import Mode
from .._core.options import Options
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
        images, _, *lengths = feature_map.shape
        feature_map = feature_map.view(images, -1, *options.size, *lengths)
    return feature_map.movedim(1, feature_map.dim() - 1)


def indexed_like(winners: Tensor, feature_map: Tensor) -> Tensor:
    """The map with an axis for each number of a winner."""
    return feature_map.flatten(2) if winners.shape[2] == 1 else feature_map


def winning_pixels(
    feature_map: Tensor, winners: Tensor, indices: Tensor, first_channel: int = 0
) -> Iterator[tuple[tuple[Tensor, ...], Tensor]]:
    """For each corner around the winners: an index into the map, and its weight."""
    ones, blends = [1] * (winners.dim() - 3), winners.shape[2] > 1
    images = indices.long().clamp(min=0).reshape(-1, 1, *ones)
    channels = first_channel + torch.arange(winners.shape[1], device=winners.device)
    taps = []
    for each, length in zip(winners.unbind(2), feature_map.shape[2:]):
        inside = (each >= 0).to(each.dtype)
        pixel, fraction = (each.floor(), each - each.floor()) if blends else (each, each)
        taps.append(taps_of(Samples(pixel, fraction, inside), length, blends))
    for pixels, weight in corners(taps):
        yield (images, channels.reshape(-1, *ones), *pixels), weight


def read_winners(feature_map: Tensor, winners: Tensor, indices: Tensor) -> Tensor:
    """The map at each winner. Differentiable."""
    view = indexed_like(winners, feature_map)
    terms = (
        weighted(view[index].to(weight.dtype), weight)
        for index, weight in winning_pixels(view, winners, indices)
    )
    return functools.reduce(operator.add, terms).to(feature_map.dtype)
