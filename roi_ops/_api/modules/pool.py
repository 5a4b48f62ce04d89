"""The modules of the ops that pool everything inside a bin."""

from torch import Tensor

from ..boxes import PixelBoxes
from ..checks import Size
from ..pool import precise_roi_pool, ps_roi_pool, roi_pool
from .base import OptionsModule


class RoIPool(OptionsModule):
    """Cuts each box into a grid of bins, and takes the largest pixel of each bin.

    This is the module form of `roi_pool`. The scaled box is rounded to whole pixels, and includes
    the pixels at x2 and y2. It gives the numbers of `torchvision.ops.roi_pool`.

    Args:
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.

    Call with:
        input: the feature maps, `[N, C, H, W]`.
        rois: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIPool(OptionsModule):
    """Averages the pixels in each bin of a box, with other channels for each bin (R-FCN).

    This is the module form of `ps_roi_pool`. Output `(c, i, j)` reads channel
    `(c * height + i) * width + j`. It gives the numbers of `torchvision.ops.ps_roi_pool`.

    Args:
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.

    Call with:
        input: the feature maps, `[N, C * height * width, H, W]`, for the height and width of
            `output_size`.
        rois: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class PreciseRoIPool(OptionsModule):
    """Integrates the bilinearly interpolated feature map over each bin of a box (PrRoIPool).

    This is the module form of `precise_roi_pool`. The result is the exact mean over the bin. Pixel
    `i` lies at coordinate `i`, and there are zeros around the feature map.

    Args:
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        box_grad: whether the boxes get a gradient.

    Call with:
        input: the feature maps, `[N, C, H, W]`.
        rois: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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
