"""Crops of photos and scans, with the pixels that Pillow and OpenCV give."""

from typing import Literal

import torch
from torch import Tensor

from .._core.conventions import CORNERS, INNERMOST_FIRST, Convention, Fit, Interpolation
from .._core.errors import wrong
from .._core.options import Options
from .._geometry.fit import used_cells
from .._geometry.points import corner_weights, is_convex
from . import checks
from .affine import checked_matrices, quads_of
from .boxes import Numbers, PixelBoxes, as_tensor, table_by_itself
from .call import remembered
from .checks import Size
from .finish import PerChannel, checked_finish
from .images import AnyImage, read_images, read_volumes
from .photo_call import photo_crops
from .tracing import traced_whole

Filter = Literal["bilinear", "bicubic", "nearest"]
Padding = Literal["zeros", "border"]
Fitting = Literal["stretch", "center", "corner"]

_FILTERS = {
    "bilinear": Interpolation.LINEAR,
    "bicubic": Interpolation.CUBIC,
    "nearest": Interpolation.NEAREST,
}
_PADDINGS = {"zeros": False, "border": True}
_FITS = {"stretch": Fit.STRETCH, "center": Fit.CENTRE, "corner": Fit.CORNER}


@remembered
def _options(
    name: str,
    convention: int,
    output_size: Size,
    *,
    interpolation: str,
    padding: str,
    channels_last: bool,
    antialias: bool = False,
    sampling_ratio: int = 0,
    fit: str = "stretch",
    dims: int = 2,
) -> Options:
    return Options(
        name=name,
        convention=convention,
        size=checks.size("output_size", output_size, dims),
        scales=[1.0] * dims,
        sampling_ratio=sampling_ratio,
        interpolation=checks.option("interpolation", checks.filter_name(interpolation), _FILTERS),
        antialias=checks.flag("antialias", antialias),
        border=bool(checks.option("padding", padding, _PADDINGS)),
        fit=checks.option("fit", fit, _FITS),
        channels_last=checks.flag("channels_last", channels_last),
    )


def _samples(sampling_ratio: int) -> int:
    samples = checks.sampling_ratio(sampling_ratio)
    if samples < 1:
        raise wrong("sampling_ratio", sampling_ratio, "at least 1")
    return samples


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
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]`
            numpy array, or a PIL image. A batch is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array,
            or a list of images, which may differ in size.
        boxes: for one image, `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels, as in
            `image[y1:y2, x1:x2]`. For a batch, a list with one such tensor for each image, or
            `[K, 5]` with the image index first.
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

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = _options(
        "resized_crop",
        Convention.RESIZED,
        output_size,
        interpolation=interpolation,
        antialias=antialias,
        padding=padding,
        fit=fit,
        channels_last=channels_last,
    )
    images = read_images(image)
    finish = checked_finish(images.parts[0], fill=fill, mean=mean, std=std, dtype=dtype)
    return photo_crops(images, boxes, options, finish, clip=checks.flag("clip", clip))


