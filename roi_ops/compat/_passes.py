"""An op's passes one at a time, for packages that bring their own autograd Functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .._arguments.call import checked
from .._core.call import Boxes, Call
from .._core.options import Options, sum_dtype
from .._core.tensors import numbers_in_a_winner
from .._dispatch import ops
from .._dispatch.ops import crops_of, map_gradient


@dataclass(frozen=True)
class Passes:
    """`rois` lead with the image's index. `convert` takes the rest to the convention's own."""

    rois: Tensor
    options: Options
    convert: Callable[[Tensor], Tensor] = torch.detach

    def _call(self, input: Tensor) -> Call:
        given = checked("input", input, self.rois, self.options)
        coordinates, indices, _ = given.boxes.apart()
        return Call(given.operands, Boxes(self.convert(coordinates), indices), self.options)

    def forward(self, input: Tensor) -> Tensor:
        return crops_of(self._call(input))

    def backward(self, grads: Tensor, like: Tensor, winners: Sequence[Tensor] = ()) -> Tensor:
        """`like` has the map's shape and dtype. `winners` are those of `maxima`."""
        stacked = torch.stack([*winners], 2).to(sum_dtype(like.dtype)) if winners else None
        return map_gradient(self._call(like), grads, stacked)

    def box_gradient(self, grads: Tensor, input: Tensor) -> Tensor:
        forward = self._call(input)
        operands = [ops.checked_gradient(grads, ops.crops_shape(forward)), *forward.operands]
        return ops.box_gradient(Call(operands, forward.boxes, self.options))[0]

    def maxima(self, input: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """With the y and x of each winner, or only its pixel's number; -1 where there is none."""
        crops, winners = ops.forward(ops.forward.for_backward(self._call(input)))
        return crops, winners.unbind(2)

    def pool(self, input: Tensor) -> tuple[Tensor, Tensor]:
        """With the int32 number of each winning pixel."""
        crops, winners = self.maxima(input)
        if len(winners) == 1:
            return crops, winners[0].int()
        y, x = (each.int() for each in winners)
        return crops, torch.where((y < 0) | (x < 0), -1, y * input.shape[3] + x)

    def unpool(self, grads: Tensor, like: Tensor, pixels: Tensor) -> Tensor:
        if numbers_in_a_winner(like, self.options) == 1:
            return self.backward(grads, like, [pixels])
        return self.backward(grads, like, [pixels // like.shape[3], pixels % like.shape[3]])
