"""Crops from boxes that are normalised to the map, as in TensorFlow."""

from torch import Tensor

from . import _checks, _ops
from ._checks import Size
from ._options import Convention, Options
from ._tracing import traced_whole

_METHODS = {"bilinear": Convention.CROP, "nearest": Convention.CROP_NEAREST}


def _crop(
    dims: int,
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Size,
    method: str,
    extrapolation_value: float,
    box_grad: bool,
    channels_last: bool,
) -> Tensor:
    _checks.feature_map("image", image, dims)
    checked = _checks.indexed_boxes(boxes, "box_indices", box_indices, image)
    _checks.not_empty("image", image, checked)
    options = Options(
        _checks.option("method", method, _METHODS),
        _checks.size("crop_size", crop_size, dims),
        [1.0] * dims,
        fill=_checks.number("extrapolation_value", extrapolation_value),
        channels_last=bool(channels_last),
        box_grad=bool(box_grad),
    )
    if box_grad and method != "bilinear":
        raise _checks.wrong("method", repr(method), "'bilinear' with box_grad=True")
    return _ops.sample([image], checked, options)[0]


@traced_whole
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Size,
    *,
    method: str = "bilinear",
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
    return _crop(
        2,
        image,
        boxes,
        box_indices,
        crop_size,
        method,
        extrapolation_value,
        box_grad,
        channels_last,
    )


@traced_whole
def crop_and_resize_3d(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Size,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """`crop_and_resize` for volumes `[N, C, D, H, W]` and boxes z1, y1, x1, z2, y2, x2."""
    return _crop(
        3,
        image,
        boxes,
        box_indices,
        crop_size,
        method,
        extrapolation_value,
        box_grad,
        channels_last,
    )
