"""Checks a call's options once. A model passes the same few at every step."""

import functools
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from .._core.conventions import Mode
from .._core.options import Options
from . import checks

Checked = TypeVar("Checked")

_CONSTANTS = int, float, str, type(None), torch.dtype, np.generic, Enum


def _is_constant(value: Any) -> bool:
    """A tensor or an array may change, and a traced size is no number yet."""
    return (
        all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, _CONSTANTS)
    )


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return tuple(value) if type(value) is list else value


def remembered(build: Callable[..., Checked]) -> Callable[..., Checked]:
    # Typed, since Pillow's filters equal numbers that mean other filters to OpenCV.
    @functools.lru_cache(maxsize=256, typed=True)
    def cached(*arguments: Any, **named: Any) -> Checked:
        if not _is_constant((*arguments, *named.values())):
            raise TypeError("as for what is not hashable")
        return build(*arguments, **named)

    def remembering(*arguments: Any, **named: Any) -> Checked:
        if is_dynamo_compiling():
            return build(*arguments, **named)
        try:
            return cached(*arguments, **named)
        except TypeError:
            arguments = tuple(map(_hashable, arguments))
            named = {name: _hashable(each) for name, each in named.items()}
        try:
            return cached(*arguments, **named)
        except TypeError:
            pass
        return build(*arguments, **named)

    return remembering


@remembered
def planar_options(
    name: str,
    convention: int,
    output_size: Any,
    spatial_scale: Any,
    sampling_ratio: Any = 0,
    *,
    mode: int = Mode.SUM,
    box_grad: Any = False,
    channels_last: Any = False,
) -> Options:
    """For the 2-D ops that take no scale per axis."""
    return Options(
        name=name,
        convention=convention,
        size=checks.size("output_size", output_size, dims=2),
        scales=(checks.scale("spatial_scale", spatial_scale),) * 2,
        sampling_ratio=checks.sampling_ratio(sampling_ratio),
        mode=mode,
        box_grad=checks.flag("box_grad", box_grad),
        channels_last=checks.flag("channels_last", channels_last),
    )
