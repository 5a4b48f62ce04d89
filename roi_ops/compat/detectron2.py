"""Runs detectron2's ROI layers and its mask pasting on roi-ops' kernels."""

from typing import Any

import torch
from torch import Tensor

from .. import RoIPool, paste_masks, roi_align, roi_align_rotated
from . import _patches

__all__ = ["install"]


def _rotated_forward(self: Any, input: Tensor, rois: Tensor) -> Tensor:
    """For its ROIAlignRotated, whose own `forward` names a compiled op that may be missing."""
    return roi_align_rotated(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio)


def _paste_masks_in_image(
    masks: Tensor, boxes: Tensor, image_shape: tuple[int, int], threshold: float = 0.5
) -> Tensor:
    if not isinstance(boxes, Tensor):  # its Boxes, which TorchScript would not take
        boxes = boxes.tensor
    if threshold >= 0:
        return paste_masks(masks, boxes, image_shape, threshold)
    # A negative threshold asks for bytes from 0 to 255.
    return (paste_masks(masks, boxes, image_shape, threshold=None) * 255).to(torch.uint8)


_REPLACEMENTS: _patches.Replacements = {
    "detectron2.layers.roi_align": {"roi_align": roi_align},
    "detectron2.layers.roi_align_rotated": {
        "roi_align_rotated": roi_align_rotated,
        "ROIAlignRotated.forward": _rotated_forward,
    },
    "detectron2.layers.mask_ops": {
        "paste_masks_in_image": _paste_masks_in_image,
        "_paste_masks_tensor_shape": _paste_masks_in_image,
    },
    "detectron2.layers": {
        "roi_align": roi_align,
        "roi_align_rotated": roi_align_rotated,
        "paste_masks_in_image": _paste_masks_in_image,
    },
    "detectron2.modeling.poolers": {"RoIPool": RoIPool},
}


def install() -> None:
    """Makes detectron2 use roi-ops for ROIAlign, ROIAlignRotated, RoIPool and mask pasting.

    Call it before or after importing detectron2, but before building a model. detectron2's compiled
    extension `_C` is not needed for these. Processes that this one starts inherit the change.
    """
    _patches.install("detectron2", _REPLACEMENTS, in_a_new_process=install)
