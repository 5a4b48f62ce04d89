"""Brings boxes and their indices, in whatever form they come, into the one that the ops take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Union

import numpy as np
import torch
from torch import Tensor

from .._core.conventions import CORNERS, coordinate_count
from .._core.errors import check_count, wrong, wrong_shape
from .._core.options import sum_dtype
from .._core.subclasses import as_plain
from . import bounding_boxes

if TYPE_CHECKING:
    Numbers = Tensor | np.ndarray[Any, Any] | Sequence[Any]
    PixelBoxes = Numbers
    Indices = Numbers | None
else:
    # These annotate `forward`. TorchScript reads them, and torch 2.4 cannot pickle an fx graph
    # whose arguments have a `|`.
    Numbers = Tensor
    PixelBoxes = Union[Tensor, list[Tensor]]  # noqa: UP007
    Indices = Union[Tensor, None]  # noqa: UP007

_PER_BOX_DTYPES = (torch.int64, torch.int32, torch.float32, torch.float64)


def argument_name(form: int) -> str:
    return "quads" if form == CORNERS else "boxes"


def holds_a_tensor(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any([holds_a_tensor(each) for each in value if type(each) not in (int, float)])
    return isinstance(value, Tensor)


def _stacked(name: str, values: Sequence[Any]) -> Tensor:
    """Through numpy, they would lose their gradients, and become constants of a trace."""
    parts = [as_tensor(name, each) for each in values]
    if any([each.shape != parts[0].shape for each in parts]):
        raise ValueError(f"{name} is not an array of numbers: its rows differ in shape")
    # Python's floats are float64, which MPS lacks, so the tensors among them choose the dtype.
    given = [part for part, each in zip(parts, values) if holds_a_tensor(each)]
    is_double = any([each.dtype == torch.float64 for each in given])
    return torch.stack(
        [each.to(given[0].device, torch.float64 if is_double else torch.float32) for each in parts]
    )


def as_tensor(name: str, values: Any) -> Tensor:
    """A BoundingBoxes stays one, for `coordinates` to read its format."""
    if isinstance(values, Tensor):
        return values if bounding_boxes.has_format(values) else as_plain(values)
    if holds_a_tensor(values):
        return _stacked(name, values)
    if not isinstance(values, (list, tuple, np.ndarray, np.number, int, float)):
        expected = "a tensor, a numpy array or a list"
        raise TypeError(f"{name} is a {type(values).__name__}, expected {expected}")
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(np.array(values))
    try:
        array = np.asarray(values)
        # A copy: torch takes no negative stride, foreign byte order or read-only memory.
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} is not an array of numbers: {error}") from error


def _table(name: str, values: Any, columns: int) -> Tensor:
    table = as_tensor(name, values)
    if table.dim() == 1 and table.shape[0] == 0:
        table = table.reshape(0, columns)
    if table.dim() != 2 or table.shape[1] != columns:
        raise wrong_shape(name, table, f"[K, {columns}]")
    if table.dtype.is_complex:
        raise ValueError(f"{name} has dtype {table.dtype}, expected a real one")
    return table


def _like(values: Tensor, dtype: torch.dtype, feature_map: Tensor) -> Tensor:
    if values.dtype == dtype and values.device == feature_map.device:
        return values
    return values.to(feature_map.device, dtype)


def coordinates(name: str, boxes: Any, form: int, feature_map: Tensor) -> Tensor:
    """From a table without indices."""
    dims, dtype = feature_map.dim() - 2, sum_dtype(feature_map.dtype)
    if bounding_boxes.has_format(boxes):
        boxes = bounding_boxes.in_form(name, boxes, form, dims, dtype)
    if form == CORNERS and (points := as_tensor(name, boxes)).shape[1:] == (4, 2):
        boxes = points.reshape(points.shape[0], 8)
    return _like(_table(name, boxes, coordinate_count(form, dims)), dtype, feature_map)


def table_by_itself(name: str, boxes: Any, form: int) -> Tensor:
    """`coordinates` for a function that has no map. They keep their device, and float64."""
    given = as_tensor(name, boxes)
    no_map = torch.empty((0, 0, 0, 0), dtype=sum_dtype(given.dtype), device=given.device)
    return coordinates(name, boxes, form, no_map)


def _readable(values: Tensor, feature_map: Tensor) -> Tensor:
    dtype = values.dtype
    if dtype not in _PER_BOX_DTYPES:
        dtype = torch.float32 if dtype.is_floating_point else torch.int64
    elif dtype == torch.float64 and feature_map.device.type == "mps":  # which has no float64
        dtype = torch.float32
    return _like(values, dtype, feature_map)


def per_box(name: str, given: Any, box_count: int, feature_map: Tensor) -> Tensor:
    """One index or level for each box."""
    values = as_tensor(name, given)
    rank = values.dim()
    if rank > 2 or (rank == 2 and values.shape[1] != 1):
        raise wrong_shape(name, values, "[K] or [K, 1]")
    if values.dtype == torch.bool or values.dtype.is_complex:
        raise ValueError(f"{name} has dtype {values.dtype}, expected integers or whole floats")
    if rank != 1:
        values = values.reshape(-1)
    check_count(name, values.shape[0], box_count)
    return _readable(values, feature_map)


def is_list_of_tables(boxes: Any) -> bool:
    """As opposed to one table, which as a list has rows of numbers."""
    if not isinstance(boxes, (list, tuple)):
        return False
    first = boxes[0] if boxes else ()
    if isinstance(first, (list, tuple)):
        return not first or isinstance(first[0], (list, tuple)) or getattr(first[0], "ndim", 0) > 0
    return isinstance(first, Tensor) or np.ndim(first) > 1 or np.size(first) == 0


def by_image(boxes: Sequence[Any], form: int, feature_map: Tensor) -> tuple[Tensor, Tensor]:
    """The coordinates and indices of a table for each image."""
    name = argument_name(form)
    tables = [coordinates(f"{name}[{i}]", each, form, feature_map) for i, each in enumerate(boxes)]
    if not tables:
        count = coordinate_count(form, feature_map.dim() - 2)
        tables = [feature_map.new_zeros((0, count), dtype=sum_dtype(feature_map.dtype))]
    indices = [torch.full_like(each[:, 0], i, dtype=torch.int64) for i, each in enumerate(tables)]
    return torch.cat(tables), torch.cat(indices)


def indexed(boxes: Any, form: int, feature_map: Tensor) -> tuple[Tensor, Tensor | None]:
    """From one table with the image index in front, or a table for each image; as in Boxes."""
    dtype = sum_dtype(feature_map.dtype)
    columns = 1 + coordinate_count(form, feature_map.ndim - 2)
    if type(boxes) is Tensor:
        # The commonest case, which needs nothing done to it.
        fits = boxes.ndim == 2 and boxes.shape[1] == columns and boxes.dtype == dtype
        if fits and ((boxes.is_cpu and feature_map.is_cpu) or boxes.device == feature_map.device):
            return boxes, None
    else:
        if bounding_boxes.has_format(boxes):
            if feature_map.shape[0] != 1:
                raise wrong(
                    argument_name(form), "one BoundingBoxes", "a list with one for each image"
                )
            boxes = [boxes]
        if is_list_of_tables(boxes):
            return by_image(boxes, form, feature_map)
    table = _table(argument_name(form), boxes, columns)
    if table.dtype == dtype and table.device == feature_map.device:
        return table, None
    return _like(table[..., 1:], dtype, feature_map), _readable(table.select(1, 0), feature_map)
