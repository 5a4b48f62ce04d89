"""The modules of the ops that interpolate inside boxes given in pixels."""

from collections.abc import Sequence

from torch import Tensor

from .. import checks
from ..align import Reduction, ps_roi_align, roi_align, roi_align_3d, roi_align_rotated
from ..boxes import PixelBoxes
from ..checks import Size
from .base import OptionsModule


class RoIAlign(OptionsModule):
    """Cuts each box into a grid of bins, and averages bilinear samples in each bin.

    This is the module form of `roi_align`. It gives the numbers of `torchvision.ops.roi_align`.

    Args:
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

    Call with:
        input: the feature maps, `[N, C, H, W]`.
        rois: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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
        self.aligned = checks.flag("aligned", aligned)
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

    This is the module form of `roi_align_3d`.

    Args:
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

    Call with:
        input: the volumes, `[N, C, D, H, W]`.
        rois: a `[K, 7]` tensor whose rows are (volume index, x1, y1, z1, x2, y2, z2), or a list
            with one `[L, 6]` tensor for each volume. Coordinates are in voxels, before
            `spatial_scale`; x runs along W and z along D. A box with index -1 gives zeros.

    Returns:
        A `[K, C, depth, height, width]` tensor for K boxes.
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
        self.aligned = checks.flag("aligned", aligned)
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

    This is the module form of `roi_align_rotated`. A pixel's centre lies at its index plus 0.5. It
    gives the numbers of detectron2's `ROIAlignRotated`.

    Args:
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Call with:
        input: the feature maps, `[N, C, H, W]`.
        rois: a `[K, 6]` tensor whose rows are (image index, centre x, centre y, width, height,
            angle), or a list with one `[L, 5]` tensor for each image. Lengths are in pixels, before
            `spatial_scale`, and the angle is in degrees counter-clockwise. A box with index -1
            gives zeros.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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

    This is the module form of `ps_roi_align`. Output `(c, i, j)` reads channel
    `(c * height + i) * width + j`. A pixel's centre lies at its index plus 0.5. It gives the
    numbers of `torchvision.ops.ps_roi_align`.

    Args:
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Call with:
        input: the feature maps, `[N, C * height * width, H, W]`, for the height and width of
            `output_size`.
        rois: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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
