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
    """Cuts out each box and resizes it, as Pillow's `image.crop(box).resize(size)` does.

    Args:
        image: one image, which is a `[C, H, W]` tensor, a `[H, W, C]` or `[H, W]` numpy array, or a
            PIL image. Or a batch, which is a `[N, C, H, W]` tensor, a `[N, H, W, C]` array, or a
            list of images of any sizes.
        boxes: for one image, `[K, 4]` of x1, y1, x2, y2, where pixel `j` covers `[j, j + 1)`. For a
            batch, a list with such a table for each image, or `[K, 5]` with the index first.
        output_size: height and width, or one number for both.
        interpolation: "bilinear", "bicubic" or "nearest".
        antialias: whether the filter widens to cover every pixel of a box that shrinks. Pillow's
            does, and that of `cv2.resize` does not.
        padding: what lies beyond the image: "zeros" for `fill`, or "border" for its nearest pixel.
        dtype: the result's. By default it is float32, or the image's if that is a float. An integer
            one rounds and saturates, and has no gradient.
        channels_last: whether the result has that memory format.
        clip: whether each box is first cut down to its image.
        fit: "stretch" fills the output. "center" and "corner" keep the box's aspect, and put it in
            the middle or at the top left; `fitted_boxes` says where.
        fill: one number, or one for each channel, in the image's own units. It stands beyond the
            image, around a fitted box, and in a box without area or with index -1.
        mean, std: one number, or one for each channel, for `(value - mean) / std`. A uint8 image is
            first divided by 255.

    Returns:
        `[K, C, *output_size]`.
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
    """Cuts out each box of a volume and resizes it. Whole voxels at their own size are copied.

    Args:
        volume: `[C, D, H, W]`, or a batch `[N, C, D, H, W]`.
        boxes: for one volume, `[K, 6]` of x1, y1, z1, x2, y2, z2, where voxel `j` covers
            `[j, j + 1)`, x runs along W and z along D. For a batch, a list with such a table for
            each volume, or `[K, 7]` with the volume's index first.
        output_size: depth, height and width, or one number for all three.
        interpolation: "bilinear" or "bicubic" along each axis, or "nearest" for labels.
        antialias: whether the filter widens to cover every voxel of a box that shrinks.
        padding: what lies beyond the volume: "zeros" for `fill`, or "border" for its nearest voxel.
        dtype: the result's. By default it is float32, or the volume's if that is a float.
        fill: one number, or one for each channel, such as -1024 for air in a CT scan.
        channels_last: whether the result has the `channels_last_3d` memory format.

    Returns:
        `[K, C, *output_size]`.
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
    """Straightens each quadrilateral to a rectangle, as `cv2.warpPerspective` does.

    Args:
        image: one image or a batch, as a tensor, a numpy array, a PIL image or a list of those.
        quads: for one image, `[K, 4, 2]` or `[K, 8]`: x, y of the corners that become the top left,
            top right, bottom right and bottom left, where pixel `j` covers `[j, j + 1)`. For a
            batch, a list with such a table for each image, or `[K, 9]` with the image's index
            first. A quad that is not convex gives `fill`.
        output_size: height and width, or one number for both.
        sampling_ratio: samples along each side of an output pixel. More than 1 antialiases.
        fit: "center" and "corner" keep the aspect of the quad's longer edges.

    The other arguments are those of `resized_crop`.

    Returns:
        `[K, C, *output_size]`.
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
    """Gives `cv2.warpAffine(image, matrix, (width, height))` for each matrix.

    Args:
        image: one image or a batch, as a tensor, a numpy array, a PIL image or a list of those.
        matrices: for one image, `[K, 2, 3]`. For a batch, a list with one of those for each image.
            A matrix takes x, y, 1 in the image to x, y in the crop, with pixel `j` at `j` in both.
            A singular one gives `fill`.
        output_size: height and width, or one number for both. OpenCV has the width first.
        sampling_ratio: samples along each side of an output pixel. More than 1 antialiases.

    The other arguments are those of `resized_crop`.

    Returns:
        `[K, C, *output_size]`.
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
    """Where `resized_crop` and `crop_quads` put each box within its crop.

    Args:
        boxes: `[K, 4]` of x1, y1, x2, y2, or quads as `[K, 4, 2]` or `[K, 8]`. For a call with
            `clip=True`, give the clipped boxes.
        output_size: height and width of the crops, or one number for both.
        fit: "stretch", "center" or "corner".

    Returns:
        int64 `[K, 4]` of x1, y1, x2, y2 in the crop, so that `crop[:, y1:y2, x1:x2]` is the part
        that is not fill. A box without area gets zeros.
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
