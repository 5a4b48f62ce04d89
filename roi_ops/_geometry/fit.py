"""Which cells of its crop a box is resampled to. The twin of csrc/geometry/fit.h."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._core.conventions import Fit
from .filters import clamped


class UsedCells(NamedTuple):
    """Along one axis. Whole numbers, in the dtype of the boxes."""

    first: Tensor
    number: Tensor

    def holds(self, cell: Tensor) -> Tensor:
        return (cell >= self.first) & (cell < self.first + self.number)


def _sides(values: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Height and width. A quad's are the longer of each two opposite edges."""
    if len(values) == 4:
        x1, y1, x2, y2 = values
        return y2 - y1, x2 - x1
    x, y = values[::2], values[1::2]

    def edge(start: int, end: int) -> Tensor:
        across, down = x[end] - x[start], y[end] - y[start]
        return (across * across + down * down).sqrt()

    return torch.maximum(edge(0, 3), edge(1, 2)), torch.maximum(edge(0, 1), edge(3, 2))


def used_cells(values: Sequence[Tensor], size: Sequence[int], fit: int) -> list[UsedCells]:
    """The rows and the columns, from the 4 coordinates of some boxes or the 8 of some quads."""
    sides = _sides([each.float() for each in values])
    # Tensors, because a Python number would be multiplied by the side's rounded reciprocal.
    cells = [sides[0].new_full((), n) for n in size]
    down, across = cells[0] / sides[0], cells[1] / sides[1]
    scale = torch.where(across < down, across, down)
    result = []
    for side, limit in zip(sides, cells):
        number = clamped((side * scale + 0.5).floor(), 1.0, limit)
        if fit == Fit.STRETCH:
            number = limit.expand_as(number)
        first = ((limit - number) * 0.5).floor() if fit == Fit.CENTRE else torch.zeros_like(number)
        result.append(UsedCells(first.to(values[0].dtype), number.to(values[0].dtype)))
    return result
