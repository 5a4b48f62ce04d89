"""Calls the native ops, whose schemas are in csrc/torch/schemas.h."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core.options import Boxes, Options
from ..._core.tensors import empty_crops, empty_winners, zeroed_sums


class _NativeBackend:
    def __init__(self, namespace: str = "_roi_ops_native") -> None:
        self._ops = getattr(torch.ops, namespace)
        self._forward = self._ops.forward.default

    @staticmethod
    def _run(op: Any, own: tuple[Any, ...], boxes: Boxes, options: Options) -> None:
        """`own` are the op's first arguments, the first of them the maps."""
        faulty = op(
            *own,
            *boxes,
            options.convention,
            options.mode,
            options.scales,
            options.sampling_ratio,
            options.canonical_scale,
            options.canonical_octave,
        )
        if faulty >= 0:
            raise boxes.fault(faulty, own[0])

    def forward(
        self, maps: Sequence[Tensor], crops: Tensor, boxes: Boxes, options: Options
    ) -> None:
        own = maps, crops, *options.empty_values(), options.threshold
        self._run(self._forward, own, boxes, options)

    def locate(self, feature_map: Tensor, winners: Tensor, boxes: Boxes, options: Options) -> None:
        crops = empty_crops(feature_map, len(winners), options)
        self._run(self._ops.locate.default, ([feature_map], crops, winners), boxes, options)

    def box_gradient(
        self, maps: Sequence[Tensor], crops: Tensor, result: Tensor, boxes: Boxes, options: Options
    ) -> None:
        self._run(self._ops.box_gradient.default, (maps, crops, result), boxes, options)


class CpuBackend(_NativeBackend):
    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        forward_map: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        self._run(self._ops.spread.default, (maps, crops, forward_map), boxes, options)


class CudaBackend(_NativeBackend):
    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        forward_map: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        winners = None
        if forward_map is not None:
            winners = empty_winners(forward_map, len(crops), options)
            self.locate(forward_map, winners, boxes, options)
        if torch.are_deterministic_algorithms_enabled():
            own = maps, crops, winners, crops.new_empty((len(crops), 6), dtype=torch.int32)
            return self._run(self._ops.spread_in_order.default, own, boxes, options)
        with zeroed_sums(maps) as sums:
            self._run(self._ops.spread_atomically.default, (sums, crops, winners), boxes, options)
