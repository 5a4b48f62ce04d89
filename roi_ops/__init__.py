"""Fast region-of-interest operators for PyTorch."""

# The modules are defined here, so the path in their pickles is public, and leads to their source.
# Each spells out its arguments, since TorchScript knows no `**`.

from typing import TypeVar as _TypeVar

from torch import Tensor as _Tensor
from torch import nn as _nn

from ._api import modules as _modules
from ._api.align import ps_roi_align, roi_align, roi_align_3d, roi_align_rotated
from ._api.boxes import Indices as _Indices
from ._api.boxes import PixelBoxes as _Boxes
from ._api.crop import crop_and_resize, crop_and_resize_3d
from ._api.deform import deform_roi_pool
from ._api.masks import crop_masks, paste_masks
from ._api.photos import crop_quads, resized_crop
from ._api.pool import precise_roi_pool, ps_roi_pool, roi_pool
from ._api.pyramid import ImageShapes as _ImageShapes
from ._api.pyramid import NamedMaps as _NamedMaps
from ._api.pyramid import multiscale_roi_align
from ._api.replace import swap_classes as _swap_classes
from ._pyramid import align_named_features as _align_named_features

__version__ = "0.1.0"

__all__ = [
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
    "crop_and_resize",
    "crop_and_resize_3d",
    "crop_masks",
    "crop_quads",
    "deform_roi_pool",
    "multiscale_roi_align",
    "paste_masks",
    "precise_roi_pool",
    "ps_roi_align",
    "ps_roi_pool",
    "replace_torchvision_ops",
    "resized_crop",
    "roi_align",
    "roi_align_3d",
    "roi_align_rotated",
    "roi_pool",
]


class CropAndResize(_modules.PlaneCropOptions):
    """See `crop_and_resize`."""

    def forward(self, image: _Tensor, boxes: _Boxes, box_ind: _Indices = None) -> _Tensor:
        size = self.crop_height, self.crop_width
        return crop_and_resize(
            image,
            boxes,
            box_ind,
            size,
            method=self.method,
            extrapolation_value=self.extrapolation_value,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
            dtype=self.dtype,
        )


class CropAndResize3d(_modules.VolumeCropOptions):
    """See `crop_and_resize_3d`."""

    def forward(self, image: _Tensor, boxes: _Boxes, box_ind: _Indices = None) -> _Tensor:
        size = self.crop_depth, self.crop_height, self.crop_width
        return crop_and_resize_3d(
            image,
            boxes,
            box_ind,
            size,
            method=self.method,
            extrapolation_value=self.extrapolation_value,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
            dtype=self.dtype,
        )


class ResizedCrop(_modules.ResizeOptions):
    """See `resized_crop`."""

    def forward(self, image: _Tensor, boxes: _Boxes) -> _Tensor:
        return resized_crop(
            image,
            boxes,
            self.output_size,
            interpolation=self.interpolation,
            antialias=self.antialias,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
        )


class CropQuads(_modules.QuadOptions):
    """See `crop_quads`."""

    def forward(self, image: _Tensor, quads: _Boxes) -> _Tensor:
        return crop_quads(
            image,
            quads,
            self.output_size,
            interpolation=self.interpolation,
            sampling_ratio=self.sampling_ratio,
            padding=self.padding,
            dtype=self.dtype,
            channels_last=self.channels_last,
        )


class RoIAlign(_modules.AlignOptions):
    """See `roi_align`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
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


class RoIAlign3d(_modules.AlignOptions):
    """See `roi_align_3d`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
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


class RoIAlignRotated(_modules.SampledOptions):
    """See `roi_align_rotated`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
        return roi_align_rotated(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            channels_last=self.channels_last,
        )


class PSRoIAlign(_modules.SampledOptions):
    """See `ps_roi_align`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
        return ps_roi_align(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            channels_last=self.channels_last,
        )


class RoIPool(_modules.PoolOptions):
    """See `roi_pool`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIPool(_modules.PoolOptions):
    """See `ps_roi_pool`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class PreciseRoIPool(_modules.PreciseOptions):
    """See `precise_roi_pool`."""

    def forward(self, input: _Tensor, rois: _Boxes) -> _Tensor:
        return precise_roi_pool(
            input, rois, self.output_size, self.spatial_scale, box_grad=self.box_grad
        )


class MultiScaleRoIAlign(_modules.PyramidOptions):
    """`multiscale_roi_align` over the maps of a dict that `featmap_names` names.

    `scales` has one entry for each name. Without it, every call infers powers of two from the sizes
    of the maps and `image_shapes`; nothing is kept between calls.
    """

    def forward(self, x: _NamedMaps, boxes: _Boxes, image_shapes: _ImageShapes = None) -> _Tensor:
        return _align_named_features(
            x,
            boxes,
            image_shapes,
            self.featmap_names,
            self._skip_missing,
            self.scales,
            self.output_size,
            self.sampling_ratio,
            self.canonical_scale,
            self.canonical_level,
            self.aligned,
            self.box_grad,
            self.channels_last,
            self._held,
        )


_Model = _TypeVar("_Model", bound=_nn.Module)


def replace_torchvision_ops(model: _Model) -> _Model:
    """Turns each torchvision ROI module of `model` into ours, in place, and returns `model`.

    The modules keep their identity, options and hooks, and the `state_dict` does not change.
    Subclasses are left alone, since they may compute something else. A `MultiScaleRoIAlign` that
    has been called keeps its scales, until its `scales` is set to None.
    """
    _swap_classes(model, (MultiScaleRoIAlign, PSRoIAlign, PSRoIPool, RoIAlign, RoIPool))
    return model


# Pickled graphs then hold the functions' public paths too. (On a class, it would lose the source.)
for _name in filter(str.islower, __all__):
    globals()[_name].__module__ = __name__
