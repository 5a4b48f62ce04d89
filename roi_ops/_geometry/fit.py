"""Which cells of its crop a box is resampled to. The twin of csrc/geometry/fit.h."""

from collections.abc import Sequence
from typing import NamedTuple

from .._core.arrays import Array, library_of
from .._core.conventions import Fit
from .filters import clamped


class UsedCells(NamedTuple):
    """Along one axis. Whole numbers, as floats."""

    first: Array
    number: Array

    def holds(self, cell: Array) -> Array:
        return (cell >= self.first) & (cell < self.first + self.number)


def _sides(values: Sequence[Array]) -> tuple[Array, Array]:
    """Height and width. A quad's are the longer of each two opposite edges."""
    if len(values) == 4:
        x1, y1, x2, y2 = values
        return y2 - y1, x2 - x1
    x, y, library = values[::2], values[1::2], library_of(values[0])

    def edge(start: int, end: int) -> Array:
        across, down = x[end] - x[start], y[end] - y[start]
        return library.sqrt(across * across + down * down)

    return library.maximum(edge(0, 3), edge(1, 2)), library.maximum(edge(0, 1), edge(3, 2))


def used_cells(values: Sequence[Array], size: Sequence[int], fit: int) -> list[UsedCells]:
    """The rows and the columns, from the 4 coordinates of some boxes or the 8 of some quads.

    Those are float32 for every map, so that `fitted_boxes` can name the same cells.
    """
    sides, library = _sides(values), library_of(values[0])
    # Not numbers, which torch would multiply by the side's rounded reciprocal.
    zeros = library.zeros_like(sides[0])
    limits = [zeros + cells for cells in size]
    scale = library.minimum(limits[0] / sides[0], limits[1] / sides[1])
    result = []
    for side, limit in zip(sides, limits):
        number = (
            limit if fit == Fit.STRETCH else clamped(library.floor(side * scale + 0.5), 1.0, limit)
        )
        first = library.floor((limit - number) * 0.5) if fit == Fit.CENTRE else zeros
        result.append(UsedCells(first, number))
    return result
