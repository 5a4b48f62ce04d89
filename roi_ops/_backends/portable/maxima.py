"""The largest sample of each cell, and its gradient.

A path interpolates every sample, as if it were a cell of its own, and torch's `max` picks among
them. The backward pass needs no plan: it adds each element's gradient at its winner.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from ..._geometry.taps import indexed_like, weighted, winning_pixels
from . import bags
from .paths import path_for
from .pieces import ALL_CHANNELS, Piece, Plan, Slabs, split, stack_parts


def _first_maximum(values: Tensor, positions: Sequence[Tensor]) -> list[Tensor]:
    """Along the dimension before the channels."""
    if not positions:
        return [values.amax(-2)]
    best, which = values.max(-2, keepdim=True)
    winners = [each.expand_as(values).gather(-2, which) for each in positions]
    return [each.squeeze(-2) for each in (best, *winners)]


def _of_part(piece: Piece, feature_map: Tensor, part: Sequence[slice], locate: bool) -> Slabs:
    samples = piece.lattice.samples(part)
    shape = *piece.shape, *(each.stop - each.start for each in part)
    positions = [
        torch.where(weight != 0, pixel + fraction, -1.0).expand(shape).reshape(*piece.shape, -1, 1)
        for pixel, fraction, weight in (samples if locate else [])
    ]
    path = path_for(piece, piece.lattice.taps(samples))
    for channels in path.slabs:
        yield channels, _first_maximum(path.forward(feature_map, channels), positions)


def _maxima(piece: Piece, feature_map: Tensor, locate: bool) -> Slabs:
    """With `locate`, their positions on each axis follow the maxima."""
    parts = [_of_part(piece, feature_map, part, locate) for part in piece.parts]
    if len(parts) == 1:
        return parts[0]
    values, *positions = stack_parts(parts)
    return [(ALL_CHANNELS, _first_maximum(values, positions))]


def write_maxima(plan: Plan, maps: Sequence[Tensor], crops: Tensor, winners: Tensor | None) -> None:
    kept = () if winners is None else winners.unbind(2)
    for piece in plan:
        for channels, results in _maxima(piece, maps[piece.level], locate=bool(kept)):
            if len(kept) == 1:
                values, y, x = results
                number = y * maps[piece.level].shape[3] + x
                results = [values, torch.where(torch.minimum(y, x) < 0, -1.0, number)]
            for whole, part in zip((crops, *kept), results, strict=True):
                piece.write(whole, channels, part)


def spread_to_winners(gradient: Tensor, crops: Tensor, winners: Tensor, indices: Tensor) -> None:
    """Adds to `gradient`, which is dense."""
    if not crops.numel():
        return
    by_winner = indexed_like(winners, gradient)
    for part in split(crops.shape, bags.BUDGET // (bags.TAP_SIZE * winners.shape[2])):
        boxes, channels, *cells = part
        where = winners[(boxes, channels, slice(None), *cells)]
        for index, weight in winning_pixels(by_winner, where, indices[boxes], channels.start):
            offsets = (each * stride for each, stride in zip(index, by_winner.stride()))
            shares = weighted(crops[part].to(weight.dtype), weight)
            bags.add_at_offsets(gradient, functools.reduce(torch.add, offsets), shares)
