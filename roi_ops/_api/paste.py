"""The way back: from crops to the images that they were cut from."""

from typing import Any, TypeVar

from torch import Tensor

from .._arguments.boxes import ArrayLike, PixelBoxes
from .._arguments.photo_options import Filter, Fitting, WarpFilter, photo_request
from .._core.conventions import Convention
from .._core.options import Options
from .._dispatch.pastes import paste
from .._export.tracing import traced_whole, unscriptable

Image = TypeVar("Image")


def _options(name: str, convention: int, *, sampling_ratio: int = 1, **own: Any) -> Options:
    """The crops and the image say what the size and the dtype are."""
    request = photo_request(
        name,
        convention,
        output_size=1,
        sampling_ratio=sampling_ratio,
        padding="zeros" if convention == Convention.AFFINE else "border",
        dtype=None,
        channels_last=False,
        fill=0,
        **own,
    )
    return request.options


@unscriptable
@traced_whole
def paste_crops(
    image: Image,
    crops: Tensor,
    boxes: PixelBoxes,
    *,
    alpha: ArrayLike | None = None,
    interpolation: Filter = "bilinear",
    antialias: bool = True,
    inplace: bool = False,
    clip: bool = False,
    fit: Fitting = "stretch",
) -> Image:
    """Resizes each crop to its box and puts it into the image, which undoes `resized_crop`.

    A box covers the pixels whose centres lie in it, and a later box lies over an earlier one. For
    whole pixels this is Pillow's `image.paste(crop.resize(size), box)`.

    Example:
        >>> labels = torch.tensor([[[[1, 2]]]])
        >>> empty = torch.zeros(1, 6, dtype=torch.uint8)
        >>> paste_crops(empty, labels, [[1, 0, 5, 1]], interpolation="nearest").tolist()
        [[0, 1, 1, 2, 2, 0]]

    Args:
        image: one image, or a batch, as for `resized_crop`: a tensor, a numpy array, or a list of
            those. A PIL image must first become an array.
        crops: a `[K, C, h, w]` tensor or a `[K, h, w, C]` array in the image's own units, with a
            crop for each box. int64 crops are labels, and need "nearest".
        boxes: those that made the crops. For one image, `[K, 4]`, whose rows are
            (x1, y1, x2, y2) in pixels. For a batch, a list with one such tensor for each image,
            or `[K, 5]` with the image index first. A box with index -1 pastes nothing.
        alpha: how much of each crop shows, as bool or from 0 to 1: `[K, 1, h, w]`,
            `[K, h, w]`, or one `[h, w]` for all. By default a crop replaces what it covers.
        interpolation: "bilinear", "bicubic", "lanczos" or "area", or "nearest" for labels.
        antialias: whether a crop that shrinks has all of its pixels averaged.
        inplace: whether to write into `image` itself, and not into a copy.
        clip: as the crops were made. Each box is then clipped to its image first.
        fit: as the crops were made. With "center" or "corner", their padding is left out.

    Returns:
        The image with the crops in it, of the same kind, dtype and layout. Integers are rounded and
        saturated.
    """
    options = _options(
        "paste_crops",
        Convention.UNCROPPED,
        interpolation=interpolation,
        antialias=antialias,
        clip=clip,
        fit=fit,
    )
    return paste(image, crops, boxes, alpha=alpha, inplace=inplace, options=options)


@unscriptable
@traced_whole
def paste_crops_3d(
    volume: Image,
    crops: Tensor,
    boxes: PixelBoxes,
    *,
    alpha: ArrayLike | None = None,
    interpolation: Filter = "bilinear",
    antialias: bool = True,
    inplace: bool = False,
) -> Image:
    """Resizes each crop to its box and puts it into the volume, which undoes `resized_crop_3d`.

    It is `paste_crops` on three axes.

    Example:
        >>> empty, organ = torch.zeros(8, 8, 8, dtype=torch.bool), torch.ones(1, 1, 2, 2, 2)
        >>> paste_crops_3d(empty, organ, [[0, 0, 0, 4, 3, 2]]).sum().item()
        24

    Args:
        volume: one volume, or a batch, as for `resized_crop_3d`: a tensor, a numpy array, or a
            list of those.
        crops: a `[K, C, d, h, w]` tensor or a `[K, d, h, w, C]` array in the volume's own units,
            with a crop for each box. int64 crops are labels, and need "nearest".
        boxes: those that made the crops. For one volume, `[K, 6]`, whose rows are
            (x1, y1, z1, x2, y2, z2) in voxels. For a batch, a list with one such tensor for each
            volume, or `[K, 7]` with the volume index first. A box with index -1 pastes nothing.
        alpha: how much of each crop shows, as bool or from 0 to 1: `[K, 1, d, h, w]`,
            `[K, d, h, w]`, or one `[d, h, w]` for all. By default a crop replaces what it covers.
        interpolation: "bilinear", "bicubic", "lanczos" or "area", or "nearest" for labels.
        antialias: whether a crop that shrinks has all of its voxels averaged.
        inplace: whether to write into `volume` itself, and not into a copy.

    Returns:
        The volume with the crops in it, of the same kind, dtype and layout. Integers are rounded
        and saturated.
    """
    options = _options(
        "paste_crops_3d",
        Convention.UNCROPPED,
        interpolation=interpolation,
        antialias=antialias,
        dims=3,
    )
    return paste(volume, crops, boxes, alpha=alpha, inplace=inplace, options=options)


@unscriptable
@traced_whole
def paste_affine(
    image: Image,
    crops: Tensor,
    matrices: PixelBoxes,
    *,
    alpha: ArrayLike | None = None,
    interpolation: WarpFilter = "bilinear",
    sampling_ratio: int = 1,
    inplace: bool = False,
) -> Image:
    """Warps each crop back and blends it into the image, which undoes `crop_affine`.

    The values are those of `cv2.warpAffine` with `WARP_INVERSE_MAP`. A crop fades out over the
    width of one of its own pixels, and a later crop lies over an earlier one.

    Example:
        >>> two_to_the_left = [[1, 0, -2], [0, 1, 0]]
        >>> paste_affine(torch.zeros(1, 5), torch.ones(1, 1, 1, 2), [two_to_the_left]).tolist()
        [[0.0, 0.0, 1.0, 1.0, 0.0]]

    Args:
        image: one image, or a batch, as for `crop_affine`: a tensor, a numpy array, or a list of
            those. A PIL image must first become an array.
        crops: a `[K, C, h, w]` tensor or a `[K, h, w, C]` array in the image's own units, with a
            crop for each matrix. int64 crops are labels, and need "nearest".
        matrices: those that made the crops, so from the image to the crop. For one image,
            `[K, 2, 3]`. For a batch, a list with one such tensor for each image. A singular matrix
            pastes nothing.
        alpha: how much of each crop shows, as bool or from 0 to 1: `[K, 1, h, w]`,
            `[K, h, w]`, or one `[h, w]` for all. By default a crop replaces what it covers.
        interpolation: "bilinear" or "bicubic", or "nearest" for labels.
        sampling_ratio: each pixel is the mean of this many samples along each side. A crop that
            shrinks by some factor needs about that many, or it aliases.
        inplace: whether to write into `image` itself, and not into a copy.

    Returns:
        The image with the crops in it, of the same kind, dtype and layout. Integers are rounded and
        saturated.
    """
    options = _options(
        "paste_affine",
        Convention.AFFINE,
        interpolation=interpolation,
        sampling_ratio=sampling_ratio,
    )
    return paste(image, crops, matrices, alpha=alpha, inplace=inplace, options=options)
