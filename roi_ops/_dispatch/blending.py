"""Blends a patch into a window of an image, and the derivative of many such blends in turn."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.options import sum_dtype
from .._core.tensors import indexable
from .._geometry.finish import as_result

Index = tuple[slice, ...]

_ROUNDING = {torch.float32: 4e-6, torch.float64: 1e-13}  # of a resampled alpha of ones


def _is_opaque(share: Tensor) -> Tensor:
    return (share - 1).abs() < _ROUNDING[share.dtype]


def _difference(under: Tensor, over: Tensor, is_unblended: Tensor) -> Tensor:
    """It is finite wherever one of the two has no share."""
    difference = over - under
    return torch.where(is_unblended, difference.nan_to_num(0.0, 0.0, 0.0), difference)


def _blended(under: Tensor, over: Tensor, share: Tensor) -> Tensor:
    """Where the share is 0 or 1, the result is exact, and its derivatives are still the blend's."""
    is_opaque = _is_opaque(share)
    rest = torch.where(is_opaque, share - share.detach(), share)
    return torch.where(is_opaque, over, under) + rest * _difference(under, over, rest == 0)


def blend_into(window: Tensor, over: Tensor, share: Tensor | None, *, are_finite: bool) -> None:
    """`window + share * (over - window)`. Labels come in the window's own dtype."""
    if share is None:
        window.copy_(over)
        return
    under = window.to(share.dtype, memory_format=torch.contiguous_format)
    is_narrow = window.itemsize <= 2  # so floats hold all of its digits
    if are_finite and is_narrow and window.dtype != torch.bool:
        limits = torch.iinfo(window.dtype)
        window.copy_(under.lerp_(over, share).round_().clamp_(limits.min, limits.max))
        return
    mixed = _blended(under, over.to(share.dtype), share)
    if window.is_floating_point() or is_narrow:
        window.copy_(as_result(mixed, window.dtype))
        return
    exact = indexable(as_result(mixed, window.dtype))
    if over.dtype == window.dtype:
        exact = torch.where(_is_opaque(share), indexable(over), exact)
    indexable(window).copy_(torch.where(share == 0, indexable(window), exact))


class Blends(torch.autograd.Function):
    """Autograd's own rule for each slice would take a pass over the whole image."""

    @staticmethod
    def forward(ctx: Any, canvas: Tensor, windows: Sequence[Index], *patches: Any) -> Tensor:
        """`patches` has an `over` and a `share` for each window in turn."""
        kept: list[Tensor | None] = []
        for window, over, share in zip(windows, patches[::2], patches[1::2]):
            slope = None
            if share is not None and share.requires_grad:
                under = canvas[window].to(share.dtype)
                slope = _difference(under, over, _is_opaque(share) | (share == 0))
            kept += share, slope
            blend_into(canvas[window], over, share, are_finite=False)
        ctx.windows = windows
        ctx.save_for_backward(*kept)
        ctx.mark_dirty(canvas)
        return canvas

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        shares, slopes = ctx.saved_tensors[::2], ctx.saved_tensors[1::2]
        if torch.is_grad_enabled() and any(each is not None for each in slopes):
            raise NotImplementedError(
                "roi_ops: a paste has no second derivative if alpha has a first"
            )
        gradient, to_patches = gradient.to(sum_dtype(gradient.dtype), copy=True), []
        for window, share, slope in reversed(list(zip(ctx.windows, shares, slopes))):
            arriving = gradient[window].clone()
            to_over = arriving if share is None else arriving * share
            to_patches += [None if slope is None else (arriving * slope).sum(1, True), to_over]
            gradient[window] = arriving - to_over
        return gradient, None, *reversed(to_patches)
