"""The ROI layers of facebookresearch/maskrcnn-benchmark and its forks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import RoIAlign, RoIPool
from .._api import checks, pyramid
from .._api.boxes import by_image
from .._api.modules.base import OptionsModule
from .._core.conventions import INNERMOST_FIRST
from .._geometry.boxes import nearest_levels
from . import _stand_in

__all__ = ["Pooler", "ROIAlign", "ROIPool", "install"]


def install() -> None:
    """Supplies `maskrcnn_benchmark._C`, unless a real one loads. Call it before the import."""
    _stand_in.install("maskrcnn_benchmark._C", f"{__package__}._layers_ext")


class ROIAlign(RoIAlign):
    """Unaligned `roi_ops.roi_align`."""

    def __init__(self, output_size: checks.Size, spatial_scale: float, sampling_ratio: int) -> None:
        super().__init__(output_size, spatial_scale, sampling_ratio)


class ROIPool(RoIPool):
    """`roi_ops.roi_pool`."""


class Pooler(OptionsModule):
    """Unaligned align over a pyramid, with levels chosen by areas that include the last pixel."""

    def __init__(
        self, output_size: checks.Size, scales: Sequence[float], sampling_ratio: int
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.scales = scales
        self.sampling_ratio = sampling_ratio

    def forward(self, x: Sequence[Tensor], boxes: Sequence[Any]) -> Tensor:
        """`boxes` has an entry for each image, whose `.bbox` is `[L, 4]` of x1, y1, x2, y2."""
        maps = list(x)[: len(self.scales)]
        scales = pyramid.checked_scales(self.scales, len(maps))
        tables = [each.bbox for each in boxes]
        x1, y1, x2, y2 = by_image(tables, INNERMOST_FIRST, maps[0])[0].detach().unbind(1)
        side = torch.sqrt((x2 - x1 + 1) * (y2 - y1 + 1))
        levels = nearest_levels(4 + torch.log2(side / 224 + 1e-6), scales)
        return pyramid.multiscale_roi_align(
            maps, tables, self.output_size, scales, self.sampling_ratio, levels=levels
        )
