"""Crops of boxes in photos and scans, with the pixels that Pillow and OpenCV give."""

import torch
from torch import Tensor

from .._arguments import checks
from .._arguments.bounding_boxes import has_format
from .._arguments.boxes import ArrayLike, PixelBoxes, as_tensor, table_by_itself
from .._arguments.checks import Size
from .._arguments.images import AnyImage
from .._arguments.module import OptionsModule
from .._arguments.photo_options import FITS, Filter, Fitting, Padding, PerChannel, photo_request
from .._backends.choice import kernels_for
from .._core.conventions import CORNERS, INNERMOST_FIRST, Convention
from .._core.errors import wrong_shape
from .._dispatch.photos import photo_crops
from .._export.tracing import traced_whole
from .._geometry.fit import used_cells
from .._geometry.points import corner_weights, is_convex


@traced_whole
def resized_crop(
    image: AnyImage,
    boxes: PixelBoxes,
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
) -> Tensor:
    """Cuts each box out of a photo and resizes it, as Pillow's `crop(box).resize(size)` does.

    Example:
        >>> frame = numpy.zeros((720, 1280, 3), numpy.uint8)
        >>> resized_crop(frame, [[40, 60, 240, 660]], (256, 128), mean=0.5, std=0.25).shape
        torch.Size([1, 3, 256, 128])

    Args:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` numpy
            array, a `[H, W]` of either, or a PIL image. A batch is a `[N, C, H, W]` tensor, a
            `[N, H, W, C]` array, or a list of images, which may differ in size.
        boxes: for one image, `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels, as in
            `image[y1:y2, x1:x2]`. For a batch, a list with one such tensor for each image, or
            `[K, 5]` with the image index first.
        output_size: the (height, width) of each crop, or one number for both. OpenCV and Pillow put
            the width first.
        interpolation: "bilinear", "bicubic", "nearest" or "lanczos", or that member of
            torchvision's `InterpolationMode` or Pillow's `Resampling`. "area" is the mean over the
            part of the box that an output pixel covers, as `cv2.INTER_AREA` gives when it shrinks.
        antialias: True averages all the pixels of a box that shrinks, as Pillow does. False reads
            only the closest ones, as `cv2.resize` does. "area" always averages.
        padding: what lies outside the image: "zeros" for `fill`, or "border" for a copy of the
            closest pixel.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32, but "nearest" keeps integers of 32 or 64 bits as integers. An integer dtype
            rounds and saturates, and has no gradient.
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

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    request = photo_request(
        "resized_crop",
        Convention.RESIZED,
        output_size,
        interpolation=interpolation,
        antialias=antialias,
        padding=padding,
        fit=fit,
        channels_last=channels_last,
        dtype=dtype,
        fill=fill,
        clip=clip,
        mean=mean,
        std=std,
    )
    return photo_crops(image, boxes, request)


@traced_whole
def resized_crop_3d(
    volume: AnyImage,
    boxes: PixelBoxes,
    output_size: Size,
    *,
    interpolation: Filter = "bilinear",
    antialias: bool = True,
    padding: Padding = "zeros",
    dtype: torch.dtype | None = None,
    fill: PerChannel = 0,
    channels_last: bool = False,
) -> Tensor:
    """Cuts each box out of a volume and resizes it.

    A box of whole voxels that has the output's size is copied exactly.

    Example:
        >>> scan = torch.full((1, 8, 8, 8), 40, dtype=torch.int16)
        >>> resized_crop_3d(scan, [[-1, 0, 0, 2, 1, 1]], (1, 1, 3), fill=-1024).flatten().tolist()
        [-1024.0, 40.0, 40.0]

    Args:
        volume: one volume, or a batch. One volume is a `[C, D, H, W]` tensor, a `[D, H, W, C]`
            numpy array, or a `[D, H, W]` of either. A batch has one more dimension in front, or is
            a list of volumes, which may differ in size.
        boxes: for one volume, `[K, 6]`, whose rows are (x1, y1, z1, x2, y2, z2) in voxels, as in
            `volume[:, z1:z2, y1:y2, x1:x2]`. For a batch, a list with one such tensor for each
            volume, or `[K, 7]` with the volume index first.
        output_size: the (depth, height, width) of each crop, or one number for all three.
        interpolation: "bilinear", "bicubic", "lanczos" or "area", applied along all three axes,
            or "nearest" for labels. That member of torchvision's `InterpolationMode` works too.
        antialias: whether a box that shrinks averages all of its voxels, or reads only the closest
            ones.
        padding: what lies outside the volume: "zeros" for `fill`, or "border" for a copy of the
            closest voxel.
        dtype: the result's dtype. By default it is that of a floating-point volume, and otherwise
            float32, but "nearest" keeps integers of 32 or 64 bits as integers. An integer dtype
            rounds and saturates, and has no gradient.
        fill: the value outside the volume, such as -1024 for air in a CT scan. One number, or one
            for each channel.
        channels_last: whether the result has the `torch.channels_last_3d` memory format. By default
            it is contiguous.

    Returns:
        A `[K, C, depth, height, width]` tensor for K boxes.
    """
    request = photo_request(
        "resized_crop_3d",
        Convention.RESIZED,
        output_size,
        interpolation=interpolation,
        antialias=antialias,
        padding=padding,
        channels_last=channels_last,
        dims=3,
        dtype=dtype,
        fill=fill,
    )
    return photo_crops(volume, boxes, request)


@traced_whole
def fitted_boxes(boxes: ArrayLike, output_size: Size, fit: Fitting) -> Tensor:
    """Says where `resized_crop` and `crop_quads` put each picture within its crop.

    Example:
        >>> fitted_boxes([[0, 0, 1280, 720]], 640, fit="center").tolist()
        [[0, 140, 640, 500]]

    Args:
        boxes: `[K, 4]` of (x1, y1, x2, y2) in pixels, or quads as `[K, 4, 2]` or `[K, 8]`. For a
            call with `clip=True`, give the clipped boxes.
        output_size: the (height, width) of each crop, or one number for both.
        fit: "stretch", "center" or "corner", as in that call.

    Returns:
        An int64 `[K, 4]` tensor of (x1, y1, x2, y2), such that `crop[:, y1:y2, x1:x2]` is the
        picture and the rest is `fill`. A box without area gets zeros.
    """
    size, kind = checks.size("output_size", output_size, dims=2), checks.option("fit", fit, FITS)
    given = as_tensor("boxes", boxes)
    width = given.shape[1] if given.dim() == 2 else None
    if width in (5, 9) and not has_format(given):
        raise wrong_shape("boxes", given, "[K, 4] boxes or [K, 8] quads, without the image index")
    are_quads = given.dim() > 2 or width in (5, 8)
    table = table_by_itself("boxes", given, CORNERS if are_quads else INNERMOST_FIRST)
    table = table.detach().float()
    if kernels := kernels_for(table):
        return kernels.fitted_boxes(table, size, kind)
    values = table.unbind(1)
    if are_quads:
        has_area = is_convex(corner_weights(values[::2], values[1::2]))
    else:
        x1, y1, x2, y2 = values
        has_area = (x2 > x1) & (y2 > y1) & (table.abs() < torch.inf).all(1)
    rows, columns = used_cells(values, size, kind)
    ends = [columns.first, rows.first, columns.first + columns.number, rows.first + rows.number]
    return torch.where(has_area[:, None], torch.stack(ends, 1), 0.0).long()


class ResizedCrop(OptionsModule):
    """Cuts each box out of a photo and resizes it, as Pillow's `crop(box).resize(size)` does.

    Call it with `(image, boxes)`. `roi_ops.resized_crop` explains those and the options.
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
