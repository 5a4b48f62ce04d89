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
    """The largest pixel of each bin, as `torchvision.ops.roi_pool`. Arguments as `roi_align`."""
    options = planar_options("roi_pool", Convention.POOL, output_size, spatial_scale, mode=Mode.MAX)
    return crops_of(checked({"input": input}, boxes, options))


@traced_whole
def ps_roi_pool(
    input: Tensor, boxes: PixelBoxes, output_size: Size, spatial_scale: float = 1.0
) -> Tensor:
    """The mean pixel of each bin; output `(c, i, j)` reads channel `(c * h + i) * w + j`."""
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
    """The exact mean of the bilinear surface over each bin (PrRoIPool).

    Pixel `i` lies at coordinate `i`, with zeros around the map. Arguments as `roi_align`.
    """
    options = planar_options(
        "precise_roi_pool", Convention.PRECISE, output_size, spatial_scale, box_grad=box_grad
    )
    return crops_of(checked({"input": input}, boxes, options))
