"""Ops that pool everything inside a bin."""

from torch import Tensor

from .._core.conventions import Convention, Mode
from .boxes import PixelBoxes
from .call import checked, crops_of, planar_options
from .checks import Size
from .tracing import traced_whole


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
    return crops_of(checked({"input": input}, boxes, options))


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
    return crops_of(checked({"input": input}, boxes, options))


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
    return crops_of(checked({"input": input}, boxes, options))
