"""Which pixels of its image a pasted crop covers, worked out on the host in Python's floats.

It is the twin of csrc/geometry/paste.h. A tile is the result of one call of the forward op, whose
coordinates are here made relative to the tile.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from .._core.conventions import Fit
from .._core.options import MAX_OUTPUT_SIDE
from .boxes import is_regular
from .fit import used_cells

_LONGEST_BOX = 1e30  # which float32 holds with room to spare


class Tile(NamedTuple):
    window: tuple[slice, ...]  # of the image's sides
    coordinates: list[float]


def clipped(box: Sequence[float], sides: Sequence[int]) -> list[float]:
    height, width = sides
    return [min(max(each, 0.0), limit) for each, limit in zip(box, (width, height) * 2)]


def pictures_of(
    boxes: Sequence[Sequence[float]], crop_sides: Sequence[int], fit: int
) -> list[tuple[slice, ...]]:
    """Each box's crop without its padding."""
    if fit == Fit.STRETCH or not boxes:
        return [tuple([slice(0, side) for side in crop_sides])] * len(boxes)
    table = torch.tensor(boxes, dtype=torch.float64, device="cpu")
    rows, columns = (
        [slice(*ends) for ends in torch.stack([first, first + number], 1).long().tolist()]
        for first, number in used_cells(table.unbind(1), crop_sides, fit)
    )
    return list(zip(rows, columns))


def _pieces(pixels: range, most: int) -> list[slice]:
    """Even ones."""
    count = -(-len(pixels) // max(1, min(most, MAX_OUTPUT_SIDE)))
    ends = [pixels.start + len(pixels) * i // count for i in range(count + 1)] if count else []
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def _windows(spans: Sequence[range], budget: int) -> Iterable[tuple[slice, ...]]:
    """Each has at most `budget` pixels."""
    along_each_axis = []
    for pixels in reversed(spans):
        along_each_axis.append(_pieces(pixels, budget))
        budget //= max(len(pixels), 1)
    return itertools.product(*reversed(along_each_axis))


def _whole_numbers(low: float, high: float, length: int) -> range:
    """Those in [low, high) and on the image."""
    return range(math.ceil(min(max(low, 0), length)), math.ceil(min(max(high, 0), length)))


def tiles_of_box(box: Sequence[float], sides: Sequence[int], budget: int) -> Iterator[Tile]:
    """A box covers the pixels whose centres lie in it."""
    dims = len(sides)
    ends = list(zip(box[:dims], box[dims:]))[::-1]  # in the order of `sides`
    spans = [_whole_numbers(a - 0.5, b - 0.5, length) for (a, b), length in zip(ends, sides)]
    for window in _windows(spans, budget):
        lows, highs = [], []
        for (a, b), pixels in zip(ends, window):
            # To so long a box the whole image is one point, and shrinking it keeps that point.
            shrink = min(_LONGEST_BOX / max(-a, b), 1.0)
            lows.append((a - pixels.start) * shrink)
            highs.append((b - pixels.start) * shrink)
        yield Tile(window, lows[::-1] + highs[::-1])


def _columns_near_the_crop(
    matrix: Sequence[float], rows: slice, limits: Sequence[tuple[float, float]], columns: range
) -> range:
    """Those that any of these rows needs, so that a thin, slanted crop costs only its own area."""
    left, right = float(columns.start), float(columns.stop)
    for (per_x, per_y, shift), ends in zip((matrix[:3], matrix[3:]), limits):
        if per_x:
            xs = [
                (end - shift - per_y * y) / per_x for end in ends for y in (rows.start, rows.stop)
            ]
            left, right = max(left, min(xs) - 1), min(right, max(xs) + 1)
    return _whole_numbers(left, right, columns.stop)


def tiles_of_matrix(
    matrix: Sequence[float],
    sides: Sequence[int],
    budget: int,
    *,
    crop_sides: Sequence[int],
    reach: int,
) -> Iterator[Tile]:
    """The matrix takes the image to the crop, whose pixels are seen from `reach` away."""
    a, b, shift_x, c, d, shift_y = matrix
    if not is_regular(a, b, c, d):
        return
    determinant = a * d - b * c
    inverse = [[d / determinant, -b / determinant], [-c / determinant, a / determinant]]
    limits = [(-reach, side - 1.0 + reach) for side in reversed(crop_sides)]
    spans = []
    for (per_u, per_v), length in zip(inverse, reversed(sides)):
        corners = [
            per_u * (u - shift_x) + per_v * (v - shift_y) for u in limits[0] for v in limits[1]
        ]
        if not all(map(math.isfinite, corners)):
            return
        spans.append(_whole_numbers(min(corners) - 1, max(corners) + 1, length))
    all_columns, all_rows = spans
    for rows in _pieces(all_rows, budget // max(len(all_columns), 1)):
        for columns in _pieces(_columns_near_the_crop(matrix, rows, limits, all_columns), budget):
            # The op takes the other direction: from the crop, which it reads, to the tile.
            u = a * columns.start + b * rows.start + shift_x
            v = c * columns.start + d * rows.start + shift_y
            to_x, to_y = ([per_u, per_v, -per_u * u - per_v * v] for per_u, per_v in inverse)
            yield Tile((rows, columns), to_x + to_y)
