"""The photo options that act before and after the resampling, and their checks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core.errors import wrong
from . import checks

PerChannel = float | Sequence[float]


class Finish(NamedTuple):
    fill: list[float]  # for each channel, as are the next two
    normalises: bool  # so a value becomes value * factor + offset
    factors: list[float]
    offsets: list[float]
    dtype: torch.dtype  # of the result

    def has_fill(self) -> bool:
        return any([each != 0 for each in self.fill])

    def changes_values(self) -> bool:
        return self.normalises or self.has_fill()


def _for_each_channel(name: str, given: Any, channels: int) -> list[float]:
    values = float(given) if type(given) is int else checks.numbers(name, given)
    if not isinstance(values, tuple):
        return [values for _ in range(channels)]
    if len(values) == 1:
        return [values[0] for _ in range(channels)]
    if len(values) != channels:
        raise wrong(name, list(values), f"one number, or one for each of the {channels} channels")
    return list(values)


def _statistic(name: str, given: Any, default: float, image: Tensor) -> list[float]:
    values = _for_each_channel(name, default if given is None else given, image.shape[1])
    if not all([-math.inf < each < math.inf for each in values]):
        raise wrong(name, values, "finite numbers")
    if image.dtype == torch.uint8 and max(values) > 1:
        reason = "since a uint8 image is first divided by 255"
        raise wrong(name, values, f"at most 1, {reason}; divide {name} by 255 too")
    return values


def checked_finish(image: Tensor, *, fill: Any, mean: Any, std: Any, dtype: Any) -> Finish:
    """`image` is a batch."""
    channels = int(image.shape[1])
    if dtype is None:
        dtype = image.dtype if image.is_floating_point() else torch.float32
    else:
        checks.result_dtype(dtype)
    fills = _for_each_channel("fill", fill, channels)
    if mean is None and std is None:
        ones, zeros = [1.0 for _ in fills], [0.0 for _ in fills]
        return Finish(fills, normalises=False, factors=ones, offsets=zeros, dtype=dtype)
    if not dtype.is_floating_point:
        raise wrong("dtype", dtype, "a floating-point one with mean or std")
    means, stds = _statistic("mean", mean, 0.0, image), _statistic("std", std, 1.0, image)
    if any([each == 0 for each in stds]):
        raise wrong("std", stds, "numbers other than 0")
    full_scale = 255 if image.dtype == torch.uint8 else 1
    return Finish(
        fills,
        normalises=True,
        factors=[1 / (full_scale * each) for each in stds],
        offsets=[-one_mean / one_std for one_mean, one_std in zip(means, stds)],
        dtype=dtype,
    )
