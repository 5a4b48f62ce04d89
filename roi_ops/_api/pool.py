"""Ops that pool everything inside a bin."""

from torch import Tensor

from .._arguments.boxes import PixelBoxes
from .._arguments.checks import Size
from .._arguments.module import OptionsModule
from .._arguments.options import planar_options
from .._core.conventions import Convention, Mode
from .._dispatch.routes import crops_of_table
from .._export.tracing import traced_whole


@traced_whole
def roi_pool(
    input: Tensor, boxes: PixelBoxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """Cuts each box into a grid of bins, and takes the largest pixel of each bin.

    The scaled box is rounded to whole pixels, and includes the pixels at x2 and y2. It gives the
    numbers of `torchvision.ops.roi_pool`.

    Example:
        >>> x = torch.arange(16.0).view(1, 1, 4, 4)
        >>> roi_pool(x, [[0, 0, 0, 3, 3]], output_size=2).tolist()
        [[[[5.0, 7.0], [13.0, 15.0]]]]

    Args:
        input: the feature maps, `[N, C, H, W]`.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = planar_options("roi_pool", Convention.POOL, output_size, spatial_scale, mode=Mode.MAX)
    return crops_of_table(input, boxes, options)


@traced_whole
def ps_roi_pool(
    input: Tensor, boxes: PixelBoxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """Averages the pixels in each bin of a box, with other channels for each bin (R-FCN).

    Output `(c, i, j)` reads channel `(c * height + i) * width + j`. It gives the numbers of
    `torchvision.ops.ps_roi_pool`.

    Example:
        >>> x = torch.arange(4.0).view(1, 4, 1, 1).expand(1, 4, 9, 9)
        >>> ps_roi_pool(x, [[0, 1, 1, 7, 7]], output_size=2).round().tolist()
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

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = planar_options(
        "ps_roi_pool",
        Convention.POSITION_SENSITIVE_POOL,
        output_size,
        spatial_scale,
        mode=Mode.POSITION_SENSITIVE,
    )
    return crops_of_table(input, boxes, options)


@traced_whole
def precise_roi_pool(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    box_grad: bool = True,
) -> Tensor:
    """Integrates the bilinearly interpolated feature map over each bin of a box (PrRoIPool).

    The result is the exact mean over the bin. Pixel `i` lies at coordinate `i`, and there are zeros
    around the feature map.

    Example:
        >>> x = torch.arange(16.0).view(1, 1, 4, 4)
        >>> precise_roi_pool(x, [[0, 0, 0, 2, 2]], output_size=1).item()
        5.0

    Args:
        input: the feature maps, `[N, C, H, W]`.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        box_grad: whether the boxes get a gradient.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    options = planar_options(
        "precise_roi_pool", Convention.PRECISE, output_size, spatial_scale, box_grad=box_grad
    )
    return crops_of_table(input, boxes, options)


class RoIPool(OptionsModule):
    """Cuts each box into a grid of bins, and takes the largest pixel of each bin.

    Call it with `(input, rois)`. `roi_ops.roi_pool` explains those and the options. There, `rois`
    is `boxes`.
    """

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIPool(OptionsModule):
    """Averages the pixels in each bin of a box, with other channels for each bin (R-FCN).

    Call it with `(input, rois)`. `roi_ops.ps_roi_pool` explains those and the options. There,
    `rois` is `boxes`.
    """

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class PreciseRoIPool(OptionsModule):
    """Integrates the bilinearly interpolated feature map over each bin of a box (PrRoIPool).

    Call it with `(input, rois)`. `roi_ops.precise_roi_pool` explains those and the options. There,
    `rois` is `boxes`.
    """

    def __init__(
        self, output_size: Size, spatial_scale: float = 1.0, *, box_grad: bool = True
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.box_grad = box_grad

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return precise_roi_pool(
            input, rois, self.output_size, self.spatial_scale, box_grad=self.box_grad
        )
