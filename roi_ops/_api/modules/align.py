"""The modules of the ops that interpolate inside boxes given in pixels."""

from collections.abc import Sequence

from torch import Tensor

from .. import checks
from ..align import Reduction, ps_roi_align, roi_align, roi_align_3d, roi_align_rotated
from ..boxes import PixelBoxes
from ..checks import Size
from .base import OptionsModule


class RoIAlign(OptionsModule):
    """See `roi_align`."""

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
    """See `roi_align_3d`."""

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
    """See `roi_align_rotated`."""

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
    """See `ps_roi_align`."""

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
