"""Crops of images, with the pixels that Pillow and OpenCV give."""

from typing import Any, Literal

import torch
from torch import Tensor

from .._core.conventions import Convention, Interpolation
from .._core.errors import wrong, wrong_shape
from .._core.options import Options
from . import checks
from .boxes import PixelBoxes, argument_name, coordinates
from .call import checked, crops_of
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
    name: str,
    convention: int,
    output_size: Size,
    *,
    interpolation: str,
    padding: str,
    channels_last: bool,
    antialias: bool = False,
    sampling_ratio: int = 0,
) -> Options:
    return Options(
        name=name,
        convention=convention,
        size=checks.size("output_size", output_size, dims=2),
        scales=[1.0, 1.0],
        sampling_ratio=sampling_ratio,
        interpolation=checks.option("interpolation", interpolation, _FILTERS),
        antialias=checks.flag("antialias", antialias),
        border=bool(checks.option("padding", padding, _PADDINGS)),
        channels_last=checks.flag("channels_last", channels_last),
    )


def _crops(image: Tensor, boxes: Any, options: Options, dtype: torch.dtype | None) -> Tensor:
    if checks.tensor("image", image).dim() == 3:
        image, form = image[None], options.box_form
        boxes = [coordinates(argument_name(form), boxes, form, image)]
    elif image.dim() != 4:
        raise wrong_shape("image", image, "[N, C, H, W] or [C, H, W]")
    return crops_of(checked({"image": image}, boxes, options), dtype)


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
    options = _options(
        "resized_crop",
        Convention.RESIZED,
        output_size,
        interpolation=interpolation,
        antialias=antialias,
        padding=padding,
        channels_last=channels_last,
    )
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
    samples = checks.sampling_ratio(sampling_ratio)
    if samples < 1:
        raise wrong("sampling_ratio", sampling_ratio, "at least 1")
    options = _options(
        "crop_quads",
        Convention.QUAD,
        output_size,
        interpolation=interpolation,
        sampling_ratio=samples,
        padding=padding,
        channels_last=channels_last,
    )
    return _crops(image, quads, options, dtype)
