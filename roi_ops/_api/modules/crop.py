"""The modules of the crops from normalised boxes."""

import torch
from torch import Tensor

from .. import checks
from ..boxes import Indices, PixelBoxes
from ..crop import Method, crop_and_resize, crop_and_resize_3d
from .base import OptionsModule


class CropAndResize(OptionsModule):
    """Resizes each box by sampling it on a grid that runs from corner to corner.

    This is the module form of `crop_and_resize`. It gives the numbers of
    `tf.image.crop_and_resize`, and does not antialias.

    Args:
        crop_height: the height of each crop.
        crop_width: the width of each crop.
        extrapolation_value: the value of a sample that falls outside the image.
        method: "bilinear" or "nearest".
        box_grad: whether the boxes get a gradient. That needs "bilinear".
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.

    Call with:
        image: the images or feature maps, `[N, C, H, W]`.
        boxes: `[K, 4]`, whose rows are (y1, x1, y2, x2), with y first. Coordinates are normalised:
            0 is the centre of the first pixel and 1 that of the last. With y1 > y2 or x1 > x2 the
            crop is flipped.
        box_ind: `[K]`, the index of each box's image in the batch; -1 gives zeros. With None,
            `boxes` is a list with one `[L, 4]` tensor for each image.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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

    This is the module form of `crop_and_resize_3d`. To cut out patches of whole voxels, use
    `resized_crop_3d`, which copies them exactly.

    Args:
        crop_depth: the depth of each crop.
        crop_height: the height of each crop.
        crop_width: the width of each crop.
        extrapolation_value: the value of a sample that falls outside the volume.
        method: "bilinear", which is linear along all three axes, or "nearest".
        box_grad: whether the boxes get a gradient. That needs "bilinear".
        channels_last: whether the result has the `torch.channels_last_3d` memory format. By default
            it is contiguous.
        dtype: the result's dtype. By default it is that of a floating-point volume, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.

    Call with:
        image: the volumes, `[N, C, D, H, W]`.
        boxes: `[K, 6]`, whose rows are (z1, y1, x1, z2, y2, x2), with z first. Coordinates are
            normalised: 0 is the centre of the first voxel and 1 that of the last.
        box_ind: `[K]`, the index of each box's volume in the batch; -1 gives zeros. With None,
            `boxes` is a list with one `[L, 6]` tensor for each volume.

    Returns:
        A `[K, C, depth, height, width]` tensor for K boxes.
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
