"""Calls the native ops, whose schemas are in csrc/torch/schemas.h."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.call import Call
from ..._core.tensors import zeroed_sums
from .status import DONE, UNSUITED, exception_for, read_text


class _NativeBackend:
    _last_error: str  # the op that has its library's messages

    def __init__(self, namespace: str = "_roi_ops_native") -> None:
        self._ops = getattr(torch.ops, namespace)
        op = self._ops.forward.default
        self._forward = getattr(op, "_op", op)  # one Python call fewer
        # The library says which of the options it takes, and in what order.
        names = read_text(torch.ops._roi_ops_native.option_names).split()
        self._values_of = operator.attrgetter(*names)

    def _run(self, op: Any, call: Call, maps: Sequence[Tensor], crops: Tensor, *own: Any) -> None:
        status = op(maps, crops, *call.boxes, *self._values_of(call.options), *own)
        if status != DONE:
            raise self._exception(
                status, call, batch_size=maps[0].shape[0] if maps else 0, level_count=len(maps)
            )

    def _exception(
        self, status: int, call: Call, *, batch_size: int, level_count: int
    ) -> Exception:
        if status >= 0:
            return call.boxes.fault(status, batch_size=batch_size, level_count=level_count)
        return exception_for(status, getattr(self._ops, self._last_error))

    def forward(self, call: Call, crops: Tensor, winners: Tensor | None) -> None:
        self._run(self._forward, call, call.operands, crops, winners, call.this_pass.linear)

    def box_gradient(self, call: Call, maps: Sequence[Tensor], crops: Tensor, into: Tensor) -> None:
        self._run(self._ops.box_gradient.default, call, maps, crops, into)


class CpuBackend(_NativeBackend):
    _last_error = "last_error"

    def spread(
        self, call: Call, crops: Tensor, winners: Tensor | None, into: Sequence[Tensor]
    ) -> None:
        self._run(self._ops.spread.default, call, into, crops, winners)

    def crop_photos(
        self,
        call: Call,
        crops: Tensor,
        *,
        are_reversed: Sequence[bool],
        clip: bool,
        fill: Sequence[int],
        factors: Sequence[float],
        offsets: Sequence[float],
    ) -> bool:
        """From the batches of bytes in `call.operands`, in fixed point. False if unsuited."""
        images, options = call.operands, self._values_of(call.options)
        status = self._ops.crop_photos.default(
            images, crops, *call.boxes, *options, are_reversed, clip, fill, factors, offsets
        )
        if status not in (DONE, UNSUITED):
            raise self._exception(status, call, batch_size=sum(map(len, images)), level_count=1)
        return status == DONE


class CudaBackend(_NativeBackend):
    _last_error = "last_cuda_error"

    def spread(
        self, call: Call, crops: Tensor, winners: Tensor | None, into: Sequence[Tensor]
    ) -> None:
        if torch.are_deterministic_algorithms_enabled():
            footprints = crops.new_empty((len(crops), 6), dtype=torch.int32)
            self._run(self._ops.spread_in_order.default, call, into, crops, winners, footprints)
            return
        with zeroed_sums(into) as sums:
            self._run(self._ops.spread_atomically.default, call, sums, crops, winners)
