"""Crops of images, with the pixels that Pillow and OpenCV give."""

from typing import Any, Literal

import torch
from torch import Tensor

from .._core.conventions import TRAITS, Convention, Interpolation
from .._core.options import Options
from . import checks
from .boxes import PixelBoxes, argument_name, coordinates
from .call import crops_of
from .checks import Size
from .tracing import traced_whole

Filter = Literal["bilinear", "bicubic", "nearest"]
Padding = Literal["zeros", "border"]

_FILTERS = {
    "bilinear": Interpolation.LINEAR,
    "bicubic": Interpolation.CUBIC,
    "nearest": Interpolation.NEAREST,
}
_PADDINGS = {"zeros": False, "border": True}


def _options(
    name: str, convention: int, size: Size, interpolation: str, padding: str, last: bool, **own: Any
) -> Options:
    return Options(
        convention,
        checks.size("output_size", size, 2),
        [1.0, 1.0],
        interpolation=checks.option("interpolation", interpolation, _FILTERS),
        border=bool(checks.option("padding", padding, _PADDINGS)),
        channels_last=checks.flag("channels_last", last),
        name=name,
        **own,
    )


def _crops(image: Tensor, boxes: Any, options: Options, dtype: torch.dtype | None) -> Tensor:
    if checks.tensor("image", image).dim() == 3:
        image, form = image[None], TRAITS[options.convention][0]
        boxes = [coordinates(argument_name(form), boxes, form, image)]
    elif image.dim() != 4:
        raise checks.wrong_shape("image", image, "[N, C, H, W] or [C, H, W]")
    return crops_of({"image": image}, boxes, options, dtype=dtype)


@traced_whole
def resized_crop(
    image: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    *,
    interpolation: Filter = "bilinear",
    antialias: bool = True,
    padding: Padding = "zeros",
    dtype: torch.dtype | None = None,
    channels_last: bool = False,
) -> Tensor:
    """Cuts out each box and resizes it, as Pillow's `image.crop(box).resize(size)` does.

    Args:
        image: `[N, C, H, W]`, or one `[C, H, W]`, with any strides.
        boxes: as in `roi_align`; for one image, `[K, 4]` of x1, y1, x2, y2. Pixel `j` covers
            `[j, j + 1)`.
        output_size: height and width, or one number for both.
        interpolation: "bilinear", "bicubic" or "nearest".
        antialias: whether the filter widens to cover every pixel of a box that shrinks.
        padding: what lies beyond the image: "zeros", or "border" for its nearest pixel.
        dtype: the result's. An integer one rounds and saturates, and has no gradient.
        channels_last: whether the result has that memory format.

    Returns:
        `[K, C, *output_size]`.
    """
    given = "resized_crop", Convention.RESIZED, output_size, interpolation, padding, channels_last
    options = _options(*given, antialias=checks.flag("antialias", antialias))
    return _crops(image, boxes, options, dtype)


@traced_whole
def crop_quads(
    image: Tensor,
    quads: PixelBoxes,
    output_size: Size,
    *,
    interpolation: Filter = "bilinear",
    sampling_ratio: int = 1,
    padding: Padding = "zeros",
    dtype: torch.dtype | None = None,
    channels_last: bool = False,
) -> Tensor:
    """Straightens each quadrilateral to a rectangle, as `cv2.warpPerspective` does.

    Args:
        quads: `[K, 9]` of image index, then x, y of the corners that become the top left, top
            right, bottom right and bottom left. Or a list with a `[L, 4, 2]` or `[L, 8]` for each
            image; for one image, just that. A quad that is not convex gives zeros.
        sampling_ratio: samples along each side of a cell. More than 1 antialiases.

    The other arguments and the result are those of `resized_crop`.
    """
    if checks.sampling_ratio(sampling_ratio) < 1:
        raise checks.wrong("sampling_ratio", sampling_ratio, "at least 1")
    given = "crop_quads", Convention.QUAD, output_size, interpolation, padding, channels_last
    options = _options(*given, sampling_ratio=checks.sampling_ratio(sampling_ratio))
    return _crops(image, quads, options, dtype)
