"""Checks users' options and maps, and brings them into the one form that the ops take."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.errors import wrong, wrong_shape
from .._core.options import COPIED_DTYPES, KERNEL_DTYPES, MAX_OUTPUT_SIDE, MAX_SAMPLING_RATIO
from .._core.subclasses import as_plain
from .._core.watchers import is_jit_tracing

Size = int | Sequence[int]

_DTYPES = KERNEL_DTYPES + COPIED_DTYPES
_ANY_DTYPE = "one of " + ", ".join(str(each).removeprefix("torch.") for each in _DTYPES)


def tensor(name: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}, expected a tensor")
    return as_plain(value)


def _plain(value: Any) -> Any:
    """Numpy values and tensors as Python numbers or lists."""
    return value.tolist() if isinstance(value, (Tensor, np.ndarray, np.generic)) else value


def _is_traced(value: Any) -> bool:
    """jit_trace.py lets such an option through only where the op can follow it."""
    return isinstance(value, Tensor) and not is_dynamo_compiling() and is_jit_tracing()


def number(name: str, value: Any) -> float:
    if type(value) is float:
        return value
    value = _plain(value)
    if not isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        raise wrong(name, repr(value), "a number")
    return float(value)


def numbers(name: str, value: Any) -> float | tuple[float, ...]:
    """One number, or several."""
    value = _plain(value)
    if isinstance(value, (tuple, list)):
        return tuple([number(name, each) for each in value])
    return number(name, value)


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
    if _is_traced(value):
        value = value.unbind() if value.dim() > 0 else value
    elif not isinstance(value, (int, float, tuple, list)):
        value = _plain(value)
    if not isinstance(value, (tuple, list)):
        return [value] * dims
    if len(value) != dims:
        raise wrong(name, list(value), f"one number or {dims}")
    return value


def side(name: str, value: Any) -> int:
    is_traced_size = _is_traced(value) and value.dim() == 0 and value % 1 == 0
    value = value.long() if is_traced_size else whole(name, value)
    if value < 1:
        raise wrong(name, value, "at least 1")
    if value > MAX_OUTPUT_SIDE:
        raise wrong(name, value, f"at most {MAX_OUTPUT_SIDE}, the limit of an output side")
    return value


def size(name: str, value: Any, dims: int) -> tuple[int, ...]:
    return tuple([side(name, each) for each in _per_axis(name, value, dims)])


def scale(name: str, value: Any) -> float:
    value = number(name, value)
    if not -math.inf < value < math.inf:
        raise wrong(name, value, "a finite number")
    return value


def scale_per_axis(value: Any, dims: int) -> tuple[float, ...]:
    return tuple([scale("spatial_scale", each) for each in _per_axis("spatial_scale", value, dims)])


def sampling_ratio(value: Any) -> int:
    value = whole("sampling_ratio", value)
    if value > MAX_SAMPLING_RATIO:
        raise wrong("sampling_ratio", value, f"at most {MAX_SAMPLING_RATIO}, its limit")
    return value if value > 0 else 0


def option(name: str, value: object, known: Mapping[str, int]) -> int:
    if not isinstance(value, str) or value not in known:
        raise wrong(name, repr(value), " or ".join([repr(key) for key in known]))
    return known[value]


def filter_name(interpolation: Any) -> Any:
    """Ours for a member of torchvision's InterpolationMode or of Pillow's Resampling."""
    if isinstance(interpolation, Enum):
        return interpolation.name.lower().removesuffix("_exact")
    if isinstance(interpolation, (int, np.integer)):
        reason = "since Pillow and OpenCV number their filters differently"
        raise wrong("interpolation", interpolation, f"a name such as 'bilinear', {reason}")
    return interpolation


def flag(name: str, value: object, hint: str = "") -> bool:
    if isinstance(value, str):  # any would count as True
        raise wrong(name, repr(value), f"True or False{hint}")
    return bool(value)


def result(dtype: object) -> dict[str, Any]:
    """The fields of Options that give the result this dtype."""
    if dtype is not None and (not isinstance(dtype, torch.dtype) or dtype not in _DTYPES):
        raise wrong("dtype", repr(dtype), f"None or {_ANY_DTYPE}")
    return {"threshold": 0.5} if dtype == torch.bool else {"dtype": dtype}


def feature_map(name: str, value: Tensor, dims: int) -> Tensor:
    if type(value) is not Tensor:
        value = tensor(name, value)
    if value.ndim != dims + 2:
        raise wrong_shape(name, value, "[N, C, H, W]" if dims == 2 else "[N, C, D, H, W]")
    if value.dtype not in _DTYPES:
        raise ValueError(f"{name} has dtype {value.dtype}, expected {_ANY_DTYPE}")
    return value
