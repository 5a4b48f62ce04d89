"""Ops that interpolate inside boxes given in pixels."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor

from .._core.conventions import Convention, Mode
from .._core.errors import wrong
from .._core.options import Options
from . import checks
from .boxes import PixelBoxes
from .call import checked, crops_of, planar_options, remembered
from .checks import Size
from .tracing import traced_whole

Reduction = Literal["avg", "max"]

_MODES = {"avg": Mode.SUM, "max": Mode.MAX}


def align_convention(aligned: bool) -> int:
    return Convention.ALIGNED if checks.flag("aligned", aligned) else Convention.UNALIGNED


@remembered
def _align_options(
    name: str,
    output_size: Size,
    spatial_scale: float | Sequence[float],
    sampling_ratio: int,
    aligned: bool,
    mode: str,
    box_grad: bool,
    channels_last: bool,
) -> Options:
    dims = 3 if name == "roi_align_3d" else 2
    reduction = checks.option("mode", mode, _MODES)
    if box_grad and reduction != Mode.SUM:
        raise wrong("mode", repr(mode), "'avg' with box_grad=True")
    return Options(
        name=name,
        convention=align_convention(aligned),
        size=checks.size("output_size", output_size, dims),
        scales=checks.scale_per_axis(spatial_scale, dims),
        sampling_ratio=checks.sampling_ratio(sampling_ratio),
        mode=reduction,
        channels_last=checks.flag("channels_last", channels_last),
        box_grad=checks.flag("box_grad", box_grad),
    )


@traced_whole
def roi_align(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float | Sequence[float] = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    mode: Reduction = "avg",
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """Pools a grid of bilinear samples in each bin, as `torchvision.ops.roi_align` does.

    Args:
        input: `[N, C, H, W]`.
        boxes: `[K, 5]` of image index, x1, y1, x2, y2, or a list with a `[L, 4]` for each image.
            Index -1 gives zeros.
        output_size: height and width, or one number for both.
        spatial_scale: takes box coordinates to the map's; one number, or one for y and one for x.
        sampling_ratio: samples along each side of a bin; if not positive, one for each pixel.
        aligned: whether pixel centres lie at half-integer box coordinates.
        mode: "avg", or "max" for the largest sample.
        box_grad: whether the boxes get a gradient.
        channels_last: whether the result has that memory format.

    Returns:
        `[K, C, *output_size]`.
    """
    options = _align_options(
        "roi_align",
        output_size,
        spatial_scale,
        sampling_ratio,
        aligned,
        mode,
        box_grad,
        channels_last,
    )
    return crops_of(checked({"input": input}, boxes, options))


@traced_whole
def roi_align_3d(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float | Sequence[float] = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    mode: Reduction = "avg",
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """`roi_align` for volumes `[N, C, D, H, W]` and boxes index, x1, y1, z1, x2, y2, z2.

    `output_size` and `spatial_scale` are in the order depth, height, width.
    """
    options = _align_options(
        "roi_align_3d",
        output_size,
        spatial_scale,
        sampling_ratio,
        aligned,
        mode,
        box_grad,
        channels_last,
    )
    return crops_of(checked({"input": input}, boxes, options))


@traced_whole
def ps_roi_align(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    channels_last: bool = False,
) -> Tensor:
    """Aligned `roi_align` in which output `(c, i, j)` reads channel `(c * h + i) * w + j`."""
    options = planar_options(
        "ps_roi_align",
        Convention.ALIGNED,
        output_size,
        spatial_scale,
        sampling_ratio,
        mode=Mode.POSITION_SENSITIVE,
        channels_last=channels_last,
    )
    return crops_of(checked({"input": input}, boxes, options))


@traced_whole
def roi_align_rotated(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    *,
    channels_last: bool = False,
) -> Tensor:
    """Aligned `roi_align` for boxes index, cx, cy, w, h, degrees counter-clockwise (detectron2)."""
    options = planar_options(
        "roi_align_rotated",
        Convention.ROTATED,
        output_size,
        spatial_scale,
        sampling_ratio,
        channels_last=channels_last,
    )
    return crops_of(checked({"input": input}, boxes, options))
