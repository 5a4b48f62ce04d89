"""Crops from pixel boxes x1, y1, x2, y2."""

from torch import Tensor

from roi_ops._api import checks
from roi_ops._api.modules.base import OptionsModule
from roi_ops._core.conventions import Convention

from . import _calls
from .crop_and_resize import CropAndResize, CropAndResizeFunction

__all__ = ["CropAndResize", "CropAndResizeFunction", "RoIAlign"]


class RoIAlign(OptionsModule):
    """One bilinear sample for each output.

    With `transform_fpcoor` the samples are the centres of the box's bins, and pixel centres lie at
    half-integers. Without it they run from corner to corner, and pixel centres lie at integers.
    """

    _centres, _corners = Convention.LEGACY_ALIGN_CENTRES, Convention.LEGACY_ALIGN_CORNERS
    __constants__ = "_centres", "_corners"  # for TorchScript

    def __init__(
        self,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
        transform_fpcoor: bool = True,
    ) -> None:
        super().__init__()
        self.crop_height = crop_height
        self.crop_width = crop_width
        self.extrapolation_value = extrapolation_value
        self.transform_fpcoor = checks.flag("transform_fpcoor", transform_fpcoor)

    def forward(self, featuremap: Tensor, boxes: Tensor, box_ind: Tensor) -> Tensor:
        """`[N, C, H, W]`, `[K, 4]` and `[K]` to `[K, C, crop_height, crop_width]`."""
        convention = self._centres if self.transform_fpcoor else self._corners
        height, width, fill = self.crop_height, self.crop_width, self.extrapolation_value
        return _calls.crop(featuremap, boxes, box_ind, height, width, fill, convention)
