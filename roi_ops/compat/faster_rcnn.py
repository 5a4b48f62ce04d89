"""The ROI layers of jwyang/faster-rcnn.pytorch and its forks."""

from torch import Tensor
from torch.nn import functional

from .._api import pool
from .._arguments import checks
from .._arguments.module import OptionsModule
from .._arguments.options import planar_options
from .._core.conventions import Convention
from .._dispatch.routes import crops_of_table
from .._export.tracing import traced_whole
from . import _stand_in

__all__ = ["RoIAlign", "RoIAlignAvg", "RoIAlignMax", "RoIPooling", "install"]


def install() -> None:
    """Lets faster-rcnn.pytorch run without its compiled extension, `model._C`.

    Call it before you import its `model` package. If the real extension loads, it is used instead.
    """
    _stand_in.install("model._C", f"{__package__}._layers_ext")


@traced_whole
def _sample_points(features: Tensor, rois: Tensor, size: tuple[int, int], scale: float) -> Tensor:
    """The pickled fx graphs of every release name this function."""
    options = planar_options("faster_rcnn_align", Convention.FASTER_RCNN, size, scale)
    return crops_of_table(features, rois, options)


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
    """Takes one bilinear sample for each output, on a grid from corner to corner of each box.

    Args:
        aligned_height: the height of each output.
        aligned_width: the width of each output.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.

    Call with:
        features: the feature maps, `[N, C, H, W]`.
        rois: `[K, 5]`, whose rows are (image index, x1, y1, x2, y2) in pixels, before
            `spatial_scale`. A box includes the pixels at x2 and y2.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return self._sample(features, rois, extra=0)


class RoIAlignAvg(_Points):
    """Samples each box on a grid with one more row and column, and averages each 2x2 of them.

    Call it with `(features, rois)`. `faster_rcnn.RoIAlign` explains those and the options.
    """

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return functional.avg_pool2d(self._sample(features, rois, extra=1), kernel_size=2, stride=1)


class RoIAlignMax(_Points):
    """Samples each box on a grid with one more row and column, and keeps the largest of each 2x2.

    Call it with `(features, rois)`. `faster_rcnn.RoIAlign` explains those and the options.
    """

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        return functional.max_pool2d(self._sample(features, rois, extra=1), kernel_size=2, stride=1)


class RoIPooling(OptionsModule):
    """Cuts each box into a grid of bins, and takes the largest pixel of each bin.

    Args:
        pooled_height: the height of each output.
        pooled_width: the width of each output.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.

    Call with:
        features: the feature maps, `[N, C, H, W]`.
        rois: `[K, 5]`, whose rows are (image index, x1, y1, x2, y2) in pixels, before
            `spatial_scale`. A box includes the pixels at x2 and y2.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

    def __init__(self, pooled_height: int, pooled_width: int, spatial_scale: float) -> None:
        super().__init__()
        self.pooled_height = checks.side("pooled_height", pooled_height)
        self.pooled_width = checks.side("pooled_width", pooled_width)
        self.spatial_scale = checks.scale("spatial_scale", spatial_scale)

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        size = self.pooled_height, self.pooled_width
        return pool.roi_pool(features, rois, size, self.spatial_scale)
