"""Crops from boxes that are normalised to the map, as in TensorFlow."""

from typing import Any, Literal

import torch
from torch import Tensor

from .._arguments import checks
from .._arguments.boxes import ArrayLike, Indices, PixelBoxes
from .._arguments.call import checked_apart
from .._arguments.checks import Size
from .._arguments.module import OptionsModule
from .._arguments.options import remembered
from .._core.call import Call
from .._core.conventions import BOX_GRADIENT, Convention
from .._core.errors import wrong
from .._core.options import Options
from .._dispatch.routes import routed
from .._export.tracing import traced_whole

Method = Literal["bilinear", "nearest"]

_METHODS = {"bilinear": Convention.CROP, "nearest": Convention.CROP_NEAREST}


@remembered
def _options(
    name: str,
    crop_size: Size,
    method: str,
    extrapolation_value: float,
    box_grad: bool,
    channels_last: bool,
    dtype: Any,
) -> Options:
    dims = 3 if name == "crop_and_resize_3d" else 2
    options = Options(
        name=name,
        convention=checks.option("method", method, _METHODS),
        size=checks.size("crop_size", crop_size, dims),
        scales=(1.0,) * dims,
        extrapolation_value=checks.number("extrapolation_value", extrapolation_value),
        channels_last=checks.flag("channels_last", channels_last),
        box_grad=checks.flag("box_grad", box_grad),
        **checks.result(dtype),
    )
    if box_grad and not options.has(BOX_GRADIENT):
        raise wrong("method", repr(method), "'bilinear' with box_grad=True")
    if box_grad and not (dtype is None or dtype.is_floating_point):
        raise wrong("dtype", dtype, "a floating-point one with box_grad=True")
    return options


def _checked(image: Tensor, boxes: Any, indices: Any, options: Options) -> Call:
    return checked_apart(
        "image", image, boxes, options, indices=indices, indices_name="box_indices"
    )


@traced_whole
def crop_and_resize(
    image: Tensor,
    boxes: ArrayLike,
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
        "crop_and_resize", crop_size, method, extrapolation_value, box_grad, channels_last, dtype
    )
    return routed(_checked, image, boxes, box_indices, options)


@traced_whole
def crop_and_resize_3d(
    image: Tensor,
    boxes: ArrayLike,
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
        "crop_and_resize_3d", crop_size, method, extrapolation_value, box_grad, channels_last, dtype
    )
    return routed(_checked, image, boxes, box_indices, options)


class CropAndResize(OptionsModule):
    """Resizes each box by sampling it on a grid that runs from corner to corner.

    Call it with `(image, boxes, box_ind)`. `roi_ops.crop_and_resize` explains those and the
    options. There, the sides of a crop are `crop_size`, and `box_ind` is `box_indices`.
    """

    dtype = None
    __constants__ = ("dtype",)

    def __init__(
        self,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
        *,
        method: Method = "bilinear",
        box_grad: bool = False,
        channels_last: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.crop_height = checks.side("crop_height", crop_height)
        self.crop_width = checks.side("crop_width", crop_width)
        self.extrapolation_value = extrapolation_value
        self.method = method
        self.box_grad = box_grad
        self.channels_last = channels_last
        self.dtype = dtype

    def forward(self, image: Tensor, boxes: PixelBoxes, box_ind: Indices = None) -> Tensor:
        size = self.crop_height, self.crop_width
        return crop_and_resize(
            image,
            boxes,
            box_ind,
            size,
            method=self.method,
            extrapolation_value=self.extrapolation_value,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
            dtype=self.dtype,
        )


class CropAndResize3d(OptionsModule):
    """Resizes each 3-D box by sampling it on a grid that runs from corner to corner.

    Call it with `(image, boxes, box_ind)`. `roi_ops.crop_and_resize_3d` explains those and the
    options. There, the sides of a crop are `crop_size`, and `box_ind` is `box_indices`.
    """

    dtype = None
    __constants__ = ("dtype",)

    def __init__(
        self,
        crop_depth: int,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
        *,
        method: Method = "bilinear",
        box_grad: bool = False,
        channels_last: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.crop_depth = checks.side("crop_depth", crop_depth)
        self.crop_height = checks.side("crop_height", crop_height)
        self.crop_width = checks.side("crop_width", crop_width)
        self.extrapolation_value = extrapolation_value
        self.method = method
        self.box_grad = box_grad
        self.channels_last = channels_last
        self.dtype = dtype

    def forward(self, image: Tensor, boxes: PixelBoxes, box_ind: Indices = None) -> Tensor:
        size = self.crop_depth, self.crop_height, self.crop_width
        return crop_and_resize_3d(
            image,
            boxes,
            box_ind,
            size,
            method=self.method,
            extrapolation_value=self.extrapolation_value,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
            dtype=self.dtype,
        )
