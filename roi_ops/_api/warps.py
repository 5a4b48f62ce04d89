"""Crops of photos through perspective and affine transforms, as in OpenCV."""

import torch
from torch import Tensor

from .._arguments import checks
from .._arguments.boxes import ArrayLike, PixelBoxes, table_by_itself
from .._arguments.checks import Size
from .._arguments.images import AnyImage
from .._arguments.module import OptionsModule
from .._arguments.photo_options import Fitting, Padding, PerChannel, WarpFilter, photo_request
from .._backends.choice import kernels_for
from .._core.conventions import INNERMOST_FIRST, Convention
from .._core.errors import wrong
from .._dispatch.photos import photo_crops
from .._export.tracing import traced_whole


@traced_whole
def crop_quads(
    image: AnyImage,
    quads: PixelBoxes,
    output_size: Size,
    *,
    interpolation: WarpFilter = "bilinear",
    sampling_ratio: int = 1,
    padding: Padding = "zeros",
    dtype: torch.dtype | None = None,
    channels_last: bool = False,
    fit: Fitting = "stretch",
    fill: PerChannel = 0,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
) -> Tensor:
    """Straightens each quadrilateral into a rectangle, as `cv2.warpPerspective` does.

    Example:
        >>> page = numpy.zeros((600, 800), numpy.uint8)
        >>> line = [[100, 110], [400, 100], [401, 130], [101, 140]]
        >>> crop_quads(page, [line], (48, 320)).shape
        torch.Size([1, 1, 48, 320])

    Args:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` numpy
            array, a `[H, W]` of either, or a PIL image. A batch is a `[N, C, H, W]` tensor, a
            `[N, H, W, C]` array, or a list of images, which may differ in size.
        quads: for one image, `[K, 4, 2]` or `[K, 8]`: the (x, y) of the corners that become the top
            left, top right, bottom right and bottom left. They are in pixels, with (0, 0) at the
            outer corner of the first pixel. For a batch, a list with one such tensor for each
            image, or `[K, 9]` with the image index first.
        output_size: the (height, width) of each crop, or one number for both. OpenCV and Pillow put
            the width first.
        interpolation: "bilinear", "bicubic" or "nearest", or that member of torchvision's
            `InterpolationMode`.
        sampling_ratio: the number of samples along each side of an output pixel. More than 1
            antialiases.
        padding: what lies outside the image: "zeros" for `fill`, or "border" for a copy of the
            closest pixel.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32, but "nearest" keeps integers of 32 or 64 bits as integers. An integer dtype
            rounds and saturates, and has no gradient.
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

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    request = photo_request(
        "crop_quads",
        Convention.QUAD,
        output_size,
        interpolation=interpolation,
        sampling_ratio=sampling_ratio,
        padding=padding,
        fit=fit,
        channels_last=channels_last,
        dtype=dtype,
        fill=fill,
        mean=mean,
        std=std,
    )
    return photo_crops(image, quads, request)


@traced_whole
def crop_affine(
    image: AnyImage,
    matrices: PixelBoxes,
    output_size: Size,
    *,
    interpolation: WarpFilter = "bilinear",
    sampling_ratio: int = 1,
    padding: Padding = "zeros",
    dtype: torch.dtype | None = None,
    channels_last: bool = False,
    fill: PerChannel = 0,
    mean: PerChannel | None = None,
    std: PerChannel | None = None,
) -> Tensor:
    """Computes `cv2.warpAffine(image, matrix, (width, height))` for each of many matrices.

    Example:
        >>> image = torch.arange(6.0).view(1, 1, 6)
        >>> two_to_the_left = [[1, 0, -2], [0, 1, 0]]
        >>> crop_affine(image, [two_to_the_left], (1, 2)).tolist()
        [[[[2.0, 3.0]]]]

    Args:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` numpy
            array, a `[H, W]` of either, or a PIL image. A batch is a `[N, C, H, W]` tensor, a
            `[N, H, W, C]` array, or a list of images, which may differ in size.
        matrices: for one image, `[K, 2, 3]`. For a batch, a list with one such tensor for each
            image. A matrix takes (x, y, 1) in the image to (x, y) in the crop. Both are in pixels,
            with (0, 0) at the centre of the first pixel.
        output_size: the (height, width) of each crop, or one number for both. OpenCV and Pillow put
            the width first.
        interpolation: "bilinear", "bicubic" or "nearest", or that member of torchvision's
            `InterpolationMode`.
        sampling_ratio: the number of samples along each side of an output pixel. More than 1
            antialiases.
        padding: what lies outside the image: "zeros" for `fill`, or "border" for a copy of the
            closest pixel.
        dtype: the result's dtype. By default it is that of a floating-point image, and otherwise
            float32, but "nearest" keeps integers of 32 or 64 bits as integers. An integer dtype
            rounds and saturates, and has no gradient.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.
        fill: the value outside the image, and for a singular matrix. One number or one for each
            channel, in the image's own units.
        mean: is subtracted from the result. One number, or one for each channel. With `mean` or
            `std`, a uint8 image is first divided by 255.
        std: then divides the result. One number, or one for each channel.

    Returns:
        A `[K, C, height, width]` tensor for K matrices.
    """
    request = photo_request(
        "crop_affine",
        Convention.AFFINE,
        output_size,
        interpolation=interpolation,
        sampling_ratio=sampling_ratio,
        padding=padding,
        channels_last=channels_last,
        dtype=dtype,
        fill=fill,
        mean=mean,
        std=std,
    )
    return photo_crops(image, matrices, request)


@traced_whole
def affine_from_boxes(boxes: ArrayLike, output_size: Size, *, margin: float = 1.0) -> Tensor:
    """Makes the matrices with which top-down pose models, such as mmpose's, crop their boxes.

    Each box is scaled by `margin` about its centre. One side then grows until the box has the
    output's aspect ratio, and the centre goes to `(width / 2, height / 2)`.

    Example:
        >>> affine_from_boxes([[10, 10, 30, 50]], output_size=(80, 60)).tolist()
        [[[2.0, 0.0, -10.0], [0.0, 2.0, -20.0]]]

    Args:
        boxes: `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels of the image.
        output_size: the (height, width) of each crop, or one number for both.
        margin: the factor on the sides of each box. 1.25 leaves some room around a person.

    Returns:
        A `[K, 2, 3]` tensor for `crop_affine` or `cv2.warpAffine`. It is float64 if the boxes are,
        and otherwise float32. A box that is only a point gets zeros.
    """
    height, width = checks.size("output_size", output_size, dims=2)
    if checks.scale("margin", margin) <= 0:
        raise wrong("margin", margin, "a positive number")
    table = table_by_itself("boxes", boxes, INNERMOST_FIRST)
    if kernels := kernels_for(table):
        return kernels.affine_from_boxes(table, (height, width), float(margin))
    x1, y1, x2, y2 = table.unbind(1)
    pixels_for_a_cell = torch.maximum((x2 - x1) / width, (y2 - y1) / height) * float(margin)
    # Not `<=`, which in ONNX's opset 11 is true for NaN.
    has_no_size = (pixels_for_a_cell < 0) | (pixels_for_a_cell == 0)
    scale = 1 / torch.where(has_no_size, 1.0, pixels_for_a_cell)
    zero = torch.zeros_like(scale)
    to_x = torch.stack([scale, zero, width / 2 - scale * (x1 + x2) / 2], 1)
    to_y = torch.stack([zero, scale, height / 2 - scale * (y1 + y2) / 2], 1)
    return torch.where(has_no_size[:, None, None], 0.0, torch.stack([to_x, to_y], 1))


class CropQuads(OptionsModule):
    """Straightens each quadrilateral into a rectangle, as `cv2.warpPerspective` does.

    Call it with `(image, quads)`. `roi_ops.crop_quads` explains those and the options.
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
        interpolation: WarpFilter = "bilinear",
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

    Call it with `(image, matrices)`. `roi_ops.crop_affine` explains those and the options.
    """

    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: WarpFilter = "bilinear",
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
