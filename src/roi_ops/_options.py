"""What an op is asked to compute. Exported programs store these numbers and fields: only append."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Convention:
    """Where a box's samples fall. Mirrors csrc/geometry/convention.h."""

    CROP = 0
    CROP_NEAREST = 1
    LEGACY_CROP = 2
    LEGACY_ALIGN_CENTRES = 3
    LEGACY_ALIGN_CORNERS = 4
    ALIGNED = 5
    UNALIGNED = 6
    POOL = 7
    POSITION_SENSITIVE_POOL = 8
    FASTER_RCNN = 9
    PASTE = 10
    PRECISE = 11
    ROTATED = 12


class Mode:
    """How a cell's samples become its value. Mirrors csrc/problem.h."""

    SUM = 0
    MAX = 1
    POSITION_SENSITIVE = 2


class Boxes(NamedTuple):
    coordinates: Tensor
    indices: Tensor
    levels: Tensor | None = None


class Options(NamedTuple):
    convention: int
    size: Sequence[int]
    scales: Sequence[float]  # for each level and axis
    sampling_ratio: int = 0
    mode: int = Mode.SUM
    fill: float = 0.0  # for a cell that weighs no pixel
    threshold: float | None = None  # makes the output bool
    channels_last: bool = False
    box_grad: bool = False
    linear: bool = False  # as a derivative: no fill, and zeros for a non-finite box
    map_shapes: Sequence[int] = ()  # of the gradients to produce, end to end
    maps_channels_last: Sequence[int] = ()  # not bool, lists of which torch.jit cannot trace

    def empty_values(self) -> tuple[float, float]:
        """What a cell that weighs no pixel holds, and what a non-finite box holds."""
        if self.linear or self.convention == Convention.PASTE:
            return 0.0, 0.0
        return self.fill, math.nan


SCHEMA = (
    "(Tensor[] operands, Tensor coordinates, Tensor indices, Tensor? levels, int convention, "
    "SymInt[] size, float[] scales, int sampling_ratio, int mode, float fill, float? threshold, "
    "bool channels_last, bool box_grad, bool linear, SymInt[] map_shapes, "
    "int[] maps_channels_last) -> Tensor[]"
)


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype of positions and sums, for a map of `dtype`."""
    return torch.float64 if dtype == torch.float64 else torch.float32
