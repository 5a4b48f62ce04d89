"""Blends a patch with a window of an image, in torch ops. The twin of csrc/geometry/blend.h.

A patch is `share`, its resampled alpha, and `over`, its colours times alpha, resampled alike. Cubic
and Lanczos filters can carry the share beyond 0 and 1.
"""

import torch
from torch import Tensor

from .._geometry.finish import as_result

_ROUNDING = {torch.float32: 4e-6, torch.float64: 1e-13}  # of a resampled alpha of ones


def dtype_of_sums(crops: Tensor, of_image: torch.dtype) -> torch.dtype:
    """Float32 would lose digits of wider numbers. MPS has nothing else."""
    is_wide = any(each != torch.float32 and each.itemsize > 2 for each in (crops.dtype, of_image))
    return torch.float64 if is_wide and not crops.is_mps else torch.float32


def _is_whole(share: Tensor) -> Tensor:
    return (share - 1).abs() < _ROUNDING[share.dtype]


def _finite(values: Tensor) -> Tensor:
    return values.nan_to_num(0.0, 0.0, 0.0)


def visible(colours: Tensor, alpha: Tensor) -> Tensor:
    """A NaN under an alpha of 0 stays out, while a number there still gives alpha its gradient."""
    return torch.where(alpha == 0, _finite(colours), colours)


def _mixed(under: Tensor, over: Tensor, share: Tensor) -> Tensor:
    """At a share of 0 or 1 the result is exact, and its derivatives are those from in between."""
    is_whole, constant = _is_whole(share), share.detach()
    cover = torch.where(is_whole, share - constant + 1, share)
    cover = torch.where(cover < 0, 0.0, torch.where(cover > 1, 1.0, cover))
    kept = torch.where(cover == 1, _finite(under), under) * (1 - cover)
    only_a_slope = _finite(over) - _finite(over).detach()
    added = torch.where(share > 0, over, torch.where(share == 0, only_a_slope, 0.0))
    return kept + added / torch.where(is_whole, constant, torch.where(share > 1, share, 1.0))


def slope_to_share(under: Tensor, over: Tensor, share: Tensor) -> Tensor:
    is_between = (share > 0) & (share < 1) & ~_is_whole(share)
    at_an_end = torch.where(share < 0, 0.0, -_finite(under))
    is_beyond = (share > 1) & ~_is_whole(share)
    return torch.where(
        is_beyond, -over / (share * share), torch.where(is_between, -under, at_an_end)
    )


def blended(window: Tensor, over: Tensor, share: Tensor) -> Tensor:
    """In the window's dtype. int64 labels for an int64 image come as they are, not times alpha."""
    under, are_labels = window.to(share.dtype, copy=True), not over.is_floating_point()
    mixed = as_result(_mixed(under, over * share if are_labels else over, share), window.dtype)
    if are_labels:
        mixed = torch.where(_is_whole(share), over, mixed)
    if window.dtype not in (torch.int32, torch.int64):  # of which floats may have lost digits
        return mixed
    return torch.where(share <= 0, window, mixed)


def gradients_of_blend(arriving: Tensor, share: Tensor | None) -> tuple[Tensor, Tensor]:
    """To `over`, and to what lay under it."""
    if share is None:
        return arriving, arriving.new_zeros(()).expand_as(arriving)
    to_over = torch.where(share < 0, 0.0, arriving / share.clamp(min=1))
    return to_over, arriving * torch.where(_is_whole(share), 0.0, 1 - share.clamp(0, 1))
