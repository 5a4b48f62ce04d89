"""What an op is asked to compute. Exported programs store these fields: append, with a default."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .conventions import FILLS, NAN_BOXES, TRAITS, Convention, Interpolation, Mode

# Mirrored in csrc/problem.h.
MAX_LEVELS = 16
MAX_OUTPUT_SIDE = 32768
MAX_SAMPLING_RATIO = 1024
MAX_MAP_SIDE = 2**24

# A schema holds a dtype as its place here: torch 2.10's AOTInductor mistakes one for another.
_STORED_DTYPES: tuple[torch.dtype | None, ...]
_STORED_DTYPES = (None, torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.bool)
_STORED_DTYPES += torch.uint8, torch.int8, torch.int16, torch.uint16, torch.int32, torch.int64
_NUMBER_OF = {dtype: number for number, dtype in enumerate(_STORED_DTYPES)}


class Boxes(NamedTuple):
    coordinates: Tensor
    indices: Tensor | None  # None where they lead each row, since taking them out costs two ops
    levels: Tensor | None = None

    def apart(self) -> tuple[Tensor, Tensor, Tensor | None]:
        if self.indices is None:
            return self.coordinates[..., 1:], self.coordinates.select(1, 0), self.levels
        return self.coordinates, self.indices, self.levels

    def fault(self, box: int, maps: Sequence[Tensor]) -> Exception:
        """What is wrong with the index or the level of that box."""
        (_, indices, levels), batch = self.apart(), maps[0].shape[0]
        name, value, limit = "index", indices[box].item(), f"the batch size is {batch}"
        if levels is not None and value % 1 == 0 and 0 <= value < batch:
            name, value, limit = "level", levels[box].item(), f"there are {len(maps)} levels"
        if value % 1 != 0 and not math.isinf(value):
            return ValueError(f"box {box} has {name} {value:.17g}, expected a whole number")
        return IndexError(f"box {box} has {name} {value:.17g}, but {limit}")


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
    canonical_scale: float = 0.0  # if positive, levels go by area, and a square of this side...
    canonical_octave: float = 0.0  # ...suits this octave
    name: str = "op"  # of the public function, for profiles
    winners: int = 0  # if positive, a maximum's winners are kept, each as this many numbers
    dtype: torch.dtype | None = None  # of the crops, if not the usual one for the map
    interpolation: int = Interpolation.LINEAR  # these three, where the convention leaves them open
    antialias: bool = False
    border: bool = False  # beyond the map lie copies of its edge, not zeros
    map_dtype: torch.dtype | None = None  # of the gradients to produce, if not that of the crops

    def but(self, **changes: Any) -> "Options":
        """`_replace`, in a form that every torch compiles."""
        fields: list[Any] = [changes.get(*each) for each in zip(_FIELDS, self)]
        return Options(*fields)

    def for_schema(self) -> "Options":
        return self.but(dtype=_NUMBER_OF[self.dtype], map_dtype=_NUMBER_OF[self.map_dtype])

    def has(self, trait: int) -> bool:
        return TRAITS[self.convention][1] & trait != 0

    def copies_pixels(self) -> bool:
        """Whether a cell is one pixel, or none."""
        nearest = self.interpolation == Interpolation.NEAREST and self.sampling_ratio <= 1
        return nearest or self.convention == Convention.CROP_NEAREST

    def empty_values(self) -> tuple[float, float]:
        """What a cell that weighs no pixel holds, and what a non-finite box holds."""
        flags = 0 if self.linear else TRAITS[self.convention][1]
        return self.fill if flags & FILLS else 0.0, math.nan if flags & NAN_BOXES else 0.0


_FIELDS = Options._fields
SCHEMA = (
    "(Tensor[] operands, Tensor coordinates, Tensor indices, Tensor? levels, int convention, "
    "SymInt[] size, float[] scales, int sampling_ratio, int mode, float fill, float? threshold, "
    "bool channels_last, bool box_grad, bool linear, SymInt[]? map_shapes, "
    "int[]? maps_channels_last, float canonical_scale=0.0, float canonical_octave=0.0, "
    'str name="op", int winners=0, int dtype=0, int interpolation=0, '
    "bool antialias=False, bool border=False, int map_dtype=0) -> Tensor[]"
)


def from_schema(arguments: Sequence[Any]) -> Options:
    options: Any = Options(*arguments)
    dtypes = {name: _STORED_DTYPES[getattr(options, name) or 0] for name in ("dtype", "map_dtype")}
    # AOTInductor passes an empty list as None.
    lists = {name: getattr(options, name) or () for name in ("map_shapes", "maps_channels_last")}
    return options._replace(**dtypes, **lists)


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The dtype of positions and sums, for a map of `dtype`."""
    return torch.float64 if dtype == torch.float64 else torch.float32
