"""The ROI layers of facebookresearch/maskrcnn-benchmark and its forks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import RoIAlign, RoIPool
from .._api import pyramid
from .._arguments import checks
from .._arguments.boxes import by_image
from .._arguments.module import OptionsModule
from .._core.conventions import INNERMOST_FIRST
from .._geometry.boxes import nearest_levels
from . import _stand_in

__all__ = ["Pooler", "ROIAlign", "ROIPool", "install"]


def install() -> None:
    """Lets maskrcnn-benchmark run without its compiled extension, `maskrcnn_benchmark._C`.

    Call it before you import that package. If the real extension loads, it is used instead.
    """
    _stand_in.install("maskrcnn_benchmark._C", f"{__package__}._layers_ext")


class ROIAlign(RoIAlign):
    """Averages bilinear samples in each bin of a box, with `aligned=False`.

    Call it with `(input, rois)`. `roi_ops.roi_align` explains those and the options. There, `rois`
    is `boxes`.
    """

    def __init__(self, output_size: checks.Size, spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio)


class ROIPool(RoIPool):
    """Cuts each box into a grid of bins, and takes the largest pixel of each bin.

    Call it with `(input, rois)`. `roi_ops.roi_pool` explains those and the options. There, `rois`
    is `boxes`.
    """


class Pooler(OptionsModule):
    """Applies `ROIAlign` to a feature pyramid. Each box reads the level that suits its size.

    Args:
        output_size: the (height, width) of each output, or one number for both.
        scales: for each feature map, its size over that of the image, such as `[1/4, 1/8, 1/16]`.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.

    Call with:
        x: a list of `[N, C, H, W]` feature maps. Those beyond `scales` are ignored.
        boxes: one `BoxList` for each image, whose `.bbox` is `[L, 4]` of (x1, y1, x2, y2) in pixels
            of the image.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """

    def __init__(
        self, output_size: checks.Size, scales: Sequence[float], sampling_ratio: int
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.scales = scales
        self.sampling_ratio = sampling_ratio

    def forward(self, x: Sequence[Tensor], boxes: Sequence[Any]) -> Tensor:
        maps = list(x)[: len(self.scales)]
        scales = pyramid.checked_scales(self.scales, len(maps))
        tables = [each.bbox for each in boxes]
        x1, y1, x2, y2 = by_image(tables, INNERMOST_FIRST, maps[0])[0].detach().unbind(1)
        side = torch.sqrt((x2 - x1 + 1) * (y2 - y1 + 1))
        levels = nearest_levels(4 + torch.log2(side / 224 + 1e-6), scales)
        return pyramid.multiscale_roi_align(
            maps, tables, self.output_size, scales, self.sampling_ratio, levels=levels
        )
