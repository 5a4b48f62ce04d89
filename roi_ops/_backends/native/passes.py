"""Calls the native ops, whose schemas are in csrc/torch/schemas.h."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.options import Boxes, Options
from ..._core.tensors import zeroed_sums


def _run(
    op: Any, maps: Sequence[Tensor], crops: Tensor, boxes: Boxes, options: Options, **own: Any
) -> None:
    coordinates, indices, levels = boxes
    arguments: tuple[Any, ...] = options.convention, options.scales, options.sampling_ratio
    if options.mode or options.canonical_scale or indices is not None or levels is not None:
        arguments += (
            options.mode,
            indices,
            levels,
            options.canonical_scale,
            options.canonical_octave,
        )
    if options.interpolation or options.antialias or options.border:
        own |= {name: getattr(options, name) for name in ("interpolation", "antialias", "border")}
    faulty = op(maps, crops, coordinates, *arguments, **own)
    if faulty >= 0:
        raise boxes.fault(faulty, maps)


class _NativeBackend:
    def __init__(self, namespace: str = "_roi_ops_native") -> None:
        self._ops = getattr(torch.ops, namespace)
        op = self._ops.forward.default
        self._forward = getattr(op, "_op", op)  # one Python call fewer

    def forward(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        if winners is None and not (options.fill or options.linear) and options.threshold is None:
            return _run(self._forward, maps, crops, boxes, options)
        own = {"fill": options.fill, "linear": options.linear, "threshold": options.threshold}
        _run(self._forward, maps, crops, boxes, options, winners=winners, **own)

    def box_gradient(
        self, maps: Sequence[Tensor], crops: Tensor, result: Tensor, boxes: Boxes, options: Options
    ) -> None:
        _run(self._ops.box_gradient.default, maps, crops, boxes, options, result=result)


class CpuBackend(_NativeBackend):
    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        _run(self._ops.spread.default, maps, crops, boxes, options, winners=winners)


class CudaBackend(_NativeBackend):
    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        if torch.are_deterministic_algorithms_enabled():
            own = {
                "winners": winners,
                "footprints": crops.new_empty((len(crops), 6), dtype=torch.int32),
            }
            return _run(self._ops.spread_in_order.default, maps, crops, boxes, options, **own)
        with zeroed_sums(maps) as sums:
            _run(self._ops.spread_atomically.default, sums, crops, boxes, options, winners=winners)
