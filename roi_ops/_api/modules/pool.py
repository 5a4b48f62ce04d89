"""The modules of the ops that pool everything inside a bin."""

from torch import Tensor

from ..boxes import PixelBoxes
from ..checks import Size
from ..pool import precise_roi_pool, ps_roi_pool, roi_pool
from .base import OptionsModule


class RoIPool(OptionsModule):
    """See `roi_pool`."""

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIPool(OptionsModule):
    """See `ps_roi_pool`."""

    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class PreciseRoIPool(OptionsModule):
    """See `precise_roi_pool`."""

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
