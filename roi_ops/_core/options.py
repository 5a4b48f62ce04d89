"""What the user asks of an op."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .conventions import FILLS, NAN_BOXES, ONE_PIXEL, TRAITS, Fit, Interpolation, Mode

# Mirrored in csrc/problem.h.
MAX_LEVELS = 16
MAX_OUTPUT_SIDE = 32768
MAX_SAMPLING_RATIO = 1024
MAX_MAP_SIDE = 2**24


class Options(NamedTuple):
    """Always made and read by name, so the order of the fields is free."""

    name: str  # of the public function, for profiles
    convention: int
    size: Sequence[int]
    scales: Sequence[float]  # for each level and axis
    sampling_ratio: int = 0  # 0 means one sample for each pixel
    mode: int = Mode.SUM
    box_grad: bool = False

    # For the conventions that leave these open.
    interpolation: int = Interpolation.LINEAR
    antialias: bool = False
    border: bool = False  # beyond the map lie copies of its edge, not zeros
    fit: int = Fit.STRETCH

    # If the scale is positive, a box's area chooses its level: a square with that side gets the
    # level of that octave.
    canonical_scale: float = 0.0
    canonical_octave: float = 0.0

    # The result.
    fill: float = 0.0  # for a cell that weighs no pixel
    threshold: float | None = None  # makes it bool
    dtype: torch.dtype | None = None  # if not the usual one for the map
    channels_last: bool = False

    def but(self, **changes: Any) -> "Options":
        """A copy with some fields changed. torch 2.4 cannot compile `_replace`."""
        return Options(**{**dict(zip(_FIELDS, self)), **changes})

    def box_form(self) -> int:
        """No property, which torch 2.4 cannot compile on a NamedTuple."""
        return TRAITS[self.convention][0]

    def has(self, trait: int) -> bool:
        return TRAITS[self.convention][1] & trait != 0

    def copies_pixels(self) -> bool:
        """Whether a cell is one pixel, or none."""
        one_nearest = self.interpolation == Interpolation.NEAREST and self.sampling_ratio <= 1
        return one_nearest or self.has(ONE_PIXEL)

    def empty_cell(self, linear: bool = False) -> float:
        """What a cell holds if it weighs no pixel. For `linear`, see Pass."""
        return self.fill if self.has(FILLS) and not linear else 0.0

    def non_finite_box(self, linear: bool = False) -> float:
        """What the cells of a box hold if a coordinate is NaN or infinite."""
        return math.nan if self.has(NAN_BOXES) and not linear else 0.0


_FIELDS = Options._fields


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype of positions and sums, for a map of `dtype`."""
    return torch.float64 if dtype == torch.float64 else torch.float32
