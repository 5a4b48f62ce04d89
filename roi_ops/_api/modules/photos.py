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
    """Cuts each box out of a photo and resizes it, as Pillow's `crop(box).resize(size)` does.

    This is the module form of `resized_crop`.

    Args:
        output_size: the (height, width) of each crop, or one number for both. OpenCV and Pillow put
            the width first.
        interpolation: "bilinear", "bicubic" or "nearest", or that member of torchvision's
            `InterpolationMode`.
        antialias: True averages all the pixels of a box that shrinks, as Pillow does. False reads
            only the closest ones, as `cv2.resize` does.
        padding: what lies outside the image: "zeros" for `fill`, or "border" for a copy of the
            closest pixel.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.
        clip: whether each box is first cut down to the part that lies in its image.
        fit: "stretch" fills the whole crop. "center" and "corner" keep the aspect ratio, and put
            the picture in the middle or at the top left. `fitted_boxes` says where.
        fill: the value outside the image, around a fitted picture, and in a box that has no area or
            has index -1. One number or one for each channel, in the image's own units.
        mean: is subtracted from the result. One number, or one for each channel. With `mean` or
            `std`, a uint8 image is first divided by 255.
        std: then divides the result. One number, or one for each channel.

    Call with:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]`
            numpy array, or a PIL image. A batch is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array,
            or a list of images, which may differ in size.
        boxes: for one image, `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels, as in
            `image[y1:y2, x1:x2]`. For a batch, a list with one such tensor for each image, or
            `[K, 5]` with the image index first.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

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
    """Straightens each quadrilateral into a rectangle, as `cv2.warpPerspective` does.

    This is the module form of `crop_quads`.

    Args:
        output_size: the (height, width) of each crop, or one number for both. OpenCV and Pillow put
            the width first.
        interpolation: "bilinear", "bicubic" or "nearest", or that member of torchvision's
            `InterpolationMode`.
        sampling_ratio: the number of samples along each side of an output pixel. More than 1
            antialiases.
        padding: what lies outside the image: "zeros" for `fill`, or "border" for a copy of the
            closest pixel.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.
        fit: "stretch" fills the whole crop. "center" and "corner" keep the aspect ratio of the
            quad's longer edges, and put the picture in the middle or at the top left.
            `fitted_boxes` says where.
        fill: the value outside the image, around a fitted picture, and in a quad that is not convex
            or has index -1. One number or one for each channel, in the image's own units.
        mean: is subtracted from the result. One number, or one for each channel. With `mean` or
            `std`, a uint8 image is first divided by 255.
        std: then divides the result. One number, or one for each channel.

    Call with:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]`
            numpy array, or a PIL image. A batch is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array,
            or a list of images, which may differ in size.
        quads: for one image, `[K, 4, 2]` or `[K, 8]`: the (x, y) of the corners that become the top
            left, top right, bottom right and bottom left. They are in pixels, with (0, 0) at the
            outer corner of the first pixel. For a batch, a list with one such tensor for each
            image, or `[K, 9]` with the image index first.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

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
    """Computes `cv2.warpAffine(image, matrix, (width, height))` for each of many matrices.

    This is the module form of `crop_affine`.

    Args:
        output_size: the (height, width) of each crop, or one number for both. OpenCV and Pillow put
            the width first.
        interpolation: "bilinear", "bicubic" or "nearest", or that member of torchvision's
            `InterpolationMode`.
        sampling_ratio: the number of samples along each side of an output pixel. More than 1
            antialiases.
        padding: what lies outside the image: "zeros" for `fill`, or "border" for a copy of the
            closest pixel.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.
        fill: the value outside the image, and for a singular matrix. One number or one for each
            channel, in the image's own units.
        mean: is subtracted from the result. One number, or one for each channel. With `mean` or
            `std`, a uint8 image is first divided by 255.
        std: then divides the result. One number, or one for each channel.

    Call with:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]`
            numpy array, or a PIL image. A batch is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array,
            or a list of images, which may differ in size.
        matrices: for one image, `[K, 2, 3]`. For a batch, a list with one such tensor for each
            image. A matrix takes (x, y, 1) in the image to (x, y) in the crop. Both are in pixels,
            with (0, 0) at the centre of the first pixel.

    Returns:
        A `[K, C, height, width]` tensor for K matrices.
    """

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
