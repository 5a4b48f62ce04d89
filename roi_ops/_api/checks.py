"""Checks users' arguments and brings them into the one form that the ops take."""

import math
from collections.abc import Sequence
from typing import Any, Union

import torch
from torch import Tensor
from torch.compiler import is_compiling

from .._core.options import MAX_MAP_SIDE, MAX_OUTPUT_SIDE, MAX_SAMPLING_RATIO, sum_dtype

Size = int | Sequence[int]
# These annotate `forward`, and torch 2.4 cannot pickle an fx graph whose arguments have a `|`.
PixelBoxes = Union[Tensor, Sequence[Tensor]]  # noqa: UP007
ImageShapes = Union[Sequence[Sequence[int]], None]  # noqa: UP007

_MAP_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.uint8, torch.bool)
_PER_BOX_DTYPES = (torch.int64, torch.int32, torch.float32, torch.float64)


def wrong(name: str, got: object, expected: str) -> ValueError:
    return ValueError(f"{name} is {got}, expected {expected}")


def wrong_shape(name: str, tensor: Tensor, expected: str) -> ValueError:
    return ValueError(f"{name} has shape {list(tensor.shape)}, expected {expected}")


def tensor(name: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, expected a tensor")
    return value


def _plain(value: Any) -> Any:
    """Numpy values and tensors as Python numbers or lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def number(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    value = _plain(value)
    if not isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        raise wrong(name, repr(value), "a number")
    return float(value)


def whole(name: str, value: Any) -> int:
    if type(value) is int:
        return value
    value = _plain(value)
    if isinstance(value, torch.SymInt):
        return value  # type: ignore[return-value]
    if not isinstance(value, (int, float)) or value % 1 != 0:
        raise wrong(name, repr(value), "a whole number")
    return int(value)


def _per_axis(name: str, value: Any, dims: int) -> Sequence[Any]:
    if not isinstance(value, (int, float, tuple, list)):
        value = _plain(value)
    if not isinstance(value, (tuple, list)):
        return [value] * dims
    if len(value) != dims:
        raise wrong(name, list(value), f"one number or {dims}")
    return value


def side(name: str, value: Any) -> int:
    value = whole(name, value)
    if value < 1:
        raise wrong(name, value, "at least 1")
    if value > MAX_OUTPUT_SIDE:
        raise wrong(name, value, f"at most {MAX_OUTPUT_SIDE}, the limit of an output side")
    return value


def size(name: str, value: Any, dims: int) -> list[int]:
    if type(value) is int and 1 <= value <= MAX_OUTPUT_SIDE:
        return [value] * dims
    return [side(name, each) for each in _per_axis(name, value, dims)]


def scale(name: str, value: Any) -> float:
    value = number(name, value)
    if not -math.inf < value < math.inf:
        raise wrong(name, value, "a finite number")
    return value


def scale_per_axis(value: Any, dims: int) -> list[float]:
    if type(value) is float and -math.inf < value < math.inf:
        return [value] * dims
    return [scale("spatial_scale", each) for each in _per_axis("spatial_scale", value, dims)]


def sampling_ratio(value: Any) -> int:
    value = value if type(value) is int else whole("sampling_ratio", value)
    if value > MAX_SAMPLING_RATIO:
        raise wrong("sampling_ratio", value, f"at most {MAX_SAMPLING_RATIO}, its limit")
    return value if value > 0 else 0


def option(name: str, value: object, known: dict[str, int]) -> int:
    if not isinstance(value, str) or value not in known:
        raise wrong(name, repr(value), " or ".join([repr(key) for key in known]))
    return known[value]


def feature_map(name: str, value: Tensor, dims: int) -> None:
    if type(value) is not Tensor:
        tensor(name, value)
    if value.ndim != dims + 2:
        raise wrong_shape(name, value, "[N, C, H, W]" if dims == 2 else "[N, C, D, H, W]")
    if value.dtype not in _MAP_DTYPES:
        expected = "float64, float32, float16, bfloat16, uint8 or bool"
        raise ValueError(f"{name} has dtype {value.dtype}, expected {expected}")


def map_size(name: str, value: Tensor, box_count: int) -> None:
    # Under tracing, a bound on a symbolic size would become a condition of the whole program.
    if not is_compiling() and max(value.shape[2:]) > MAX_MAP_SIDE:
        raise wrong_shape(name, value, f"sides of at most 2^24 = {MAX_MAP_SIDE}, their limit")
    if value.numel() == 0 and box_count != 0:
        raise wrong_shape(name, value, f"a map that is not empty, as there are {box_count} boxes")


def same_count(name: str, count: int, box_count: int) -> None:
    # Traced counts may be unknown until the program runs; the op checks them then.
    if not is_compiling() and count != box_count:
        raise ValueError(f"{name} has {count} entries, expected {box_count}: one for each of boxes")


def _box_table(name: str, boxes: Tensor, count: int) -> None:
    shape = tensor(name, boxes).shape
    if len(shape) != 2 or shape[1] != count:
        raise wrong_shape(name, boxes, f"[K, {count}]")
    if boxes.dtype.is_complex:
        raise ValueError(f"{name} has dtype {boxes.dtype}, expected a real one")


def _like(values: Tensor, dtype: torch.dtype, feature_map: Tensor) -> Tensor:
    if values.dtype == dtype and values.device == feature_map.device:
        return values
    return values.to(feature_map.device, dtype)


def coordinates(name: str, boxes: Tensor, count: int, feature_map: Tensor) -> Tensor:
    _box_table(name, boxes, count)
    return _like(boxes, sum_dtype(feature_map.dtype), feature_map)


def _readable(values: Tensor, feature_map: Tensor) -> Tensor:
    dtype = values.dtype
    if dtype not in _PER_BOX_DTYPES:
        dtype = torch.float32 if dtype.is_floating_point else torch.int64
    elif dtype == torch.float64 and feature_map.device.type == "mps":  # which has no float64
        dtype = torch.float32
    return _like(values, dtype, feature_map)


def per_box(name: str, values: Tensor, box_count: int, feature_map: Tensor) -> Tensor:
    """One index or level for each box."""
    rank = tensor(name, values).dim()
    if rank > 2 or (rank == 2 and values.shape[1] != 1):
        raise wrong_shape(name, values, "[K] or [K, 1]")
    if values.dtype == torch.bool or values.dtype.is_complex:
        raise ValueError(f"{name} has dtype {values.dtype}, expected integers or whole floats")
    if rank != 1:
        values = values.reshape(-1)
    same_count(name, values.shape[0], box_count)
    return _readable(values, feature_map)


def pixel_boxes(boxes: PixelBoxes, count: int, feature_map: Tensor) -> tuple[Tensor, Tensor | None]:
    """From one table with the image index in front, or a table for each image; as in Boxes."""
    dtype = sum_dtype(feature_map.dtype)
    if isinstance(boxes, Tensor):
        shape, usable = boxes.shape, boxes.dtype == dtype and boxes.device == feature_map.device
        if usable and len(shape) == 2 and shape[1] == count + 1:
            return boxes, None
        _box_table("boxes", boxes, count + 1)
        return _like(boxes[..., 1:], dtype, feature_map), _readable(boxes.select(1, 0), feature_map)
    if not isinstance(boxes, (list, tuple)):
        raise TypeError(
            f"boxes is a {type(boxes).__name__}, expected a tensor or a list of tensors"
        )
    tables = [coordinates(f"boxes[{i}]", each, count, feature_map) for i, each in enumerate(boxes)]
    if not tables:
        tables = [feature_map.new_zeros((0, count), dtype=dtype)]
    indices = [torch.full_like(each[:, 0], i, dtype=torch.int64) for i, each in enumerate(tables)]
    return torch.cat(tables), torch.cat(indices)
