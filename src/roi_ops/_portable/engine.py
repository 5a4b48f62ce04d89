"""The three passes of a back end, a bounded piece at a time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._geometry.grid import classify, low_end_column
from .._geometry.taps import grid_taps, slope_taps, weighs_a_pixel
from .._options import Boxes, Mode, Options
from .._tensors import zeroed_sums
from .maxima import maxima, spread_to_winners
from .paths import path_for
from .pieces import Piece, Plan, Slabs, stack_parts


def _clear(crops: Tensor, boxes: Boxes, options: Options) -> None:
    """Writes what a cell holds if no piece reaches it."""
    live, non_finite = classify(boxes)
    if options.threshold is None:
        values = torch.where(non_finite, options.empty_values()[1], 0.0)
    else:
        values = live & (options.threshold <= 0)
    crops.copy_(values.to(crops.dtype).view(-1, *[1] * (crops.dim() - 1)))


def _part_sums(piece: Piece, feature_map: Tensor, part: Sequence[slice]) -> Slabs:
    samples = piece.grid.samples(part)
    # Only conventions with one sample in a cell have a fill.
    fill = piece.grid.options.empty_values()[0]
    empty = ~weighs_a_pixel(samples).flatten(len(piece.shape)) if fill else None
    path = path_for(piece, grid_taps(piece.grid, samples))
    for channels in path.slabs:
        sums = path.sample(feature_map, channels)
        yield channels, [sums if empty is None else sums.masked_fill_(empty, fill)]


def _sums(piece: Piece, feature_map: Tensor) -> Slabs:
    parts = [_part_sums(piece, feature_map, part) for part in piece.parts]
    return parts[0] if len(parts) == 1 else [(slice(None), [stack_parts(parts)[0].sum(-2)])]


def _part_slopes(piece: Piece, feature_map: Tensor, crops: Tensor, part: Sequence[slice]) -> Tensor:
    """[boxes, coordinates]. Each is <crops, the cells with one axis' weights as their slopes>."""
    grid = piece.grid
    samples = grid.samples(part)
    taps = grid_taps(grid, samples)
    empty = ~weighs_a_pixel(samples).flatten(len(piece.shape)).any(-1)
    totals = taps[0].weight.new_zeros((piece.shape[0], 2 * grid.dims))
    for axis, length in enumerate(grid.lengths):
        for end, slope in enumerate(grid.slopes(axis, part)):
            sloped = [*taps[:axis], slope_taps(samples[axis], slope, length), *taps[axis + 1 :]]
            column = totals[:, low_end_column(grid.options, axis) + end * grid.dims]
            path = path_for(piece, sloped)
            for channels in path.slabs:
                dots = path.sample(feature_map, channels).mul_(piece.read(crops, channels)).sum(-1)
                column += dots.masked_fill_(empty, 0).flatten(1).sum(1)
    return totals


class PortableBackend:
    def sample(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        plan, threshold = Plan(maps, boxes, crops.shape[1], options), options.threshold
        if not plan.covers_every_cell:
            _clear(crops, boxes, options)
        results = [crops] if winners is None else [crops, *winners.fill_(-1).unbind(2)]
        for piece in plan:
            feature_map, locate = maps[piece.level], winners is not None
            takes_max = options.mode == Mode.MAX
            slabs = maxima(piece, feature_map, locate) if takes_max else _sums(piece, feature_map)
            for channels, found in slabs:
                for result, each in zip(results, found):
                    piece.write(result, channels, each if threshold is None else each >= threshold)

    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        guide: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        with zeroed_sums(maps) as sums:
            for piece in Plan(maps, boxes, crops.shape[1], options):
                if guide is not None:
                    spread_to_winners(piece, sums[0], crops, guide)
                    continue
                for part in piece.parts:
                    path = path_for(piece, grid_taps(piece.grid, piece.grid.samples(part)))
                    for channels in path.slabs:
                        path.spread(sums[piece.level], channels, piece.read(crops, channels))

    def box_gradient(
        self, maps: Sequence[Tensor], crops: Tensor, result: Tensor, boxes: Boxes, options: Options
    ) -> None:
        result.zero_()
        for piece in Plan(maps, boxes, crops.shape[1], options):
            for part in piece.parts:
                result[piece.numbers] += _part_slopes(piece, maps[piece.level], crops, part)
