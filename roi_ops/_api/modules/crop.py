"""The modules of the crops from normalised boxes."""

import torch
from torch import Tensor

from .. import checks
from ..boxes import Indices, PixelBoxes
from ..crop import Method, crop_and_resize, crop_and_resize_3d
from .base import OptionsModule


class CropAndResize(OptionsModule):
    """See `crop_and_resize`."""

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
    """See `crop_and_resize_3d`."""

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