@traced_whole
def resized_crop_3d(
    volume: Tensor,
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
        volume: one `[C, D, H, W]` tensor, or a batch `[N, C, D, H, W]`.
        boxes: for one volume, `[K, 6]`, whose rows are (x1, y1, z1, x2, y2, z2) in voxels, as in
            `volume[:, z1:z2, y1:y2, x1:x2]`. For a batch, a list with one such tensor for each
            volume, or `[K, 7]` with the volume index first.
        output_size: the (depth, height, width) of each crop, or one number for all three.
        interpolation: "bilinear" or "bicubic", applied along all three axes, or "nearest" for
            labels. That member of torchvision's `InterpolationMode` works too.
        antialias: whether a box that shrinks averages all of its voxels, or reads only the closest
            ones.
        padding: what lies outside the volume: "zeros" for `fill`, or "border" for a copy of the
            closest voxel.
        dtype: the result's dtype. By default it is that of a floating-point volume, and otherwise
            float32. An integer dtype rounds and saturates, and has no gradient.
        fill: the value outside the volume, such as -1024 for air in a CT scan. One number, or one
            for each channel.
        channels_last: whether the result has the `torch.channels_last_3d` memory format. By default
            it is contiguous.

    Returns:
        A `[K, C, depth, height, width]` tensor for K boxes.
    """
    options = _options(
        "resized_crop_3d",
        Convention.RESIZED,
        output_size,
        interpolation=interpolation,
        antialias=antialias,
        padding=padding,
        channels_last=channels_last,
        dims=3,
    )
    volumes = read_volumes(volume)
    finish = checked_finish(volumes.parts[0], fill=fill, mean=None, std=None, dtype=dtype)
    return photo_crops(volumes, boxes, options, finish)


@traced_whole
def crop_quads(
    image: AnyImage,
    quads: PixelBoxes,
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
) -> Tensor:
    """Straightens each quadrilateral into a rectangle, as `cv2.warpPerspective` does.

    Example:
        >>> page = numpy.zeros((600, 800), numpy.uint8)
        >>> line = [[100, 110], [400, 100], [401, 130], [101, 140]]
        >>> crop_quads(page, [line], (48, 320)).shape
        torch.Size([1, 1, 48, 320])

    Args:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]`
            numpy array, or a PIL image. A batch is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array,
            or a list of images, which may differ in size.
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

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = _options(
        "crop_quads",
        Convention.QUAD,
        output_size,
        interpolation=interpolation,
        sampling_ratio=_samples(sampling_ratio),
        padding=padding,
        fit=fit,
        channels_last=channels_last,
    )
    images = read_images(image)
    finish = checked_finish(images.parts[0], fill=fill, mean=mean, std=std, dtype=dtype)
    return photo_crops(images, quads, options, finish)


@traced_whole
def crop_affine(
    image: AnyImage,
    matrices: PixelBoxes,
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
) -> Tensor:
    """Computes `cv2.warpAffine(image, matrix, (width, height))` for each of many matrices.

    Example:
        >>> image = torch.arange(6.0).view(1, 1, 6)
        >>> two_to_the_left = [[1, 0, -2], [0, 1, 0]]
        >>> crop_affine(image, [two_to_the_left], (1, 2)).tolist()
        [[[[2.0, 3.0]]]]

    Args:
        image: one image, or a batch. One image is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]`
            numpy array, or a PIL image. A batch is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array,
            or a list of images, which may differ in size.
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
            float32. An integer dtype rounds and saturates, and has no gradient.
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
    options = _options(
        "crop_affine",
        Convention.QUAD,
        output_size,
        interpolation=interpolation,
        sampling_ratio=_samples(sampling_ratio),
        padding=padding,
        channels_last=channels_last,
    )
    images = read_images(image)
    finish = checked_finish(images.parts[0], fill=fill, mean=mean, std=std, dtype=dtype)
    if images.is_single:
        quads = quads_of(checked_matrices("matrices", matrices), options.size)
        return photo_crops(images, quads, options, finish)
    if not isinstance(matrices, (list, tuple)):
        if images.batch_size() != 1:
            raise wrong("matrices", "one array", "a list with a [K, 2, 3] for each image")
        matrices = [matrices]
    tables = [checked_matrices(f"matrices[{i}]", each) for i, each in enumerate(matrices)]
    if tables:
        counts = [each.shape[0] for each in tables]
        tables = list(quads_of(torch.cat(tables), options.size).split(counts))
    return photo_crops(images, tables, options, finish)


@traced_whole
def fitted_boxes(boxes: Numbers, output_size: Size, fit: Fitting) -> Tensor:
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
    size, kind = checks.size("output_size", output_size, dims=2), checks.option("fit", fit, _FITS)
    given = as_tensor("boxes", boxes)
    are_quads = given.dim() == 3 or (given.dim() == 2 and given.shape[1] in (5, 8))
    table = table_by_itself("boxes", boxes, CORNERS if are_quads else INNERMOST_FIRST).detach()
    values = table.unbind(1)
    if are_quads:
        has_area = is_convex(corner_weights(values[::2], values[1::2]))
    else:
        x1, y1, x2, y2 = values
        has_area = (x2 > x1) & (y2 > y1) & (table.abs() < torch.inf).all(1)
    rows, columns = used_cells(values, size, kind)
    ends = [columns.first, rows.first, columns.first + columns.number, rows.first + rows.number]
    return torch.where(has_area[:, None], torch.stack(ends, 1), 0.0).long()
