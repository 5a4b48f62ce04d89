"""Calls the native ops, whose schemas are in csrc/torch/schemas.h."""

import array
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.call import Call
from ..._core.options import Options
from ..._core.tensors import zeroed_sums
from .status import DONE, exception_for, read_text


@functools.cache
def _option_names() -> list[str]:
    """The library says which of the options it takes, and in what order."""
    return read_text(torch.ops._roi_ops_native.option_names).split()


def pack(values: dict[str, Any]) -> Tensor:
    """As csrc/torch/options.h reads them. Each is a number, a tuple of numbers or None."""
    numbers = array.array("d")
    for name in _option_names():
        value = values[name]
        own = value if isinstance(value, tuple) else () if value is None else (value,)
        numbers.extend([len(own), *own])
    return torch.frombuffer(numbers, dtype=torch.float64)


@functools.lru_cache(maxsize=256)
def _packed(options: Options, linear: bool) -> Tensor:
    cells = {
        "empty_cell": options.empty_cell(linear),
        "non_finite_box": options.non_finite_box(linear),
    }
    return pack(options._asdict() | cells)


class NativeBackend(ABC):
    _last_error: str  # the op that has its library's messages

    def __init__(self, namespace: str = "_roi_ops_native") -> None:
        self._ops = getattr(torch.ops, namespace)
        op = self._ops.forward.default
        self._forward = getattr(op, "_op", op)  # one Python call fewer

    @abstractmethod
    def _run(self, op: Any, call: Call, maps: Sequence[Tensor], crops: Tensor, *own: Any) -> None:
        """Calls a pass with the common arguments and its own, and raises what its status says."""

    @abstractmethod
    def paste(self, call: Call, crops: Tensor, alpha: Tensor | None) -> None:
        """Into the images in `call.operands`."""

    def _exception(self, status: int) -> Exception:
        return exception_for(status, getattr(self._ops, self._last_error))

    def forward(self, call: Call, crops: Tensor, winners: Tensor | None) -> None:
        self._run(self._forward, call, call.operands, crops, winners)

    def box_gradient(self, call: Call, maps: Sequence[Tensor], crops: Tensor, into: Tensor) -> None:
        self._run(self._ops.box_gradient.default, call, maps, crops, into)


class CpuBackend(NativeBackend):
    _last_error = "last_error"

    def _run(self, op: Any, call: Call, maps: Sequence[Tensor], crops: Tensor, *own: Any) -> None:
        status = op(maps, crops, *call.boxes, _packed(call.options, call.this_pass.linear), *own)
        if status >= 0:
            batch_size = len(maps if call.options.is_image_list else maps[0])
            raise call.boxes.fault(status, batch_size=batch_size, level_count=len(maps))
        if status != DONE:
            raise self._exception(status)

    def spread(
        self, call: Call, crops: Tensor, winners: Tensor | None, into: Sequence[Tensor]
    ) -> None:
        self._run(self._ops.spread.default, call, into, crops, winners)

    def paste(self, call: Call, crops: Tensor, alpha: Tensor | None) -> None:
        self._run(self._ops.paste.default, call, call.operands, crops, alpha)

    def _of_boxes(self, op: Any, boxes: Tensor, result: Tensor, *options: Any) -> Tensor:
        if (status := op.default(boxes, result, *options)) != DONE:
            raise self._exception(status)
        return result

    def fitted_boxes(self, boxes: Tensor, size: Sequence[int], fit: int) -> Tensor:
        places = boxes.new_empty(boxes.shape[0], 4, dtype=torch.int64)
        return self._of_boxes(self._ops.fitted_boxes, boxes, places, *size, fit)

    def affine_from_boxes(self, boxes: Tensor, size: Sequence[int], margin: float) -> Tensor:
        matrices = boxes.new_empty(boxes.shape[0], 2, 3)
        return self._of_boxes(self._ops.affine_from_boxes, boxes, matrices, *size, margin)


class CudaBackend(NativeBackend):
    _last_error = "last_cuda_error"

    def __init__(self, namespace: str = "_roi_ops_native", usual_workspace: int = 2**20) -> None:
        """Most calls fit the usual workspace, and so need not ask for its size first."""
        super().__init__(namespace)
        self._usual_workspace = usual_workspace

    def _run(self, op: Any, call: Call, maps: Sequence[Tensor], crops: Tensor, *own: Any) -> None:
        arguments = maps, crops, *call.boxes, _packed(call.options, call.this_pass.linear), *own
        status = op(*arguments, crops.new_empty(self._usual_workspace, dtype=torch.uint8))
        if status > 0:  # the bytes that it needs
            status = op(*arguments, crops.new_empty(status, dtype=torch.uint8))
        if status != DONE:
            raise self._exception(status)

    def spread(
        self, call: Call, crops: Tensor, winners: Tensor | None, into: Sequence[Tensor]
    ) -> None:
        if torch.are_deterministic_algorithms_enabled():
            self._run(self._ops.spread_in_order.default, call, into, crops, winners)
            return
        with zeroed_sums(into) as sums:
            self._run(self._ops.spread_atomically.default, call, sums, crops, winners)

    def paste(self, call: Call, crops: Tensor, alpha: Tensor | None) -> None:
        options = _packed(call.options, linear=False)
        if (status := self._ops.paste(call.operands, crops, *call.boxes, options, alpha)) != DONE:
            raise self._exception(status)
