"""Brings boxes and their indices, in whatever form they come, into the one that the ops take."""

import numbers
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, Union

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.call import Boxes
from .._core.conventions import CORNERS, MATRIX, coordinate_count
from .._core.errors import check_count, wrong, wrong_shape
from .._core.options import sum_dtype
from .._core.subclasses import as_plain
from .._core.watchers import is_plain
from . import bounding_boxes

if TYPE_CHECKING:
    ArrayLike = Tensor | np.ndarray[Any, Any] | Sequence[Any]
    PixelBoxes = ArrayLike
    Indices = ArrayLike | None
else:
    # These annotate `forward`. TorchScript reads them, and torch 2.4 cannot pickle an fx graph
    # whose arguments have a `|`.
    ArrayLike = Tensor
    PixelBoxes = Union[Tensor, list[Tensor]]  # noqa: UP007
    Indices = Union[Tensor, None]  # noqa: UP007

_PER_BOX_DTYPES = (torch.int64, torch.int32, torch.float32, torch.float64)
_FOLDED = {CORNERS: (4, 2), MATRIX: (2, 3)}  # the shape of one


def argument_name(form: int) -> str:
    return "quads" if form == CORNERS else "matrices" if form == MATRIX else "boxes"


def holds_a_tensor(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any([holds_a_tensor(each) for each in value if type(each) not in (int, float)])
    return isinstance(value, Tensor)


def _is_a_number(value: Any) -> bool:
    """numpy makes text of a whole table that has one column of names."""
    try:
        complex(value)
    except (TypeError, ValueError):
        return False
    return True


def _check_entries(name: str, values: Any) -> None:
    """Names the first entry that is no number."""
    if isinstance(values, (list, tuple)) or (isinstance(values, np.ndarray) and values.ndim > 0):
        for number, each in enumerate(values):
            _check_entries(f"{name}[{number}]", each)
    elif values is None:
        raise wrong(name, None, "numbers; leave out an entry that has none")
    elif not (isinstance(values, Tensor) or _is_a_number(values)):
        raise wrong(name, repr(str(values)), "a number")


def _stacked(name: str, values: Sequence[Any]) -> Tensor:
    """Through numpy, they would lose their gradients, and become constants of a trace."""
    if any([each is None or isinstance(each, str) for each in values]):
        _check_entries(name, values)
    parts = [as_tensor(f"{name}[{number}]", each) for number, each in enumerate(values)]
    if any([each.shape != parts[0].shape for each in parts]):
        raise ValueError(f"{name} is not an array of numbers: its rows differ in shape")
    # Python's floats are float64, which MPS lacks, so the tensors among them choose the dtype.
    given = [part for part, each in zip(parts, values) if holds_a_tensor(each)]
    is_double = any([each.dtype == torch.float64 for each in given])
    return torch.stack(
        [each.to(given[0].device, torch.float64 if is_double else torch.float32) for each in parts]
    )


def _from_numpy(name: str, values: Any) -> Tensor:
    try:
        array = np.array(values, order="C")  # torch takes no negative stride or read-only memory
        if array.dtype.hasobject and all(isinstance(each, numbers.Real) for each in array.flat):
            array = array.astype(np.float64)  # as from a table of pandas that also holds text
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return torch.from_numpy(array)
    except (TypeError, ValueError, RuntimeError) as error:
        _check_entries(name, values if isinstance(values, (list, tuple)) else np.asarray(values))
        raise ValueError(f"{name} is not an array of numbers: {error}") from error


def as_tensor(name: str, values: Any) -> Tensor:
    """A BoundingBoxes stays one, for `coordinates` to read its format."""
    if type(values) is Tensor:
        return values
    if type(values) is not np.ndarray:
        if isinstance(values, Tensor):
            return values if bounding_boxes.has_format(values) else as_plain(values)
        if holds_a_tensor(values):
            return _stacked(name, values)
        if not (isinstance(values, (list, tuple, int, float)) or hasattr(values, "__array__")):
            expected = "a tensor, a numpy array or a list"
            raise TypeError(f"{name} is a {type(values).__name__}, expected {expected}")
    return torch.as_tensor(np.array(values)) if is_dynamo_compiling() else _from_numpy(name, values)


def _table(name: str, values: Any, columns: int) -> Tensor:
    table = as_tensor(name, values)
    shape = table.shape
    if len(shape) == 1 and shape[0] == 0:
        table = table.reshape(0, columns)
    elif len(shape) != 2 or shape[1] != columns:
        raise wrong_shape(name, table, f"[K, {columns}]")
    if table.dtype.is_complex:
        raise ValueError(f"{name} has dtype {table.dtype}, expected a real one")
    return table


def _like(values: Tensor, dtype: torch.dtype, feature_map: Tensor) -> Tensor:
    if values.dtype == dtype and values.device == feature_map.device:
        return values
    return values.to(feature_map.device, dtype)


def _flat_rows(name: str, boxes: Any, form: int) -> Tensor:
    """A quad's corners, also as OpenCV's contours have them, or a matrix' rows, end to end."""
    given = as_tensor(name, boxes)
    if tuple(given.shape)[1:] in ([(4, 2), (4, 1, 2)] if form == CORNERS else [(2, 3)]):
        return given.flatten(1)
    if form == MATRIX and given.shape != (0,):
        raise wrong_shape(name, given, "[K, 2, 3]")
    return given


def _precision(form: int, feature_map: Tensor) -> torch.dtype:
    # The inverse of a matrix subtracts nearly equal numbers. MPS has no float64.
    is_double = form == MATRIX and not feature_map.is_mps
    return torch.float64 if is_double else sum_dtype(feature_map.dtype)


def _where_it_is(name: str, boxes: Any, form: int, dims: int, dtype: torch.dtype) -> Tensor:
    """A table without indices, on its own device."""
    if form != MATRIX and bounding_boxes.has_format(boxes):
        boxes = bounding_boxes.in_form(name, boxes, form, dims, dtype)
    if form in (CORNERS, MATRIX):
        boxes = _flat_rows(name, boxes, form)
    table = _table(name, boxes, coordinate_count(form, dims))
    return table if table.dtype == dtype else table.to(dtype=dtype)


def coordinates(name: str, boxes: Any, form: int, feature_map: Tensor) -> Tensor:
    """From a table without indices."""
    dims, dtype = feature_map.ndim - 2, _precision(form, feature_map)
    return _like(_where_it_is(name, boxes, form, dims, dtype), dtype, feature_map)


def _is_nothing(boxes: Any) -> bool:
    """Some detectors give None for an image in which they found nothing."""
    return boxes is None or (isinstance(boxes, (list, tuple)) and not boxes)


def of_the_only_image(boxes: Any, form: int, feature_map: Tensor) -> Tensor:
    """For a photo op, which also takes one box, quad or matrix by itself."""
    name, count = argument_name(form), coordinate_count(form, feature_map.ndim - 2)
    if _is_nothing(boxes):
        return feature_map.new_zeros((0, count), dtype=_precision(form, feature_map))
    if not bounding_boxes.has_format(boxes):
        boxes = as_tensor(name, boxes)
        is_folded = form in _FOLDED and boxes.ndim == 2 and boxes.shape[1] == _FOLDED[form][1]
        if (is_folded or boxes.ndim == 1) and boxes.numel() == count:
            boxes = boxes[None]
    return coordinates(name, boxes, form, feature_map)


def table_by_itself(name: str, boxes: Any, form: int) -> Tensor:
    """`coordinates` for a function that has no map. They keep their device, and float64."""
    given = as_tensor(name, boxes)
    return _where_it_is(name, given, form, dims=2, dtype=sum_dtype(given.dtype))


def _readable(name: str, values: Tensor, feature_map: Tensor) -> Tensor:
    dtype = values.dtype
    if dtype not in _PER_BOX_DTYPES:
        if dtype == torch.bool or dtype.is_complex:
            raise ValueError(f"{name} has dtype {dtype}, expected integers or whole floats")
        dtype = torch.float32 if dtype.is_floating_point else torch.int64
    elif dtype == torch.float64 and feature_map.device.type == "mps":  # which has no float64
        dtype = torch.float32
    return _like(values, dtype, feature_map)


def per_box(name: str, given: Any, box_count: int, feature_map: Tensor) -> Tensor:
    """One index or level for each box."""
    values = as_tensor(name, given)
    if values.ndim != 1:
        if values.ndim > 2 or (values.ndim == 2 and values.shape[1] != 1):
            raise wrong_shape(name, values, "[K] or [K, 1]")
        values = values.reshape(-1)
    check_count(name, values.shape[0], box_count)
    return _readable(name, values, feature_map)


def is_list_of_tables(boxes: Any) -> bool:
    """As opposed to one table, which as a list has rows of numbers."""
    is_ragged = isinstance(boxes, np.ndarray) and boxes.dtype == object and boxes.ndim == 1
    if not (isinstance(boxes, (list, tuple)) or is_ragged):
        return False
    first = boxes[0] if len(boxes) and boxes[0] is not None else ()
    if isinstance(first, (list, tuple)):
        return not first or isinstance(first[0], (list, tuple)) or getattr(first[0], "ndim", 0) > 0
    return isinstance(first, Tensor) or np.ndim(first) > 1 or np.size(first) == 0


def kind_of_tables(tables: Sequence[Any]) -> Hashable:
    """What the checks see of each, but for its length. None if they differ in that."""
    kinds = {
        (each.shape[1:], each.dtype, getattr(each, "device", None))
        if type(each) in (Tensor, np.ndarray) and each.ndim > 1
        else None
        for each in tables
    }
    return kinds.pop() if len(kinds) == 1 else None


def are_plain_numbers(table: Any) -> bool:
    """Whether `as_rows` can convert it."""
    return isinstance(table, Tensor) or (table.dtype.kind in "fiu" and table.dtype.isnative)


def as_rows(table: Any, columns: int) -> Tensor:
    if isinstance(table, np.ndarray):
        return torch.from_numpy(table.copy().reshape(-1, columns))
    return table if table.shape[1:] == (columns,) else table.reshape(-1, columns)


def joined(tables: Sequence[Any], columns: int, dtype: torch.dtype, feature_map: Tensor) -> Boxes:
    """From a checked table for each image. On the host they become one, for a single upload."""
    join: Any = torch.cat if isinstance(tables[0], Tensor) else np.concatenate
    table, counts = as_rows(join(tables), columns), [each.shape[0] for each in tables]
    if not (table.is_cpu and is_plain(())):
        table = _like(table, dtype, feature_map)
        runs = [table.new_full((count,), n, dtype=torch.int64) for n, count in enumerate(counts)]
        return Boxes(table, torch.cat(runs))
    indices = torch.from_numpy(np.arange(len(counts), dtype=np.int64).repeat(counts))
    if feature_map.is_cpu:
        return Boxes(_like(table, dtype, feature_map), indices)
    with_indices = torch.cat([indices[:, None].to(dtype), table.to(dtype)], 1)
    return Boxes(with_indices.to(feature_map.device), None)


def by_image(boxes: Sequence[Any], form: int, feature_map: Tensor) -> Boxes:
    """From a table for each image."""
    name, dims, dtype = argument_name(form), feature_map.ndim - 2, _precision(form, feature_map)
    columns = coordinate_count(form, dims)
    if is_plain(()) and kind_of_tables(boxes) and are_plain_numbers(boxes[0]):
        _where_it_is(f"{name}[0]", boxes[0], form, dims, dtype)  # which checks them all
        return joined(list(boxes), columns, dtype, feature_map)
    tables = {
        number: _where_it_is(f"{name}[{number}]", each, form, dims, dtype)
        for number, each in enumerate(boxes)
        if not _is_nothing(each)
    }
    first = next(iter(tables.values())) if tables else feature_map
    place = first if all([each.is_cpu for each in tables.values()]) else feature_map
    in_one_place = [
        _like(tables[number], dtype, place)
        if number in tables
        else place.new_zeros((0, columns), dtype=dtype)
        for number in range(max(len(boxes), 1))
    ]
    return joined(in_one_place, columns, dtype, feature_map)


def indexed(boxes: Any, form: int, feature_map: Tensor, is_one_of_many: bool = False) -> Boxes:
    """From one table with the image index in front, or a table for each image."""
    dtype, columns = sum_dtype(feature_map.dtype), 1 + coordinate_count(form, feature_map.ndim - 2)
    name = argument_name(form)
    if bounding_boxes.has_format(boxes):
        if is_one_of_many or feature_map.shape[0] != 1:
            raise wrong(name, "one BoundingBoxes", "a list with one for each image")
        boxes = [boxes]
    if is_list_of_tables(boxes):
        return by_image(boxes, form, feature_map)
    table = _table(name, boxes, columns)
    if table.dtype == dtype:
        return Boxes(_like(table, dtype, feature_map), None)
    indices = _readable(name, table.select(1, 0), feature_map)
    return Boxes(_like(table[..., 1:], dtype, feature_map), indices)
