"""The modules of the photo ops."""

import torch
from torch import Tensor

from .. import checks
from ..boxes import PixelBoxes
from ..checks import Size
from ..finish import PerChannel
from ..images import AnyImage
from ..photos import Filter, Fitting, Padding, crop_affine, crop_quads, resized_crop
from .base import OptionsModule


class ResizedCrop(OptionsModule):
    """See `resized_crop`."""

    clip = False
    fit: Fitting = "stretch"
    fill: PerChannel = 0.0
    mean = None
    std = None
    __constants__ = "clip", "fit", "fill", "mean", "std"

    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        antialias: bool = True,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        clip: bool = False,
        fit: Fitting = "stretch",
        fill: PerChannel = 0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.interpolation = checks.filter_name(interpolation)
        self.antialias = antialias
        self.padding = padding
        self.dtype = dtype
        self.channels_last = channels_last
        self.clip = clip
        self.fit = fit
        self.fill = checks.numbers("fill", fill)
        self.mean = None if mean is None else checks.numbers("mean", mean)
        self.std = None if std is None else checks.numbers("std", std)

    def forward(self, image: AnyImage, boxes: PixelBoxes) -> Tensor:
        return resized_crop(
            image,
            boxes,
            self.output_size,
            interpolation=self.interpolation,
            antialias=self.antialias,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
            clip=self.clip,
            fit=self.fit,
            fill=self.fill,
            mean=self.mean,
            std=self.std,
        )


class CropQuads(OptionsModule):
    """See `crop_quads`."""

    fit: Fitting = "stretch"
    fill: PerChannel = 0.0
    mean = None
    std = None
    __constants__ = "fit", "fill", "mean", "std"

    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        sampling_ratio: int = 1,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        fit: Fitting = "stretch",
        fill: PerChannel = 0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.interpolation = checks.filter_name(interpolation)
        self.sampling_ratio = sampling_ratio
        self.padding = padding
        self.dtype = dtype
        self.channels_last = channels_last
        self.fit = fit
        self.fill = checks.numbers("fill", fill)
        self.mean = None if mean is None else checks.numbers("mean", mean)
        self.std = None if std is None else checks.numbers("std", std)

    def forward(self, image: AnyImage, quads: PixelBoxes) -> Tensor:
        return crop_quads(
            image,
            quads,
            self.output_size,
            interpolation=self.interpolation,
            sampling_ratio=self.sampling_ratio,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
            fit=self.fit,
            fill=self.fill,
            mean=self.mean,
            std=self.std,
        )


class CropAffine(OptionsModule):
    """See `crop_affine`."""

    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        sampling_ratio: int = 1,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        fill: PerChannel = 0,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.interpolation = checks.filter_name(interpolation)
        self.sampling_ratio = sampling_ratio
        self.padding = padding
        self.dtype = dtype
        self.channels_last = channels_last
        self.fill = checks.numbers("fill", fill)
        self.mean = None if mean is None else checks.numbers("mean", mean)
        self.std = None if std is None else checks.numbers("std", std)

    def forward(self, image: AnyImage, matrices: PixelBoxes) -> Tensor:
        return crop_affine(
            image,
            matrices,
            self.output_size,
            interpolation=self.interpolation,
            sampling_ratio=self.sampling_ratio,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
            fill=self.fill,
            mean=self.mean,
            std=self.std,
        )
