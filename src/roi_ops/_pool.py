"""Ops that pool everything inside a bin."""

from torch import Tensor

from ._align import planar_options, sample_pixel_boxes
from ._checks import PixelBoxes, Size
from ._options import Convention, Mode
from ._tracing import traced_whole


@traced_whole
def roi_pool(
    input: Tensor, boxes: PixelBoxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """The largest pixel of each bin, as `torchvision.ops.roi_pool`. Arguments as `roi_align`."""
    options = planar_options(Convention.POOL, output_size, spatial_scale, mode=Mode.MAX)
    return sample_pixel_boxes(input, boxes, options)


@traced_whole
def ps_roi_pool(
    input: Tensor, boxes: PixelBoxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """The mean pixel of each bin; output `(c, i, j)` reads channel `(c * h + i) * w + j`."""
    convention = Convention.POSITION_SENSITIVE_POOL
    options = planar_options(convention, output_size, spatial_scale, mode=Mode.POSITION_SENSITIVE)
    return sample_pixel_boxes(input, boxes, options)


@traced_whole
def precise_roi_pool(
    input: Tensor,
    boxes: PixelBoxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    box_grad: bool = True,
) -> Tensor:
    """The exact mean of the bilinear surface over each bin (PrRoIPool).

    Pixel `i` lies at coordinate `i`, with zeros around the map. Arguments as `roi_align`.
    """
    options = planar_options(Convention.PRECISE, output_size, spatial_scale, box_grad=box_grad)
    return sample_pixel_boxes(input, boxes, options)
