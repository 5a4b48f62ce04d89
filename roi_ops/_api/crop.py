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
    """Resizes each box by sampling it on a grid that runs from corner to corner.

    It gives the numbers of `tf.image.crop_and_resize`, and does not antialias.

    Example:
        >>> x = torch.arange(16.0).view(1, 1, 4, 4)
        >>> crop_and_resize(x, [[0, 0, 1, 1]], box_indices=[0], crop_size=2).tolist()
        [[[[0.0, 3.0], [12.0, 15.0]]]]

    Args:
        image: the images or feature maps, `[N, C, H, W]`.
        boxes: `[K, 4]`, whose rows are (y1, x1, y2, x2), with y first. Coordinates are normalised:
            0 is the centre of the first pixel and 1 that of the last. With y1 > y2 or x1 > x2 the
            crop is flipped.
        box_indices: `[K]`, the index of each box's image in the batch; -1 gives zeros. With None,
            `boxes` is a list with one `[L, 4]` tensor for each image.
        crop_size: the (height, width) of each crop, or one number for both.
        method: "bilinear" or "nearest".
        extrapolation_value: the value of a sample that falls outside the image.
        box_grad: whether the boxes get a gradient. That needs "bilinear".
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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
    """Resizes each 3-D box by sampling it on a grid that runs from corner to corner.

    To cut out patches of whole voxels, use `resized_crop_3d`, which copies them exactly.

    Example:
        >>> volume = torch.rand(1, 2, 10, 40, 40)
        >>> crop_and_resize_3d(volume, [[0, 0, 0, 0.5, 1, 1]], [0], crop_size=(3, 7, 7)).shape
        torch.Size([1, 2, 3, 7, 7])

    Args:
        image: the volumes, `[N, C, D, H, W]`.
        boxes: `[K, 6]`, whose rows are (z1, y1, x1, z2, y2, x2), with z first. Coordinates are
            normalised: 0 is the centre of the first voxel and 1 that of the last.
        box_indices: `[K]`, the index of each box's volume in the batch; -1 gives zeros. With None,
            `boxes` is a list with one `[L, 6]` tensor for each volume.
        crop_size: the (depth, height, width) of each crop, or one number for all three.
        method: "bilinear", which is linear along all three axes, or "nearest".
        extrapolation_value: the value of a sample that falls outside the volume.
        box_grad: whether the boxes get a gradient. That needs "bilinear".
        channels_last: whether the result has the `torch.channels_last_3d` memory format. By default
            it is contiguous.
        dtype: the result's dtype. By default it is that of a floating-point volume, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.

    Returns:
        A `[K, C, depth, height, width]` tensor for K boxes.
    """
    options = _options(
        "crop_and_resize_3d", crop_size, method, extrapolation_value, box_grad, channels_last
    )
    call = checked(
        {"image": image}, boxes, options, indices=box_indices, indices_name="box_indices"
    )
    return crops_of(call, dtype)
