"""Which boxes count, where they lie, and on which level. The twin of csrc/geometry/box.h."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.call import Boxes
from .._core.conventions import MATRIX
from .._core.options import Options, sum_dtype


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


def is_regular(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Of floats or tensors. A smaller determinant is 0, but for the rounding of the matrix."""
    return abs(a * d - b * c) > (abs(a * d) + abs(b * c)) * 2.0**-23


def corners_of_matrices(matrices: Tensor, size: Sequence[int]) -> Tensor:
    """[K, 8]: where the crop's corners come from. A singular matrix gives NaN."""
    (height, width), (a, b, shift_x, c, d, shift_y) = size, matrices.split(1, 1)
    # In OpenCV's coordinates, a corner lies half a pixel before the first pixel or after the last.
    corner = torch.arange(4, device=matrices.device)
    x = ((corner == 1) | (corner == 2)).to(matrices.dtype) * width - 0.5 - shift_x
    y = (corner >= 2).to(matrices.dtype) * height - 0.5 - shift_y
    inverse = torch.where(is_regular(a, b, c, d), 1 / (a * d - b * c), torch.nan)
    points = [(d * x - b * y) * inverse + 0.5, (a * y - c * x) * inverse + 0.5]
    quads = torch.stack(points, 2).flatten(1)
    return torch.where((quads.abs() < 1e38).all(1, keepdim=True), quads, torch.nan)


def place(boxes: Boxes, options: Options, feature_map: Tensor) -> Placed:
    coordinates, indices, levels = boxes.apart()
    if options.canonical_scale > 0:
        x1, y1, x2, y2 = coordinates.detach().unbind(1)
        area = ((x2 - x1) * (y2 - y1)).clamp(min=1e-30)  # runtimes differ on NaN and infinity
        octaves = torch.log2(torch.sqrt(area) / options.canonical_scale)
        levels = nearest_levels(options.canonical_octave + octaves + 1e-6, options.scales[::2])
    used, finite = indices != -1, (coordinates.abs() < torch.inf).all(1)
    if options.box_form() == MATRIX:
        coordinates = corners_of_matrices(coordinates, options.size).to(
            sum_dtype(feature_map.dtype)
        )
    if options.clip:
        width, height = (coordinates.new_full((), feature_map.shape[dim]) for dim in (3, 2))
        coordinates = torch.minimum(coordinates.clamp(min=0), torch.stack([width, height] * 2))
    return Placed(coordinates, indices, levels, used & finite, used & ~finite)
