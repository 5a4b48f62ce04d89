"""The options of the public modules, which are in the package's __init__.

Modules get pickled, so an attribute added later needs a default on its class.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from . import checks
from .align import Reduction
from .checks import Size
from .crop import Method
from .photos import Filter, Padding


class OptionsModule(nn.Module):
    """Keeps its constructor's arguments as attributes, and shows them."""

    def extra_repr(self) -> str:
        names = [name for name in inspect.signature(type(self)).parameters if name in vars(self)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class _CropOptions(OptionsModule):
    dtype = None
    __constants__ = ("dtype",)  # or TorchScript would not see a default

    def __init__(self, size: dict[str, int], *options: Any) -> None:
        super().__init__()
        vars(self).update({name: checks.side(name, side) for name, side in size.items()})
        self.extrapolation_value, self.method, self.box_grad, self.channels_last, self.dtype = (
            options
        )


class PlaneCropOptions(_CropOptions):
    crop_height: int
    crop_width: int

    def __init__(
        self,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
        *,
        method: Method = "bilinear",
        box_grad: bool = False,
        channels_last: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        size = {"crop_height": crop_height, "crop_width": crop_width}
        super().__init__(size, extrapolation_value, method, box_grad, channels_last, dtype)


class VolumeCropOptions(_CropOptions):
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
        method: Method = "bilinear",
        box_grad: bool = False,
        channels_last: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        size = {"crop_depth": crop_depth, "crop_height": crop_height, "crop_width": crop_width}
        super().__init__(size, extrapolation_value, method, box_grad, channels_last, dtype)


class ResizeOptions(OptionsModule):
    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        antialias: bool = True,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size, self.interpolation, self.antialias = output_size, interpolation, antialias
        self.padding, self.dtype, self.channels_last = padding, dtype, channels_last


class QuadOptions(OptionsModule):
    def __init__(
        self,
        output_size: Size,
        *,
        interpolation: Filter = "bilinear",
        sampling_ratio: int = 1,
        padding: Padding = "zeros",
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size, self.sampling_ratio = output_size, sampling_ratio
        self.interpolation, self.padding = interpolation, padding
        self.dtype, self.channels_last = dtype, channels_last


class AlignOptions(OptionsModule):
    def __init__(
        self,
        output_size: Size,
        spatial_scale: float | Sequence[float] = 1.0,
        sampling_ratio: int = -1,
        aligned: bool = False,
        *,
        mode: Reduction = "avg",
        box_grad: bool = False,
        channels_last: bool = False,
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.mode = sampling_ratio, mode
        self.aligned = checks.flag("aligned", aligned)
        self.box_grad, self.channels_last = box_grad, channels_last


class PoolOptions(OptionsModule):
    def __init__(self, output_size: Size, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale


class PreciseOptions(PoolOptions):
    def __init__(
        self, output_size: Size, spatial_scale: float = 1.0, *, box_grad: bool = True
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.box_grad = box_grad


class SampledOptions(PoolOptions):
    def __init__(
        self,
        output_size: Size,
        spatial_scale: float = 1.0,
        sampling_ratio: int = -1,
        *,
        channels_last: bool = False,
    ) -> None:
        super().__init__(output_size, spatial_scale)
        self.sampling_ratio, self.channels_last = sampling_ratio, channels_last


class PyramidOptions(OptionsModule):
    map_levels = None  # torchvision caches its first call's levels here
    _skip_missing = False  # torchvision's own models name maps that their backbones lack
    _held = None
    __constants__ = "_skip_missing", "_held"  # or TorchScript would not see a default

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
        self.featmap_names, self.scales = featmap_names, scales
        self.output_size = tuple(checks.size("output_size", output_size, 2))
        self.canonical_scale, self.canonical_level = canonical_scale, canonical_level
        self.sampling_ratio, self.aligned = sampling_ratio, aligned
        self.box_grad, self.channels_last = box_grad, channels_last
