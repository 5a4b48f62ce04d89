"""Reads and writes a map at samples. Values are [boxes, *cells, *samples, channels]."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from .._options import Mode, Options, sum_dtype
from .geometry import Samples
from .grid import Block, Grid


def product(factors: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.mul, factors)


def weighted(values: Tensor, weight: Tensor) -> Tensor:
    """A NaN with no weight stays out."""
    return torch.where(weight != 0, values * weight, 0.0)


def corners(
    samples: Sequence[Samples], lengths: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], list[Tensor], list[Tensor]]]:
    """For each corner around the samples: its side, pixel and weight on each axis."""
    taps = []
    for (pixel, fraction, mass), length in zip(samples, lengths):
        pair = []
        for at, share in ((pixel, 1 - fraction), (pixel + 1, fraction)):
            index = at.clamp(0, length - 1)
            pair.append((index.long(), torch.where(index == at, mass * share, 0.0)))
        taps.append(pair)
    for sides in itertools.product((0, 1), repeat=len(samples)):
        chosen = [pair[side] for pair, side in zip(taps, sides)]
        yield sides, [index for index, _ in chosen], [weight for _, weight in chosen]


def channels_view(
    feature_map: Tensor, images: Tensor, block: Block, options: Options
) -> tuple[Tensor, list[Tensor]]:
    """The map with the output's channels last, and the indices that precede a pixel's."""
    dims = len(options.size)
    leading = [images.reshape(-1, *[1] * (2 * dims))]
    if options.mode == Mode.POSITION_SENSITIVE:
        feature_map = feature_map.unflatten(1, (-1, *options.size))
        for axis, cells in enumerate(options.size):
            cell = torch.arange(cells, device=images.device)[block.cells[axis]]
            leading.append(cell.reshape(-1, *[1] * (2 * dims - 1 - axis)))
    return feature_map.movedim(1, -1), leading


def interpolate(view: Tensor, leading: Sequence[Tensor], samples: Sequence[Samples]) -> Tensor:
    terms = (
        weighted(view[(*leading, *pixels)].to(weights[0].dtype), product(weights)[..., None])
        for _, pixels, weights in corners(samples, view.shape[-1 - len(samples) : -1])
    )
    return functools.reduce(operator.add, terms)


def block_sums(
    view: Tensor, leading: Sequence[Tensor], samples: Sequence[Samples], fill: float
) -> Tensor:
    """[boxes, *cells, channels]. Only conventions with one sample in a cell have a fill."""
    values = interpolate(view, leading, samples)
    if fill != 0:
        values = torch.where(product(each.mass for each in samples)[..., None] != 0, values, fill)
    return values.sum(list(range(1 + len(samples), 1 + 2 * len(samples))))


def block_candidates(
    view: Tensor, leading: Sequence[Tensor], grid: Grid, block: Block
) -> tuple[Tensor, Tensor]:
    """[boxes, *cells, samples, channels] of values, -inf for padding; and which samples exist."""
    samples = [each._replace(mass=each.mass.sign()) for each in grid.samples(block)]
    exists = grid.exists(block)[..., None]
    values = torch.where(exists, interpolate(view, leading, samples), -torch.inf)
    return values.flatten(1 + len(samples), -2), exists.flatten(1 + len(samples), -2)


def add_at(view: Tensor, indices: Sequence[Tensor], values: Tensor) -> None:
    """view[indices] += values, in a dense tensor. Unlike index_put_, repeatable on CPUs."""
    offsets = functools.reduce(operator.add, map(operator.mul, indices, view.stride()))
    extent = 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.stride()))
    offsets, values = torch.broadcast_tensors(offsets, values)
    view.as_strided((extent,), (1,)).index_add_(0, offsets.flatten(), values.flatten())


def winner_taps(
    feature_map: Tensor, winners: Tensor, indices: Tensor
) -> Iterator[tuple[list[Tensor], Tensor]]:
    """Indices into the map, and weights, that broadcast to the crops."""
    ones = [1] * (winners.shape[2])
    images = indices.long().clamp(min=0).reshape(-1, 1, *ones)
    channels = torch.arange(feature_map.shape[1], device=winners.device).reshape(-1, *ones)
    samples = [
        Samples(position.floor(), position - position.floor(), (position >= 0).to(position.dtype))
        for position in winners.unbind(2)
    ]
    for _, pixels, weights in corners(samples, feature_map.shape[2:]):
        yield [images, channels, *pixels], product(weights)


def read_winners(feature_map: Tensor, winners: Tensor, indices: Tensor) -> Tensor:
    """The map at each winner's position. Differentiable."""
    terms = (
        weighted(feature_map[tuple(at)].to(sum_dtype(feature_map.dtype)), weight)
        for at, weight in winner_taps(feature_map, winners, indices)
    )
    return functools.reduce(operator.add, terms).to(feature_map.dtype)
