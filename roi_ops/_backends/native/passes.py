"""Calls the native ops, whose schemas are in csrc/torch/schemas.h."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.call import Call
from ..._core.tensors import zeroed_sums
from .status import DONE, exception_for, read_text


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
        if status >= 0:
            raise call.boxes.fault(status, maps)
        if status != DONE:
            raise exception_for(status, getattr(self._ops, self._last_error))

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
