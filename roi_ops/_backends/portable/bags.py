"""Sparse matrices, applied to dense tables by `embedding_bag`: a fused gather and weighted sum.

Row 0 of every table holds zeros. Taps without weight point there, since zero times NaN is NaN.
"""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

# The most elements in a table or a result. A few of this size are alive at once.
BUDGET = 2**23
# The most elements in the tables that one piece keeps for the next.
KEPT_BUDGET = 3 * 2**22
# A tap counts as this many elements of the budget. The backward pass sorts them, which takes more.
TAP_SIZE, SORTED_TAP_SIZE = 3, 8
# Sums in a bag run in sequence, so a longer one would lose digits, and keep one GPU thread busy.
LONGEST_BAG = 128
# Channels in a table. Transposing wider ones, or a larger power of two, overruns the CPU's cache.
WIDEST_SLAB = 144


def slab_width(size: int, channels: int) -> int:
    """How many channels to take at once, if one takes `size` elements."""
    fitting = min(BUDGET // size or 1, WIDEST_SLAB)
    if fitting >= channels:
        return channels
    return fitting if fitting < 16 else fitting // 16 * 16  # whole vectors, where there is room


def new_table(values: Tensor, row_dims: int, dtype: torch.dtype) -> Tensor:
    """A copy of `values`, whose first `row_dims` dimensions count the rows after the zeros."""
    shape = 1 + math.prod(values.shape[:row_dims]), math.prod(values.shape[row_dims:])
    table = values.new_empty(shape, dtype=dtype)
    table[0].zero_()
    table[1:].view(values.shape).copy_(values)
    return table


def add_at_offsets(dense: Tensor, offsets: Tensor, values: Tensor) -> None:
    """Adds to the elements that lie at `offsets` in the memory of `dense`, which is no view.

    On MPS before macOS 15, adding into a part of a tensor would write to a copy.
    """
    memory = dense.as_strided([dense.numel()], [1])
    memory.scatter_add_(0, offsets.flatten(), values.flatten())


def has_embedding_bag(device: torch.device) -> bool:
    return device.type != "mps" or torch.__version__ >= "2.10"


class Bags(NamedTuple):
    """Each bag sums `weights * table[rows]`, from its offset up to the next."""

    rows: Tensor
    weights: Tensor
    offsets: Tensor

    def sum(self, table: Tensor) -> Tensor:
        rows, weights, offsets = self
        if has_embedding_bag(table.device):
            return functional.embedding_bag(
                rows, table, offsets, mode="sum", per_sample_weights=weights
            )
        bag = torch.searchsorted(offsets, count_up(len(rows), rows), right=True) - 1
        sums, step = table.new_zeros(len(offsets), table.shape[1]), BUDGET // table.shape[1] or 1
        for which, row, weight in zip(bag.split(step), rows.split(step), weights.split(step)):
            sums.index_add_(0, which, table.index_select(0, row).mul_(weight[:, None]))
        return sums


def count_up(count: int, like: Tensor, start: int = 0, step: int = 1) -> Tensor:
    """In int32, which the budget allows and `embedding_bag` reads faster."""
    return torch.arange(start, start + count * step, step, dtype=torch.int32, device=like.device)


def transpose(sources: Tensor, weights: Tensor, width: int | None = None) -> tuple[Bags, Tensor]:
    """The transpose of a `Matrix`, and the source of each bag.

    Taps are sorted by source, so there are no atomics, and sums repeat their bits. Each source has
    a bag. Without `width`, each tap has, and the last of a source's holds them all.
    """
    weights = weights.flatten(0, -2)
    weightless, numbers = weights == 0, count_up(len(weights), weights, start=1)[:, None]
    # Weightless taps tend to share a source. Dealt out, they make no long bag.
    dealt = numbers % width if width else -numbers
    sources = torch.where(weightless, dealt, sources.reshape(weights.shape))
    sources, order = sources.flatten().sort(stable=True)
    rows = torch.where(weightless, 0, numbers).flatten().index_select(0, order)
    wanted = count_up(width, weights) if width else sources
    offsets = torch.searchsorted(sources, wanted, out_int32=True)
    return Bags(rows, weights.flatten().index_select(0, order), offsets), wanted.clamp(min=0)


class Matrix:
    """`sources` and `weights` are [*rows, taps]. Source 0 meets a table's row after the zeros."""

    def __init__(self, sources: Tensor, weights: Tensor, width: int) -> None:
        self.sources, self.weights, self.width = sources.reshape(weights.shape), weights, width
        self.height = math.prod(weights.shape[:-1])
        self.bags_in_a_row = math.ceil(weights.shape[-1] / LONGEST_BAG)
        self.bag_count = self.height * self.bags_in_a_row

    @functools.cached_property
    def _bags(self) -> Bags:
        offsets = count_up(self.height, self.weights, step=self.weights.shape[-1])
        if self.bags_in_a_row > 1:
            offsets = offsets[:, None] + count_up(self.bags_in_a_row, offsets, step=LONGEST_BAG)
        rows = (self.sources + 1).masked_fill_(self.weights == 0, 0)
        return Bags(rows.flatten(), self.weights.flatten(), offsets.flatten())

    @functools.cached_property
    def transposed(self) -> Bags:
        return transpose(self.sources, self.weights, self.width)[0]

    def times(self, table: Tensor) -> Tensor:
        sums = self._bags.sum(table)
        return sums.unflatten(0, (self.height, -1)).sum(1) if self.bags_in_a_row > 1 else sums
