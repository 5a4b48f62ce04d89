"""A photo op's options, in two steps: what the user asks, then what that means for the images."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch

from .._core.conventions import SEPARABLE, TRAITS, Fit, Interpolation
from .._core.errors import wrong
from .._core.options import Options, sum_dtype
from .._core.tensors import rounded_number
from . import checks
from .checks import Size
from .options import remembered

Filter = Literal["bilinear", "bicubic", "nearest", "lanczos", "area"]
WarpFilter = Literal["bilinear", "bicubic", "nearest"]
Padding = Literal["zeros", "border"]
Fitting = Literal["stretch", "center", "corner"]
PerChannel = float | Sequence[float]

FITS = {"stretch": Fit.STRETCH, "center": Fit.CENTRE, "corner": Fit.CORNER}
_WARP_FILTERS = {
    "bilinear": Interpolation.LINEAR,
    "bicubic": Interpolation.CUBIC,
    "nearest": Interpolation.NEAREST,
}
_FILTERS = {**_WARP_FILTERS, "lanczos": Interpolation.LANCZOS, "area": Interpolation.AREA}
_PADDINGS = {"zeros": False, "border": True}
_WIDE_INTEGERS = torch.int16, torch.uint16, torch.int32, torch.uint32, torch.int64
# What "nearest" gives by default, where float32 would merge labels above 2^24.
_DTYPES_OF_LABELS = {torch.int32: torch.int32, torch.uint32: torch.int64, torch.int64: torch.int64}

Floats = tuple[float, ...]


class PhotoRequest(NamedTuple):
    options: Options
    fill: Floats
    mean: Floats | None
    std: Floats | None


def _numbers(name: str, given: Any) -> Floats:
    values = checks.numbers(name, given)
    return values if isinstance(values, tuple) else (values,)


def _statistic(name: str, given: Any) -> Floats | None:
    values = None if given is None else _numbers(name, given)
    if values is not None and not all([-math.inf < each < math.inf for each in values]):
        raise wrong(name, list(values), "finite numbers")
    return values


def _filter(function: str, convention: int, name: Any) -> int:
    if TRAITS[convention][1] & SEPARABLE:
        return checks.option("interpolation", name, _FILTERS)
    if name in ("lanczos", "area"):
        expected = f"'bilinear' or 'bicubic' or 'nearest' in {function}; only upright boxes have it"
        raise wrong("interpolation", repr(name), expected)
    return checks.option("interpolation", name, _WARP_FILTERS)


@remembered
def photo_request(
    name: str,
    convention: int,
    output_size: Size,
    *,
    interpolation: Any,
    padding: str,
    dtype: Any,
    channels_last: bool,
    fill: Any,
    antialias: bool = False,
    sampling_ratio: int = 0,
    clip: bool = False,
    fit: str = "stretch",
    mean: Any = None,
    std: Any = None,
    dims: int = 2,
) -> PhotoRequest:
    options = Options(
        name=name,
        convention=convention,
        size=checks.size("output_size", output_size, dims),
        scales=(1.0,) * dims,
        sampling_ratio=checks.sampling_ratio(sampling_ratio),
        interpolation=_filter(name, convention, checks.filter_name(interpolation)),
        antialias=checks.flag("antialias", antialias),
        border=bool(checks.option("padding", padding, _PADDINGS)),
        fit=checks.option("fit", fit, FITS),
        clip=checks.flag("clip", clip),
        channels_last=checks.flag("channels_last", channels_last),
        **checks.result(dtype),
    )
    if options.sampling_ratio < 1 and not options.has(SEPARABLE):
        raise wrong("sampling_ratio", sampling_ratio, "at least 1")
    if not (dtype is None or dtype.is_floating_point or (mean is None and std is None)):
        raise wrong("dtype", dtype, "a floating-point one with mean or std")
    return PhotoRequest(
        options, _numbers("fill", fill), _statistic("mean", mean), _statistic("std", std)
    )


def _check_units(mean: Floats, std: Floats, dtype: torch.dtype) -> None:
    """Refuses the two common mistakes, either of which would feed a model nonsense."""
    if any([each == 0 for each in std]):
        raise wrong("std", list(std), "numbers other than 0")
    for name, values in ("mean", mean), ("std", std):
        if dtype == torch.uint8 and any([each > 1 for each in values]):
            reason = "since a uint8 image is first divided by 255"
            raise wrong(name, list(values), f"at most 1, {reason}; divide {name} by 255 too")
    are_fractions = all([0 < each < 1 for each in mean]) and all([each <= 1 for each in std])
    if dtype in _WIDE_INTEGERS and are_fractions:
        cure = "multiply mean and std by the image's full scale, such as 65535"
        raise wrong(
            "mean", list(mean), f"the units of the image, which a {dtype} one keeps; {cure}"
        )


def _check_range(name: str, given: Floats, results: Sequence[float], dtype: torch.dtype) -> None:
    largest = torch.finfo(sum_dtype(dtype)).max
    if any([largest < abs(each) < math.inf for each in results]):
        raise wrong(name, list(given), f"numbers that do not overflow {sum_dtype(dtype)}")


def _result_dtype(request: PhotoRequest, dtype: torch.dtype) -> torch.dtype | None:
    options, of_labels = request.options, _DTYPES_OF_LABELS.get(dtype)
    is_open = options.dtype is None and options.threshold is None
    normalises = request.mean is not None or request.std is not None
    if of_labels is None or normalises or not (is_open and options.copies_pixels()):
        return options.dtype
    if any([rounded_number(each, of_labels) != each for each in request.fill]):
        expected = (
            f"whole numbers that {of_labels} holds, as these labels stay integers; or pass a dtype"
        )
        raise wrong("fill", list(request.fill), expected)
    return of_labels


@remembered
def options_for(
    request: PhotoRequest,
    *,
    dtype: torch.dtype,
    channels: int,
    is_image_list: bool,
    reversed_images: tuple[int, ...],
) -> Options:
    """For images of this kind."""
    fill = request.fill
    mean = (0.0,) if request.mean is None else request.mean
    std = (1.0,) if request.std is None else request.std
    for name, values in ("fill", fill), ("mean", mean), ("std", std):
        if len(values) != 1 and len(values) != channels:
            raise wrong(
                name, list(values), f"one number, or one for each of the {channels} channels"
            )
    count = max(len(fill), len(mean), len(std))

    def for_each(values: Floats) -> Floats:
        return values * count if len(values) == 1 else values

    _check_range("fill", fill, fill, dtype)
    factors, offsets = [], []
    if request.mean is not None or request.std is not None:
        _check_units(mean, std, dtype)
        full_scale = 255 if dtype == torch.uint8 else 1
        factors = [1 / (full_scale * each) for each in for_each(std)]
        offsets = [-one_mean / one_std for one_mean, one_std in zip(for_each(mean), for_each(std))]
        _check_range("std", std, factors, dtype)
        _check_range("mean", mean, offsets, dtype)
    return request.options.but(
        dtype=_result_dtype(request, dtype),
        is_image_list=is_image_list,
        reversed_images=reversed_images,
        fills=for_each(fill) if any([each != 0 for each in fill]) else (),
        factors=tuple(factors),
        offsets=tuple(offsets),
    )
