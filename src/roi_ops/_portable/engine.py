"""The three passes of a back end, a bounded piece at a time."""

import functools
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from .._options import Boxes, Mode, Options
from .._tensors import find_winners, zeroed_sums
from . import points
from .chunks import BUDGET, Chunk, check, chunks, classify, split
from .grid import Block, Grid, low_end_column


def _piece_of(crops: Tensor, chunk: Chunk, block: Block, channels: slice) -> Tensor:
    """[boxes, *cells, 1 for each sample axis, channels], in the dtype of sums."""
    piece = crops[(slice(None), channels, *block.cells)][chunk.numbers].movedim(1, -1)
    return piece[(..., *[None] * len(block.cells), slice(None))].to(chunk.grid.numbers[0].dtype)


def _write(
    crops: Tensor, chunk: Chunk, cells: Sequence[slice], channels: slice, values: Tensor
) -> None:
    crops[(slice(None), channels, *cells)][chunk.numbers] = values.movedim(-1, 1).to(crops.dtype)


def _maximum(
    view: Tensor, leading: Sequence[Tensor], grid: Grid, blocks: Sequence[Block]
) -> tuple[Tensor, list[Tensor]]:
    """The first maximum of some cells and its position. The blocks come in order of sample."""
    state: list[Tensor] = []
    for block in blocks:
        values, exists = points.block_candidates(view, leading, grid, block)
        best, which = values.max(-2, keepdim=True)
        entry = [best, exists.any(-2, keepdim=True).expand_as(best)]
        for pixel, fraction, mass in grid.samples(block):
            position = torch.where(grid.exists(block) & (mass != 0), pixel + fraction, -1.0)
            entry.append(position.reshape(exists.shape).expand_as(values).gather(-2, which))
        if state:
            beats = entry[1] & (~state[1] | (~(best <= state[0]) & ~state[0].isnan()))
            entry = [torch.where(beats, new, kept) for new, kept in zip(entry, state)]
        state = entry
    best, found, *positions = (each.squeeze(-2) for each in state)
    return torch.where(found, best, 0.0), positions


class PortableBackend:
    def sample(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        check(maps, boxes)
        (fill, invalid), (live, non_finite) = options.empty_values(), classify(boxes)
        crops.zero_()
        if options.threshold is None:
            crops[non_finite] = invalid
        elif options.threshold <= 0:
            crops[live] = True
        if winners is not None:
            winners.fill_(-1)
        for chunk in chunks(maps, boxes, crops.shape[1], options):
            pieces = chunk.pieces(crops.shape[1])
            for (cells, channels), run in itertools.groupby(
                pieces, lambda each: (each[0].cells, each[1])
            ):
                blocks = [block for block, _ in run]
                view, leading = points.channels_view(
                    maps[chunk.level], chunk.images, blocks[0], options
                )
                view = view[..., channels]
                if options.mode == Mode.MAX:
                    values, positions = _maximum(view, leading, chunk.grid, blocks)
                    if winners is not None:
                        for axis, position in enumerate(positions):
                            _write(winners.select(2, axis), chunk, cells, channels, position)
                else:
                    sums = (
                        points.block_sums(view, leading, chunk.grid.samples(each), fill)
                        for each in blocks
                    )
                    values = functools.reduce(torch.add, sums)
                values = values if options.threshold is None else values >= options.threshold
                _write(crops, chunk, cells, channels, values)

    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        guide: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        check(maps, boxes)
        with zeroed_sums(maps) as sums:
            if guide is not None:
                winners = find_winners(self.sample, guide, boxes, options)
                _spread_to_winners(sums[0], crops, winners, boxes.indices)
                return
            for chunk in chunks(maps, boxes, crops.shape[1], options):
                for block, channels in chunk.pieces(crops.shape[1]):
                    view, leading = points.channels_view(
                        sums[chunk.level], chunk.images, block, options
                    )
                    gradient = _piece_of(crops, chunk, block, channels)
                    channel = torch.arange(crops.shape[1], device=crops.device)[channels]
                    for _, pixels, weights in points.corners(
                        chunk.grid.samples(block), chunk.grid.lengths
                    ):
                        at = [each[..., None] for each in (*leading, *pixels)]
                        values = points.weighted(gradient, points.product(weights)[..., None])
                        points.add_at(view, [*at, channel], values)

    def box_gradient(
        self, maps: Sequence[Tensor], crops: Tensor, result: Tensor, boxes: Boxes, options: Options
    ) -> None:
        check(maps, boxes)
        result.zero_()
        for chunk in chunks(maps, boxes, crops.shape[1], options):
            for block, channels in chunk.pieces(crops.shape[1]):
                view, leading = points.channels_view(
                    maps[chunk.level], chunk.images, block, options
                )
                gradient = _piece_of(crops, chunk, block, channels)
                result[chunk.numbers] += _block_slopes(
                    view[..., channels], leading, gradient, chunk, block
                )


def _spread_to_winners(sums: Tensor, crops: Tensor, winners: Tensor, indices: Tensor) -> None:
    for boxes, channels, *cells in split(crops.shape, BUDGET):
        gradient = crops[(boxes, channels, *cells)].to(sums.dtype)
        view, where = sums[:, channels], winners[(boxes, channels, slice(None), *cells)]
        for at, weight in points.winner_taps(view, where, indices[boxes]):
            points.add_at(view, at, points.weighted(gradient, weight))


def _block_slopes(
    view: Tensor, leading: Sequence[Tensor], gradient: Tensor, chunk: Chunk, block: Block
) -> Tensor:
    """[boxes, coordinates]: the slopes of <gradient, crops> within a block."""
    grid, dims = chunk.grid, len(block.cells)
    samples = grid.samples(block)
    slopes = [grid.slopes(block, axis) for axis in range(dims)]
    totals = gradient.new_zeros((len(chunk.numbers), 2 * dims))
    for sides, pixels, weights in points.corners(samples, grid.lengths):
        dot = (view[(*leading, *pixels)].to(gradient.dtype) * gradient).sum(-1)
        for axis, ((pixel, fraction, mass), side) in enumerate(zip(samples, sides)):
            counts = (mass != 0) & (pixels[axis] == pixel + side)
            share, sign = (fraction, 1) if side else (1 - fraction, -1)
            for end, slope in enumerate(slopes[axis]):
                own = torch.where(counts, slope.mass * share + sign * mass * slope.fraction, 0.0)
                weight = points.product([own, *weights[:axis], *weights[axis + 1 :]])
                column = low_end_column(grid.options, axis) + end * dims
                totals[:, column] += points.weighted(dot, weight).flatten(1).sum(1)
    return totals
