"""The largest sample of each cell, and its gradient."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .paths import path_for
from .pieces import Piece, Slabs, stack_parts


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


def maxima(piece: Piece, feature_map: Tensor, locate: bool = False) -> Slabs:
    """With `locate`, their positions on each axis follow the maxima."""
    parts = [_of_part(piece, feature_map, part, locate) for part in piece.parts]
    if len(parts) == 1:
        return parts[0]
    values, *positions = stack_parts(parts)
    return [(slice(None), _first_maximum(values, positions))]


def _to_winners(values: Tensor, shares: Tensor) -> Tensor:
    """Overwrites the samples' values: a cell's share for its winner, and zeros for the others."""
    which = values.max(-2, keepdim=True).indices
    return values.zero_().scatter_(-2, which, shares[..., None, :].to(values.dtype))


def spread_to_winners(piece: Piece, gradient: Tensor, crops: Tensor, forward_map: Tensor) -> None:
    winning_part = None
    if len(piece.parts) > 1:
        (values,) = stack_parts([_of_part(piece, forward_map, part, False) for part in piece.parts])
        winning_part = values.argmax(-2)
    for number, part in enumerate(piece.parts):
        path = path_for(piece, piece.taps(part))
        for channels in path.slabs:
            shares = piece.read(crops, channels)
            if winning_part is not None:
                shares = torch.where(winning_part[..., channels] == number, shares, 0.0)
            path.spread(
                gradient, channels, _to_winners(path.forward(forward_map, channels), shares)
            )
