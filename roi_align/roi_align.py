"""Crops from pixel boxes x1, y1, x2, y2."""

from torch import Tensor

from roi_ops._arguments import checks
from roi_ops._arguments.module import OptionsModule
from roi_ops._core.conventions import Convention

from . import _calls
from .crop_and_resize import CropAndResize, CropAndResizeFunction

__all__ = ["CropAndResize", "CropAndResizeFunction", "RoIAlign"]


class RoIAlign(OptionsModule):
    """Resizes each box by taking one bilinear sample for each output pixel.

    Args:
        crop_height: the height of each crop.
        crop_width: the width of each crop.
        extrapolation_value: the value of a sample that falls outside the image.
        transform_fpcoor: True cuts the box into bins and samples their centres, with a pixel's
            centre at its index plus 0.5. False samples from corner to corner, with a pixel's centre
            at its index.

    Call with:
        featuremap: the feature maps, `[N, C, H, W]`.
        boxes: `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels of the feature map.
        box_ind: `[K]`, the index of each box's image in the batch; -1 gives zeros.

    Returns:
        A `[K, C, crop_height, crop_width]` tensor. The boxes get no gradient.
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
        convention = self._centres if self.transform_fpcoor else self._corners
        height, width, fill = self.crop_height, self.crop_width, self.extrapolation_value
        return _calls.crop(featuremap, boxes, box_ind, height, width, fill, convention)
