"""Fast region-of-interest operators for PyTorch."""

from ._align import ps_roi_align, roi_align, roi_align_3d, roi_align_rotated
from ._crop import crop_and_resize, crop_and_resize_3d
from ._masks import crop_masks, paste_masks
from ._modules import (
    CropAndResize,
    CropAndResize3d,
    MultiScaleRoIAlign,
    PreciseRoIPool,
    PSRoIAlign,
    PSRoIPool,
    RoIAlign,
    RoIAlign3d,
    RoIAlignRotated,
    RoIPool,
)
from ._pool import precise_roi_pool, ps_roi_pool, roi_pool
from ._pyramid import multiscale_roi_align
from ._replace import replace_torchvision_ops

__version__ = "0.1.0"

__all__ = [
    "CropAndResize",
    "CropAndResize3d",
    "MultiScaleRoIAlign",
    "PSRoIAlign",
    "PSRoIPool",
    "PreciseRoIPool",
    "RoIAlign",
    "RoIAlign3d",
    "RoIAlignRotated",
    "RoIPool",
    "crop_and_resize",
    "crop_and_resize_3d",
    "crop_masks",
    "multiscale_roi_align",
    "paste_masks",
    "precise_roi_pool",
    "ps_roi_align",
    "ps_roi_pool",
    "replace_torchvision_ops",
    "roi_align",
    "roi_align_3d",
    "roi_align_rotated",
    "roi_pool",
]

# Pickles then hold the public path, and the private files stay free to move.
for _name in __all__:
    globals()[_name].__module__ = __name__
