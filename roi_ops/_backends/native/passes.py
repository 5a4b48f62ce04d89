"""Calls the native ops, whose schemas are in csrc/torch/schemas.h."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.options import Boxes, Options
from ..._core.tensors import zeroed_sums
from .status import DONE, exception_for, read_text


class _NativeBackend:
    _last_error: str  # the op that has its library's messages

    def __init__(self, namespace: str = "_roi_ops_native") -> None:
        self._ops = getattr(torch.ops, namespace)
        op = self._ops.forward.default
        self._forward = getattr(op, "_op", op)  # one Python call fewer
        names = read_text(torch.ops._roi_ops_native.option_names).split()
        self._values_of = operator.attrgetter(*names)

    def _run(
        self,
        op: Any,
        maps: Sequence[Tensor],
        crops: Tensor,
        boxes: Boxes,
        options: Options,
        *own: object,
    ) -> None:
        status = op(maps, crops, *boxes, *self._values_of(options), *own)
        if status >= 0:
            raise boxes.fault(status, maps)
        if status != DONE:
            raise exception_for(status, getattr(self._ops, self._last_error))

    def forward(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        self._run(self._forward, maps, crops, boxes, options, winners, options.linear)

    def box_gradient(
        self, maps: Sequence[Tensor], crops: Tensor, result: Tensor, boxes: Boxes, options: Options
    ) -> None:
        self._run(self._ops.box_gradient.default, maps, crops, boxes, options, result)


class CpuBackend(_NativeBackend):
    _last_error = "last_error"

    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        self._run(self._ops.spread.default, maps, crops, boxes, options, winners)


class CudaBackend(_NativeBackend):
    _last_error = "last_cuda_error"

    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        if torch.are_deterministic_algorithms_enabled():
            footprints = crops.new_empty((len(crops), 6), dtype=torch.int32)
            op = self._ops.spread_in_order.default
            self._run(op, maps, crops, boxes, options, winners, footprints)
            return
        with zeroed_sums(maps) as sums:
            self._run(self._ops.spread_atomically.default, sums, crops, boxes, options, winners)
