"""Runs an op on each entry of a batch, for torch.vmap."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.call import Boxes, Call, Pass

Op = Callable[[Call], list[Tensor]]
Results = tuple[Tensor, ...]


class Batch(NamedTuple):
    """A call whose tensors have a batch along these dimensions, or None where they have none."""

    size: int
    call: Call
    box_dims: Sequence[int | None]
    operand_dims: Sequence[int | None]

    def unbatched(self, remove: Callable[[Tensor, int], Tensor]) -> Call:
        """The call in which `remove(tensor, dim)` has taken the batch out of each tensor."""

        def each_of(tensors: Sequence[Any], dims: Sequence[int | None]) -> list[Any]:
            return [each if dim is None else remove(each, dim) for each, dim in zip(tensors, dims)]

        operands = each_of(self.call.operands, self.operand_dims)
        boxes = Boxes(*each_of(self.call.boxes, self.box_dims))
        return Call(operands, boxes, self.call.options, self.call.this_pass)

    def entry(self, number: int) -> Call:
        return self.unbatched(lambda tensor, dim: tensor.select(dim, number))


def _of_empty_batch(op: Op, batch: Batch) -> Results:
    """One call on zeros gives the shapes, and keeps the results in the graph."""
    zeros = batch.unbatched(lambda tensor, dim: tensor.sum(dim).to(tensor.dtype))
    return tuple(each[None][:0] for each in op(zeros))


def _one_by_one(op: Op, batch: Batch) -> Results:
    results = [op(batch.entry(number)) for number in range(batch.size)]
    return tuple(torch.stack(each) for each in zip(*results))


def _as_more_channels(op: Op, batch: Batch) -> Results:
    call, size = batch.call, batch.size
    operands = []
    for each, dim in zip(call.operands, batch.operand_dims):
        if dim is None:
            each, dim = each.expand(size, *each.shape), 0
        operands.append(each.movedim(dim, 1).flatten(1, 2))
    this_pass = call.this_pass
    wider = Pass(
        linear=this_pass.linear,
        winners=this_pass.winners,
        map_shapes=[(n, channels * size, *sides) for n, channels, *sides in this_pass.map_shapes],
        maps_channels_last=this_pass.maps_channels_last,
        map_dtype=this_pass.map_dtype,
    )
    options = call.options
    if max(len(options.fills), len(options.factors)) > 1:
        options = options.but(
            fills=options.fills * size,
            factors=options.factors * size,
            offsets=options.offsets * size,
        )
    results = op(Call(operands, call.boxes, options, wider))
    return tuple(each.unflatten(1, (size, each.shape[1] // size)) for each in results)


def over_batch(op: Op, batch: Batch, keeps_channels_apart: bool) -> tuple[Results, int]:
    """The results, and the dimension along which they have the batch."""
    if batch.size == 0:
        return _of_empty_batch(op, batch), 0
    shares_boxes = all(dim is None for dim in batch.box_dims)
    if shares_boxes and keeps_channels_apart and not batch.call.options.reversed_images:
        return _as_more_channels(op, batch), 1
    return _one_by_one(op, batch), 0
