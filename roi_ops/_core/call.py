"""Everything that one of the internal ops is given."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .options import Options


class Boxes(NamedTuple):
    coordinates: Tensor
    indices: Tensor | None  # None where they lead each row, since taking them out costs two ops
    levels: Tensor | None = None

    def apart(self) -> tuple[Tensor, Tensor, Tensor | None]:
        """The coordinates alone, the indices and the levels."""
        if self.indices is None:
            return self.coordinates[..., 1:], self.coordinates.select(1, 0), self.levels
        return self.coordinates, self.indices, self.levels

    def fault(self, box: int, *, batch_size: int, level_count: int = 1) -> Exception:
        """What is wrong with the index or the level of that box."""
        _, indices, levels = self.apart()
        name, value, limit = "index", indices[box].item(), f"the batch size is {batch_size}"
        if levels is not None and value % 1 == 0 and 0 <= value < batch_size:
            name, value, limit = "level", levels[box].item(), f"there are {level_count} levels"
        if value % 1 != 0 and not math.isinf(value):
            return ValueError(f"box {box} has {name} {value:.17g}, expected a whole number")
        return IndexError(f"box {box} has {name} {value:.17g}, but {limit}")


class Pass(NamedTuple):
    """What autograd adds to the user's options, for one pass."""

    # The forward pass serves as a derivative: it has no fill, and zeros for a non-finite box.
    linear: bool = False
    # If positive, a maximum's winners are kept, each as this many numbers.
    winners: int = 0

    # The gradients that a backward pass is to produce.
    map_shapes: Sequence[Sequence[int]] = ()
    maps_channels_last: Sequence[bool] = ()
    map_dtype: torch.dtype | None = None  # if not that of the crops


_PLAIN_FORWARD = Pass()


class Call:
    __slots__ = "boxes", "operands", "options", "this_pass"

    def __init__(
        self,
        operands: Sequence[Tensor],
        boxes: Boxes,
        options: Options,
        this_pass: Pass | None = None,
    ) -> None:
        self.operands = operands  # each op says which
        self.boxes, self.options = boxes, options
        # Not a default of the argument, which torch 2.4 could not compile.
        self.this_pass = _PLAIN_FORWARD if this_pass is None else this_pass
