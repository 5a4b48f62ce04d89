"""Fast region-of-interest operators for PyTorch.

Each takes some images and boxes, and returns one crop of a fixed size for each box. Start with
`roi_align` for feature maps, `resized_crop` for photos, and `resized_crop_3d` for volumes.
"""

from . import _pyramid as _pyramid
from ._api.align import (
    PSRoIAlign,
    RoIAlign,
    RoIAlign3d,
    RoIAlignRotated,
    ps_roi_align,
    roi_align,
    roi_align_3d,
    roi_align_rotated,
)
from ._api.crop import CropAndResize, CropAndResize3d, crop_and_resize, crop_and_resize_3d
from ._api.deform import deform_roi_pool
from ._api.masks import crop_masks, paste_masks
from ._api.paste import paste_affine, paste_crops, paste_crops_3d
from ._api.photos import ResizedCrop, fitted_boxes, resized_crop, resized_crop_3d
from ._api.pool import PreciseRoIPool, PSRoIPool, RoIPool, precise_roi_pool, ps_roi_pool, roi_pool
from ._api.pyramid import MultiScaleRoIAlign, multiscale_roi_align
from ._api.replace import replace_torchvision_ops
from ._api.warps import CropAffine, CropQuads, affine_from_boxes, crop_affine, crop_quads
from ._export.paths import publish as _publish

__version__ = "0.3.0"

__all__ = [
    "CropAffine",
    "CropAndResize",
    "CropAndResize3d",
    "CropQuads",
    "MultiScaleRoIAlign",
    "PSRoIAlign",
    "PSRoIPool",
    "PreciseRoIPool",
    "ResizedCrop",
    "RoIAlign",
    "RoIAlign3d",
    "RoIAlignRotated",
    "RoIPool",
    "affine_from_boxes",
    "crop_affine",
    "crop_and_resize",
    "crop_and_resize_3d",
    "crop_masks",
    "crop_quads",
    "deform_roi_pool",
    "fitted_boxes",
    "multiscale_roi_align",
    "paste_affine",
    "paste_crops",
    "paste_crops_3d",
    "paste_masks",
    "precise_roi_pool",
    "ps_roi_align",
    "ps_roi_pool",
    "replace_torchvision_ops",
    "resized_crop",
    "resized_crop_3d",
    "roi_align",
    "roi_align_3d",
    "roi_align_rotated",
    "roi_pool",
]

_publish([globals()[name] for name in __all__], package=__name__, file=__file__)
