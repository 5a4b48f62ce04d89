"""The ROI layers of jwyang/faster-rcnn.pytorch and its forks."""

from torch import Tensor
from torch.nn import functional

from .._api import call, checks, pool
from .._api.modules.base import OptionsModule
from .._api.tracing import traced_whole
from .._core.conventions import Convention
from . import _stand_in

__all__ = ["RoIAlign", "RoIAlignAvg", "RoIAlignMax", "RoIPooling", "install"]


def install() -> None:
    """Supplies `model._C`, unless a real one loads. Call it before the import."""
    _stand_in.install("model._C", f"{__package__}._layers_ext")


@traced_whole
def _sample_points(features: Tensor, rois: Tensor, size: tuple[int, int], scale: float) -> Tensor:
    options = call.planar_options("faster_rcnn_align", Convention.FASTER_RCNN, size, scale)
    return call.crops_of(call.checked({"input": features}, rois, options))


class _Points(OptionsModule):
    def __init__(self, aligned_height: int, aligned_width: int, spatial_scale: float) -> None:
        super().__init__()
        self.aligned_height = checks.side("aligned_height", aligned_height)
        self.aligned_width = checks.side("aligned_width", aligned_width)
        self.spatial_scale = checks.scale("spatial_scale", spatial_scale)

    def _sample(self, features: Tensor, rois: Tensor, extra: int) -> Tensor:
        size = self.aligned_height + extra, self.aligned_width + extra
        return _sample_points(features, rois, size, self.spatial_scale)


class RoIAlign(_Points):
    """One sample for each output, from end to end of a box that includes its last pixel."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return self._sample(features, rois, extra=0)


class RoIAlignAvg(_Points):
    """Samples one more row and column, then averages each 2x2 neighbourhood."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return functional.avg_pool2d(self._sample(features, rois, extra=1), kernel_size=2, stride=1)


class RoIAlignMax(_Points):
    """Samples one more row and column, then takes the maximum of each 2x2 neighbourhood."""

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return functional.max_pool2d(self._sample(features, rois, extra=1), kernel_size=2, stride=1)


class RoIPooling(OptionsModule):
    """`roi_ops.roi_pool`."""

    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float) -> None:
        super().__init__()
        self.pooled_height = checks.side("pooled_height", pooled_height)
        self.pooled_width = checks.side("pooled_width", pooled_width)
        self.spatial_scale = checks.scale("spatial_scale", spatial_scale)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        size = self.pooled_height, self.pooled_width
        return pool.roi_pool(features, rois, size, self.spatial_scale)
