"""The largest sample of each cell, and its gradient.

A path interpolates every sample, as if it were a cell of its own, and torch's `max` picks among
them. The backward pass needs no plan: it adds each element's gradient at its winner.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._geometry.axes import Samples
from ..._geometry.taps import indexed_like, weighted, winning_pixels
from . import bags
from .paths import path_for
from .pieces import ALL_CHANNELS, Piece, Slabs, split, stack_parts
from .plan import Plan


def _first_maximum(values: Tensor, positions: Sequence[Tensor]) -> list[Tensor]:
    """Along the dimension before the channels."""
    if not positions:
        return [values.amax(-2)]
    best, which = values.max(-2, keepdim=True)
    winners = [each.expand_as(values).gather(-2, which) for each in positions]
    return [each.squeeze(-2) for each in (best, *winners)]


def _positions(piece: Piece, samples: Sequence[Samples], numbers: int) -> list[Tensor]:
    """What a winner holds for each sample: its pixel's number, or its position on each axis."""
    if numbers != 1:
        return [
            torch.where(weight != 0, pixel + fraction, -1.0) for pixel, fraction, weight in samples
        ]
    rows, columns = samples
    number = rows.pixel * piece.load.shape[3] + columns.pixel
    return [torch.where(rows.weight * columns.weight != 0, number, -1.0)]


def _of_part(piece: Piece, feature_map: Tensor, part: Sequence[slice], numbers: int) -> Slabs:
    samples = piece.samples(part)
    shape = *piece.shape, *(each.stop - each.start for each in part)
    positions = [
        each.expand(shape).reshape(*piece.shape, -1, 1)
        for each in (_positions(piece, samples, numbers) if numbers else [])
    ]
    path = path_for(piece, piece.taps(part, samples))
    for channels in path.slabs:
        yield channels, _first_maximum(path.forward(feature_map, channels), positions)


def _maxima(piece: Piece, feature_map: Tensor, numbers: int) -> Slabs:
    """The maxima, and then each of the `numbers` that their winners hold."""
    parts = [_of_part(piece, feature_map, part, numbers) for part in piece.parts]
    if len(parts) == 1:
        return parts[0]
    values, *positions = stack_parts(parts)
    return [(ALL_CHANNELS, _first_maximum(values, positions))]


def write_maxima(plan: Plan, maps: Sequence[Tensor], crops: Tensor, winners: Tensor | None) -> None:
    kept = () if winners is None else winners.unbind(2)
    for piece in plan:
        for channels, results in _maxima(piece, maps[piece.level], numbers=len(kept)):
            for whole, part in zip((crops, *kept), results, strict=True):
                piece.write(whole, channels, part)


def _spread_by_channel(gradient: Tensor, crops: Tensor, winners: Tensor, indices: Tensor) -> None:
    """For many winners that are pixels' numbers. One channel's sums stay in the CPU's cache."""
    images, channels, *sides = gradient.shape
    slots = 1 + math.prod(sides)  # of an image; the first takes the cells that have no winner
    first_pixels = (indices.long().clamp(min=0) * slots + 1).view(-1, 1, 1)
    elements_of_a_channel = max(images * slots, crops[:, 0].numel())
    step = bags.slab_width(bags.SORTED_TAP_SIZE * elements_of_a_channel, channels)
    contiguous = torch.contiguous_format
    for first in range(0, channels, step):
        slab = slice(first, first + step)
        places = winners[:, slab, 0].transpose(0, 1).to(torch.int64, memory_format=contiguous)
        shares = crops[:, slab].transpose(0, 1).to(gradient.dtype)
        sums = gradient.new_zeros((len(places), images * slots))
        sums.scatter_add_(1, places.add_(first_pixels).flatten(1), shares.flatten(1))
        of_pixels = sums.view(-1, images, slots)[..., 1:].unflatten(2, sides)
        gradient[:, slab] = of_pixels.transpose(0, 1)


def spread_to_winners(gradient: Tensor, crops: Tensor, winners: Tensor, indices: Tensor) -> None:
    """Into `gradient`, which is dense and holds zeros."""
    if not crops.numel():
        return
    pixel_count, cell_count = gradient[:, 0].numel(), crops[:, 0].numel()
    # That way writes all of the gradient again, which a few winners would not repay.
    if winners.shape[2] == 1 and pixel_count <= 2 * cell_count <= bags.BUDGET // 2:
        return _spread_by_channel(gradient, crops, winners, indices)
    by_winner = indexed_like(winners, gradient)
    for part in split(crops.shape, bags.BUDGET // (bags.SORTED_TAP_SIZE * winners.shape[2])):
        boxes, channels, *cells = part
        where = winners[(boxes, channels, slice(None), *cells)]
        for index, weight in winning_pixels(by_winner, where, indices[boxes], channels.start):
            offsets = (each * stride for each, stride in zip(index, by_winner.stride()))
            shares = weighted(crops[part].to(weight.dtype), weight)
            bags.add_at_offsets(gradient, functools.reduce(torch.add, offsets), shares)
