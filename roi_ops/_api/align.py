"""Ops that interpolate inside boxes given in pixels."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor

from .._arguments import checks
from .._arguments.boxes import PixelBoxes
from .._arguments.checks import Size
from .._arguments.module import OptionsModule
from .._arguments.options import planar_options, remembered
from .._core.conventions import Convention, Mode
from .._core.errors import wrong
from .._core.options import MAX_SAMPLES_OF_A_MAXIMUM, Options
from .._dispatch.routes import crops_of_table
from .._export.tracing import traced_whole

Reduction = Literal["avg", "max"]

_MODES = {"avg": Mode.SUM, "max": Mode.MAX}
# mmcv has its pooling mode where we have `aligned`.
_MODE_HINT = "; 'avg' or 'max' goes in the keyword mode="


def align_convention(aligned: bool, hint: str = "") -> int:
    return Convention.ALIGNED if checks.flag("aligned", aligned, hint) else Convention.UNALIGNED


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
    ratio = checks.sampling_ratio(sampling_ratio)
    if reduction == Mode.MAX and ratio**dims > MAX_SAMPLES_OF_A_MAXIMUM:
        raise wrong(
            "sampling_ratio", ratio, "at most 101, as a maximum's limit is 2^20 samples a bin"
        )
    return Options(
        name=name,
        convention=align_convention(aligned, _MODE_HINT),
        size=checks.size("output_size", output_size, dims),
        scales=checks.scale_per_axis(spatial_scale, dims),
        sampling_ratio=ratio,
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
    """Cuts each box into a grid of bins, and averages bilinear samples in each bin.

    It gives the numbers of `torchvision.ops.roi_align`.

    Example:
        >>> x = torch.arange(16.0).view(1, 1, 4, 4)
        >>> roi_align(x, [[0, 0, 0, 4, 4]], output_size=2, aligned=True).tolist()
        [[[[2.5, 4.5], [10.5, 12.5]]]]

    Args:
        input: the feature maps, `[N, C, H, W]`.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16. It may also be a pair, (for y, for x).
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        aligned: True puts a pixel's centre at its index plus 0.5, as detectron2 does. False puts it
            at the index, and makes a box at least one pixel wide.
        mode: "avg" for the mean of a bin's samples, or "max" for the largest.
        box_grad: whether the boxes get a gradient. That needs `mode="avg"`.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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
    return crops_of_table(input, boxes, options)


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
    """Cuts each 3-D box into a grid of bins, and averages trilinear samples in each bin.

    Example:
        >>> volume = torch.rand(1, 2, 10, 40, 40)
        >>> roi_align_3d(volume, [[0, 4, 4, 1, 30, 30, 9]], output_size=(3, 7, 7)).shape
        torch.Size([1, 2, 3, 7, 7])

    Args:
        input: the volumes, `[N, C, D, H, W]`.
        boxes: a `[K, 7]` tensor whose rows are (volume index, x1, y1, z1, x2, y2, z2), or a list
            with one `[L, 6]` tensor for each volume. Coordinates are in voxels, before
            `spatial_scale`; x runs along W and z along D. A box with index -1 gives zeros.
        output_size: the (depth, height, width) of each output, or one number for all three.
        spatial_scale: multiplies the coordinates to give voxels of `input`. One number, or three in
            the order (z, y, x).
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its voxels.
        aligned: True puts a voxel's centre at its index plus 0.5, as detectron2 does. False puts it
            at the index, and makes a box at least one voxel wide.
        mode: "avg" for the mean of a bin's samples, or "max" for the largest.
        box_grad: whether the boxes get a gradient. That needs `mode="avg"`.
        channels_last: whether the result has the `torch.channels_last_3d` memory format. By default
            it is contiguous.

    Returns:
        A `[K, C, depth, height, width]` tensor for K boxes.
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
    return crops_of_table(input, boxes, options)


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
    """Averages bilinear samples in each bin of a box, with other channels for each bin (R-FCN).

    Output `(c, i, j)` reads channel `(c * height + i) * width + j`. A pixel's centre lies at its
    index plus 0.5. It gives the numbers of `torchvision.ops.ps_roi_align`.

    Example:
        >>> x = torch.arange(4.0).view(1, 4, 1, 1).expand(1, 4, 9, 9)
        >>> ps_roi_align(x, [[0, 1, 1, 7, 7]], output_size=2).round().tolist()
        [[[[0.0, 1.0], [2.0, 3.0]]]]

    Args:
        input: the feature maps, `[N, C * height * width, H, W]`, for the height and width of
            `output_size`.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = planar_options(
        "ps_roi_align",
        Convention.ALIGNED,
        output_size,
        spatial_scale,
        sampling_ratio,
        mode=Mode.POSITION_SENSITIVE,
        channels_last=channels_last,
    )
    return crops_of_table(input, boxes, options)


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
    """Cuts each rotated box into a grid of bins, and averages bilinear samples in each bin.

    A pixel's centre lies at its index plus 0.5. It gives the numbers of detectron2's
    `ROIAlignRotated`.

    Example:
        >>> x = torch.arange(16.0).view(1, 1, 4, 4)
        >>> roi_align_rotated(x, [[0, 2, 2, 4, 4, 180]], output_size=2).round(decimals=3).tolist()
        [[[[12.5, 10.5], [4.5, 2.5]]]]

    Args:
        input: the feature maps, `[N, C, H, W]`.
        boxes: a `[K, 6]` tensor whose rows are (image index, centre x, centre y, width, height,
            angle), or a list with one `[L, 5]` tensor for each image. Lengths are in pixels, before
            `spatial_scale`, and the angle is in degrees counter-clockwise. A box with index -1
            gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = planar_options(
        "roi_align_rotated",
        Convention.ROTATED,
        output_size,
        spatial_scale,
        sampling_ratio,
        channels_last=channels_last,
    )
    return crops_of_table(input, boxes, options)


class RoIAlign(OptionsModule):
    """Cuts each box into a grid of bins, and averages bilinear samples in each bin.

    Call it with `(input, rois)`. `roi_ops.roi_align` explains those and the options. There, `rois`
    is `boxes`.
    """

    def __init__(
        self,
        output_size: Size,
        spatial_scale: float | Sequence[float] = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
        *,
        mode: Reduction = "avg",
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = checks.flag("aligned", aligned, _MODE_HINT)
        self.mode = mode
        self.box_grad = box_grad
        self.channels_last = channels_last

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_align(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            self.aligned,
            mode=self.mode,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
        )


class RoIAlign3d(OptionsModule):
    """Cuts each 3-D box into a grid of bins, and averages trilinear samples in each bin.

    Call it with `(input, rois)`. `roi_ops.roi_align_3d` explains those and the options. There,
    `rois` is `boxes`.
    """

    def __init__(
        self,
        output_size: Size,
        spatial_scale: float | Sequence[float] = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
        *,
        mode: Reduction = "avg",
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = checks.flag("aligned", aligned, _MODE_HINT)
        self.mode = mode
        self.box_grad = box_grad
        self.channels_last = channels_last

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_align_3d(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            self.aligned,
            mode=self.mode,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
        )


class RoIAlignRotated(OptionsModule):
    """Cuts each rotated box into a grid of bins, and averages bilinear samples in each bin.

    Call it with `(input, rois)`. `roi_ops.roi_align_rotated` explains those and the options. There,
    `rois` is `boxes`.
    """

    def __init__(
        self,
        output_size: Size,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        *,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.channels_last = channels_last

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_align_rotated(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            channels_last=self.channels_last,
        )


class PSRoIAlign(OptionsModule):
    """Averages bilinear samples in each bin of a box, with other channels for each bin (R-FCN).

    Call it with `(input, rois)`. `roi_ops.ps_roi_align` explains those and the options. There,
    `rois` is `boxes`.
    """

    def __init__(
        self,
        output_size: Size,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        *,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.channels_last = channels_last

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return ps_roi_align(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            channels_last=self.channels_last,
        )
