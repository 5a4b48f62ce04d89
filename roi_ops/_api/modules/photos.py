"""The modules of the photo ops."""

import torch
from torch import Tensor

from ..boxes import PixelBoxes
from ..checks import Size
from ..photos import Filter, Padding, crop_quads, resized_crop
from .base import OptionsModule


class ResizedCrop(OptionsModule):
    """See `resized_crop`."""

    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        antialias: bool = True,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.interpolation = interpolation
        self.antialias = antialias
        self.padding = padding
        self.dtype = dtype
        self.channels_last = channels_last

    def forward(self, image: Tensor, boxes: PixelBoxes) -> Tensor:
        return resized_crop(
            image,
            boxes,
            self.output_size,
            interpolation=self.interpolation,
            antialias=self.antialias,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
        )


class CropQuads(OptionsModule):
    """See `crop_quads`."""

    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        sampling_ratio: int = 1,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.interpolation = interpolation
        self.sampling_ratio = sampling_ratio
        self.padding = padding
        self.dtype = dtype
        self.channels_last = channels_last

    def forward(self, image: Tensor, quads: PixelBoxes) -> Tensor:
        return crop_quads(
            image,
            quads,
            self.output_size,
            interpolation=self.interpolation,
            sampling_ratio=self.sampling_ratio,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
        )
