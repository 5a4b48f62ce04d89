"""Which boxes count, and which level each reads. The twin of csrc/geometry/box.h."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.call import Boxes
from .._core.options import Options


class Placed(NamedTuple):
    coordinates: Tensor
    indices: Tensor
    levels: Tensor | None
    live: Tensor
    non_finite: Tensor  # a box that is neither has index -1


def octave_of(scale: float) -> int:
    """The k for which 2^-k is nearest."""
    return round(-math.log2(scale))


def nearest_levels(octaves: Tensor, scales: Sequence[float]) -> Tensor:
    """The level whose octave is nearest to each. Ties go to the finer, and NaN to the finest."""
    present = [octave_of(each) for each in scales]
    ordered, wanted = sorted(set(present)), octaves.floor()
    levels = torch.full_like(wanted, present.index(ordered[0]))
    for finer, coarser in zip(ordered, ordered[1:]):  # noqa: RUF007 (pairwise does not compile)
        levels = torch.where(wanted > (finer + coarser) / 2, present.index(coarser), levels)
    return levels


def place(boxes: Boxes, options: Options) -> Placed:
    coordinates, indices, levels = boxes.apart()
    if options.canonical_scale > 0:
        x1, y1, x2, y2 = coordinates.detach().unbind(1)
        octaves = torch.log2(torch.sqrt((x2 - x1) * (y2 - y1)) / options.canonical_scale)
        levels = nearest_levels(options.canonical_octave + octaves + 1e-6, options.scales[::2])
    used, finite = indices != -1, (coordinates.abs() < torch.inf).all(1)
    return Placed(coordinates, indices, levels, used & finite, used & ~finite)
