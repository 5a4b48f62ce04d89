"""Ops that interpolate inside boxes given in pixels."""

from collections.abc import Sequence

from torch import Tensor

from . import _checks, _ops
from ._checks import PixelBoxes, Size
from ._options import Convention, Mode, Options
from ._tracing import traced_whole

_MODES = {"avg": Mode.SUM, "max": Mode.MAX}


def align_convention(aligned: bool) -> int:
    return Convention.ALIGNED if aligned else Convention.UNALIGNED


def sample_pixel_boxes(input: Tensor, boxes: PixelBoxes, options: Options) -> Tensor:
    dims = len(options.size)
    _checks.feature_map("input", input, dims)
    columns = 5 if options.convention == Convention.ROTATED else 2 * dims
    checked = _checks.pixel_boxes(boxes, columns, input)
    _checks.not_empty("input", input, checked)
    if options.mode == Mode.POSITION_SENSITIVE:
        cells = options.size[0] * options.size[1]
        if input.shape[1] % cells != 0:
            expected = f"a multiple of {cells} channels, the product of output_size"
            raise _checks.wrong_shape("input", input, expected)
    return _ops.sample([input], checked, options)[0]


def _align_options(
    dims: int,
    output_size: Size,
    spatial_scale: float | Sequence[float],
    sampling_ratio: int,
    aligned: bool,
    mode: str,
    box_grad: bool,
    channels_last: bool,
) -> Options:
    reduction = _checks.option("mode", mode, _MODES)
    if box_grad and reduction != Mode.SUM:
        raise _checks.wrong("mode", repr(mode), "'avg' with box_grad=True")
    return Options(
        align_convention(aligned),
        _checks.size("output_size", output_size, dims),
        _checks.scale_per_axis(spatial_scale, dims),
        _checks.sampling_ratio(sampling_ratio),
        reduction,
        channels_last=bool(channels_last),
        box_grad=bool(box_grad),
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
    mode: str = "avg",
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
        2, output_size, spatial_scale, sampling_ratio, aligned, mode, box_grad, channels_last
    )
    return sample_pixel_boxes(input, boxes, options)


@traced_whole
def roi_align_3d(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float | Sequence[float] = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
    *,
    mode: str = "avg",
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """`roi_align` for volumes `[N, C, D, H, W]` and boxes index, x1, y1, z1, x2, y2, z2.

    `output_size` and `spatial_scale` are in the order depth, height, width.
    """
    options = _align_options(
        3, output_size, spatial_scale, sampling_ratio, aligned, mode, box_grad, channels_last
    )
    return sample_pixel_boxes(input, boxes, options)


def planar_options(
    convention: int,
    output_size: Size,
    spatial_scale: float,
    sampling_ratio: int = 0,
    mode: int = Mode.SUM,
    channels_last: bool = False,
    box_grad: bool = False,
) -> Options:
    return Options(
        convention,
        _checks.size("output_size", output_size, 2),
        _checks.one_scale(spatial_scale),
        _checks.sampling_ratio(sampling_ratio),
        mode,
        channels_last=bool(channels_last),
        box_grad=bool(box_grad),
    )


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
    mode = Mode.POSITION_SENSITIVE
    options = planar_options(
        Convention.ALIGNED, output_size, spatial_scale, sampling_ratio, mode, channels_last
    )
    return sample_pixel_boxes(input, boxes, options)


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
        Convention.ROTATED, output_size, spatial_scale, sampling_ratio, channels_last=channels_last
    )
    return sample_pixel_boxes(input, boxes, options)
