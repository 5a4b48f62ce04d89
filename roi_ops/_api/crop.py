"""Crops from boxes that are normalised to the map, as in TensorFlow."""

from typing import Literal

from torch import Tensor

from .._core.conventions import BOX_GRADIENT, Convention
from .._core.options import Options
from . import checks
from .call import crops_of
from .checks import Size
from .tracing import traced_whole

Method = Literal["bilinear", "nearest"]

_METHODS = {"bilinear": Convention.CROP, "nearest": Convention.CROP_NEAREST}


def _options(
    dims: int,
    crop_size: Size,
    method: str,
    extrapolation_value: float,
    box_grad: bool,
    channels_last: bool,
) -> Options:
    options = Options(
        checks.option("method", method, _METHODS),
        checks.size("crop_size", crop_size, dims),
        [1.0] * dims,
        fill=checks.number("extrapolation_value", extrapolation_value),
        channels_last=bool(channels_last),
        box_grad=bool(box_grad),
        name="crop_and_resize" if dims == 2 else "crop_and_resize_3d",
    )
    if box_grad and not options.has(BOX_GRADIENT):
        raise checks.wrong("method", repr(method), "'bilinear' with box_grad=True")
    return options


@traced_whole
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Size,
    *,
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """Samples each box from corner to corner, as TensorFlow's `crop_and_resize` does.

    Args:
        image: `[N, C, H, W]`.
        boxes: `[K, 4]` of y1, x1, y2, x2, where 0 is the first pixel's centre and 1 the last's.
            A reversed box flips its crop.
        box_indices: the image of each box; -1 gives zeros.
        crop_size: height and width, or one number for both.
        method: "bilinear" or "nearest".
        extrapolation_value: what a sample outside the image gets.
        box_grad: whether the boxes get a gradient.
        channels_last: whether the result has that memory format.

    Returns:
        `[K, C, *crop_size]`.
    """
    options = _options(2, crop_size, method, extrapolation_value, box_grad, channels_last)
    return crops_of({"image": image}, boxes, options, ("box_indices", box_indices))


@traced_whole
def crop_and_resize_3d(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Size,
    *,
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """`crop_and_resize` for volumes `[N, C, D, H, W]` and boxes z1, y1, x1, z2, y2, x2."""
    options = _options(3, crop_size, method, extrapolation_value, box_grad, channels_last)
    return crops_of({"image": image}, boxes, options, ("box_indices", box_indices))
