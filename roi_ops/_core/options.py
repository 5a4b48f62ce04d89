"""What the user asks of an op."""

import math
from typing import Any, NamedTuple

import torch

from .conventions import FILLS, NAN_BOXES, ONE_PIXEL, TRAITS, Fit, Interpolation, Mode

# Mirrored in csrc/problem.h.
MAX_LEVELS = 16
MAX_OUTPUT_SIDE = 32768
MAX_SAMPLING_RATIO = 1024
MAX_SAMPLES_OF_A_MAXIMUM = 2**20  # that a sampling ratio may give a bin
MAX_MAP_SIDE = 2**24

_FLOATS = torch.float32, torch.float16, torch.bfloat16, torch.float64
# The back ends read and write these in place.
KERNEL_DTYPES = *_FLOATS, torch.uint8, torch.bool, torch.int16, torch.uint16
# These they can only copy, in pieces of a dtype above.
COPIED_DTYPES = torch.int8, torch.int32, torch.uint32, torch.int64


class Options(NamedTuple):
    """A call's options, once they are checked. Caches take it as a key.

    It is always made and read by name, so the order of the fields is free.
    """

    name: str  # of the public function, for profiles
    convention: int
    size: tuple[int, ...]
    scales: tuple[float, ...]  # for each level and axis; the images of a list share theirs
    sampling_ratio: int = 0  # 0 means one sample for each pixel
    mode: int = Mode.SUM
    box_grad: bool = False

    # For the conventions that leave these open.
    interpolation: int = Interpolation.LINEAR
    antialias: bool = False
    border: bool = False  # beyond the map lie copies of its edge, not zeros
    fit: int = Fit.STRETCH

    # For photos.
    clip: bool = False  # each box to its image
    is_image_list: bool = False  # each map is one image of the batch
    reversed_images: tuple[int, ...] = ()  # the maps whose last channel is the crops' first
    # A cell holds (sum + fill * missing) * factor + offset, where `missing` is the share of its
    # weight that falls on no pixel. Each is empty, or has one number, or one for each channel.
    fills: tuple[float, ...] = ()
    factors: tuple[float, ...] = ()
    offsets: tuple[float, ...] = ()
    # For an export to ONNX: these floats were integers, so no NaN needs to be kept in its place.
    is_finite: bool = False

    # If the scale is positive, a box's area chooses its level: a square with that side gets the
    # level of that octave.
    canonical_scale: float = 0.0
    canonical_octave: float = 0.0

    # The result.
    extrapolation_value: float = 0.0  # for a cell that weighs no pixel, if the convention FILLS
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
        if self.ends_at_the_box():
            return math.nan  # which reaches no threshold
        return self.extrapolation_value if self.has(FILLS) and not linear else 0.0

    def ends_at_the_box(self) -> bool:
        """Whether a pasted mask must, since the zeros around it would reach its threshold."""
        return self.threshold is not None and self.threshold <= 0

    def copies_labels(self, source: torch.dtype) -> bool:
        """Whether the crops are to have every digit of a map of that dtype."""
        return source in COPIED_DTYPES and self.copies_pixels() and not self.factors

    def non_finite_box(self, linear: bool = False) -> float:
        """What the cells of a box hold if a coordinate is NaN or infinite."""
        return math.nan if self.has(NAN_BOXES) and not linear else 0.0


_FIELDS = Options._fields


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype of positions and sums, for a map of `dtype`."""
    return torch.float64 if dtype == torch.float64 else torch.float32
