"""Checks the boxes and cuts their work into pieces of bounded size."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._options import Boxes, Options
from .grid import Block, Grid, make_grid

# Elements in a piece. A handful of temporaries of this size are alive at once.
BUDGET = 2**20


def split(shape: Sequence[int], budget: int) -> Iterator[tuple[slice, ...]]:
    """Covers `shape`, in row-major order, with pieces of at most `budget` elements."""
    ranges = []
    for length in reversed(shape):
        step = max(1, min(length, budget))
        budget //= step if step == length else budget + 1
        ranges.append([slice(first, first + step) for first in range(0, length, step)])
    return itertools.product(*reversed(ranges))


def _reject_first(bad: Tensor, name: str, values: Tensor, error: type[Exception], why: str) -> None:
    if bad.any():
        box = int(bad.nonzero()[0])
        raise error(f"box {box} has {name} {values[box].item():.17g}, {why}")


def _check_column(name: str, values: Tensor, used: Tensor, count: int, limit: str) -> None:
    if values.is_floating_point():
        _reject_first(
            used & (values != values.floor()), name, values, ValueError, "expected a whole number"
        )
    _reject_first(
        used & ((values < 0) | (values >= count)), name, values, IndexError, f"but {limit}"
    )


def classify(boxes: Boxes) -> tuple[Tensor, Tensor]:
    """Which boxes are live, and which have a non-finite coordinate. The rest are padding."""
    used, finite = boxes.indices != -1, (boxes.coordinates.abs() < torch.inf).all(1)
    return used & finite, used & ~finite


def check(maps: Sequence[Tensor], boxes: Boxes) -> None:
    batch, used = maps[0].shape[0], boxes.indices != -1
    if any(each is not None and each.shape != boxes.coordinates.shape[:1] for each in boxes[1:]):
        raise ValueError("roi_ops: expected one index and level for each box")
    _check_column("index", boxes.indices, used, batch, f"the batch size is {batch}")
    if boxes.levels is not None:
        _check_column("level", boxes.levels, used, len(maps), f"there are {len(maps)} levels")


class Chunk(NamedTuple):
    """Live boxes of one level, with about as many samples each."""

    level: int
    numbers: Tensor
    images: Tensor
    grid: Grid
    counts: list[int]

    def pieces(self, channels: int) -> Iterator[tuple[Block, slice]]:
        """Blocks with their channels; those of the same cells and channels are consecutive."""
        size, dims = self.grid.options.size, len(self.counts)
        shape, budget = (*size, channels, *self.counts), max(1, BUDGET // len(self.numbers))
        # Only a box far larger than the map has cells that are all padding.
        uneven = self.grid.axes[0].fixed_count is None and math.prod(shape) > budget
        for piece in split(shape, budget):
            block = Block(piece[:dims], piece[dims + 1 :])
            present = (block.of_axis(axis, each) for axis, each in enumerate(self.grid.present))
            if not uneven or all(each.any() for each in present):
                yield block, piece[dims]


def _groups(grid: Grid) -> Iterator[tuple[Tensor, list[int]]]:
    """Boxes whose sample counts are within a factor of two, so one large box pads no others."""
    counts = torch.cat([axis.count.amax(1) for axis in grid.axes], 1).long().cpu()
    keys = counts.float().log2().ceil().clamp(min=-1).long()
    for key in keys.unique(dim=0):
        members = (keys == key).all(1).nonzero()[:, 0]
        if key.min() >= 0:
            yield members, counts[members].amax(0).tolist()


def chunks(
    maps: Sequence[Tensor], boxes: Boxes, channels: int, options: Options
) -> Iterator[Chunk]:
    live, _ = classify(boxes)
    for level, feature_map in enumerate(maps):
        on_level = (live if boxes.levels is None else live & (boxes.levels == level)).nonzero()[
            :, 0
        ]
        if len(on_level) == 0:
            continue
        for batch in on_level.split(max(1, BUDGET // sum(options.size))):
            survey = make_grid(boxes.coordinates[batch], feature_map, level, options)
            for members, counts in _groups(survey):
                per_box = math.prod((*options.size, *counts, max(channels, 1)))
                for numbers in batch[members].split(max(1, BUDGET // per_box)):
                    grid = make_grid(boxes.coordinates[numbers], feature_map, level, options)
                    grid.lay_out(counts)
                    yield Chunk(level, numbers, boxes.indices[numbers].long(), grid, counts)
