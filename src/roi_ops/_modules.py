"""The ops as modules without parameters.

Modules get pickled, so an attribute added later needs a default on its class.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from . import _checks
from ._align import ps_roi_align, roi_align, roi_align_3d, roi_align_rotated
from ._checks import PixelBoxes, Size
from ._crop import crop_and_resize, crop_and_resize_3d
from ._pool import precise_roi_pool, ps_roi_pool, roi_pool
from ._pyramid import align_named_features


class OptionsModule(nn.Module):
    """Shows its constructor's arguments, which it keeps as attributes."""

    def extra_repr(self) -> str:
        names = [name for name in inspect.signature(type(self)).parameters if name in vars(self)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class _Crop(OptionsModule):
    def __init__(
        self,
        size: Mapping[str, int],
        extrapolation_value: float,
        method: str,
        box_grad: bool,
        channels_last: bool,
    ) -> None:
        super().__init__()
        for name, side in size.items():
            setattr(self, name, _checks.side(name, side))
        self.extrapolation_value = extrapolation_value
        self.method = method
        self.box_grad = box_grad
        self.channels_last = channels_last

    def _options(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "extrapolation_value": self.extrapolation_value,
            "box_grad": self.box_grad,
            "channels_last": self.channels_last,
        }


class CropAndResize(_Crop):
    """See `crop_and_resize`."""

    crop_height: int
    crop_width: int

    def __init__(
        self,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
        *,
        method: str = "bilinear",
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        size = {"crop_height": crop_height, "crop_width": crop_width}
        super().__init__(size, extrapolation_value, method, box_grad, channels_last)

    def forward(self, image: Tensor, boxes: Tensor, box_ind: Tensor) -> Tensor:
        size = self.crop_height, self.crop_width
        return crop_and_resize(image, boxes, box_ind, size, **self._options())


class CropAndResize3d(_Crop):
    """See `crop_and_resize_3d`."""

    crop_depth: int
    crop_height: int
    crop_width: int

    def __init__(
        self,
        crop_depth: int,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
        *,
        method: str = "bilinear",
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        size = {"crop_depth": crop_depth, "crop_height": crop_height, "crop_width": crop_width}
        super().__init__(size, extrapolation_value, method, box_grad, channels_last)

    def forward(self, image: Tensor, boxes: Tensor, box_ind: Tensor) -> Tensor:
        size = self.crop_depth, self.crop_height, self.crop_width
        return crop_and_resize_3d(image, boxes, box_ind, size, **self._options())


class _Align(OptionsModule):
    def __init__(
        self,
        output_size: Size,
        spatial_scale: float | Sequence[float] = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
        *,
        mode: str = "avg",
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale
        self.sampling_ratio = sampling_ratio
        self.aligned = aligned
        self.mode = mode
        self.box_grad = box_grad
        self.channels_last = channels_last

    def _align(self, op: Callable[..., Tensor], input: Tensor, rois: PixelBoxes) -> Tensor:
        return op(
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


class RoIAlign(_Align):
    """See `roi_align`."""

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return self._align(roi_align, input, rois)


class RoIAlign3d(_Align):
    """See `roi_align_3d`."""

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return self._align(roi_align_3d, input, rois)


class _Pool(OptionsModule):
    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size = output_size
        self.spatial_scale = spatial_scale


class RoIPool(_Pool):
    """See `roi_pool`."""

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIPool(_Pool):
    """See `ps_roi_pool`."""

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class PreciseRoIPool(_Pool):
    """See `precise_roi_pool`."""

    def __init__(
        self, output_size: Size, spatial_scale: float = 1.0, *, box_grad: bool = True
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.box_grad = box_grad

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return precise_roi_pool(
            input, rois, self.output_size, self.spatial_scale, box_grad=self.box_grad
        )


class _SampledPool(_Pool):
    def __init__(
        self,
        output_size: Size,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        *,
        channels_last: bool = False,
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio = sampling_ratio
        self.channels_last = channels_last

    def _align(self, op: Callable[..., Tensor], input: Tensor, rois: PixelBoxes) -> Tensor:
        options = self.output_size, self.spatial_scale, self.sampling_ratio
        return op(input, rois, *options, channels_last=self.channels_last)


class PSRoIAlign(_SampledPool):
    """See `ps_roi_align`."""

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return self._align(ps_roi_align, input, rois)


class RoIAlignRotated(_SampledPool):
    """See `roi_align_rotated`."""

    def forward(self, input: Tensor, rois: PixelBoxes) -> Tensor:
        return self._align(roi_align_rotated, input, rois)


class MultiScaleRoIAlign(OptionsModule):
    """`multiscale_roi_align` over the maps of a dict that `featmap_names` names.

    `scales` has one entry for each name. Without it, every call infers powers of two from the sizes
    of the maps and `image_shapes`; nothing is kept between calls.
    """

    map_levels = None  # torchvision caches its first call's levels here
    _skip_missing = False  # torchvision's own models name maps that their backbones lack

    def __init__(
        self,
        featmap_names: Sequence[str],
        output_size: Size,
        sampling_ratio: int,
        *,
        canonical_scale: float = 224,
        canonical_level: int = 4,
        scales: Sequence[float] | None = None,
        aligned: bool = False,
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.featmap_names = featmap_names
        self.output_size = tuple(_checks.size("output_size", output_size, 2))
        self.sampling_ratio = sampling_ratio
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level
        self.scales = scales
        self.aligned = aligned
        self.box_grad = box_grad
        self.channels_last = channels_last

    def forward(
        self,
        x: Mapping[str, Tensor],
        boxes: PixelBoxes,
        image_shapes: Sequence[Sequence[int]] | None = None,
    ) -> Tensor:
        return align_named_features(
            x,
            boxes,
            image_shapes,
            self.featmap_names,
            self._skip_missing,
            self.scales,
            output_size=self.output_size,
            sampling_ratio=self.sampling_ratio,
            aligned=self.aligned,
            canonical_scale=self.canonical_scale,
            canonical_level=self.canonical_level,
            box_grad=self.box_grad,
            channels_last=self.channels_last,
        )
