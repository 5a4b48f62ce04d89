"""Crops from boxes that are normalised to the map, as in TensorFlow."""

from typing import Literal

import torch
from torch import Tensor

from .._core.conventions import BOX_GRADIENT, Convention
from .._core.errors import wrong
from .._core.options import Options
from . import checks
from .boxes import Indices, Numbers
from .call import checked, crops_of
from .checks import Size
from .tracing import traced_whole

Method = Literal["bilinear", "nearest"]

_METHODS = {"bilinear": Convention.CROP, "nearest": Convention.CROP_NEAREST}


def _options(
    name: str,
    crop_size: Size,
    method: str,
    extrapolation_value: float,
    box_grad: bool,
    channels_last: bool,
) -> Options:
    dims = 3 if name == "crop_and_resize_3d" else 2
    options = Options(
        name=name,
        convention=checks.option("method", method, _METHODS),
        size=checks.size("crop_size", crop_size, dims),
        scales=[1.0] * dims,
        fill=checks.number("extrapolation_value", extrapolation_value),
        channels_last=checks.flag("channels_last", channels_last),
        box_grad=checks.flag("box_grad", box_grad),
    )
    if box_grad and not options.has(BOX_GRADIENT):
        raise wrong("method", repr(method), "'bilinear' with box_grad=True")
    return options


@traced_whole
def crop_and_resize(
    image: Tensor,
    boxes: Numbers,
    box_indices: Indices,
    crop_size: Size,
    *,
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    box_grad: bool = False,
    channels_last: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """Samples each box from corner to corner, as TensorFlow's `crop_and_resize` does.

    Args:
        image: `[N, C, H, W]`.
        boxes: `[K, 4]` of y1, x1, y2, x2, where 0 is the first pixel's centre and 1 the last's.
            A reversed box flips its crop.
        box_indices: the image of each box; -1 gives zeros. With None, `boxes` is a list with a
            `[L, 4]` for each image.
        crop_size: height and width, or one number for both.
        method: "bilinear" or "nearest".
        extrapolation_value: what a sample outside the image gets.
        box_grad: whether the boxes get a gradient.
        channels_last: whether the result has that memory format.
        dtype: the result's. An integer one rounds and saturates, and has no gradient.

    Returns:
        `[K, C, *crop_size]`.
    """
    options = _options(
        "crop_and_resize", crop_size, method, extrapolation_value, box_grad, channels_last
    )
    call = checked(
        {"image": image}, boxes, options, indices=box_indices, indices_name="box_indices"
    )
    return crops_of(call, dtype)


@traced_whole
def crop_and_resize_3d(
    image: Tensor,
    boxes: Numbers,
    box_indices: Indices,
    crop_size: Size,
    *,
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    box_grad: bool = False,
    channels_last: bool = False,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`crop_and_resize` for volumes `[N, C, D, H, W]` and boxes z1, y1, x1, z2, y2, x2."""
    options = _options(
        "crop_and_resize_3d", crop_size, method, extrapolation_value, box_grad, channels_last
    )
    call = checked(
        {"image": image}, boxes, options, indices=box_indices, indices_name="box_indices"
    )
    return crops_of(call, dtype)
