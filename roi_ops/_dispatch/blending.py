"""Blends a patch into a window of an image, and the derivative of many such blends in turn.

A patch is `share`, its resampled alpha, and `over`, its colours times alpha, resampled alike. Cubic
and Lanczos filters can carry the share beyond 0 and 1.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.options import sum_dtype
from .._core.tensors import indexable
from .._geometry.finish import as_result

Index = tuple[slice, ...]

_ROUNDING = {torch.float32: 4e-6, torch.float64: 1e-13}  # of a resampled alpha of ones


def _is_whole(share: Tensor) -> Tensor:
    return (share - 1).abs() < _ROUNDING[share.dtype]


def _finite(values: Tensor) -> Tensor:
    return values.nan_to_num(0.0, 0.0, 0.0)


def premultiplied(colours: Tensor, alpha: Tensor) -> Tensor:
    """A NaN under an alpha of 0 stays out, while a number there still gives alpha its gradient."""
    if colours.is_floating_point():
        colours = torch.where(alpha == 0, _finite(colours), colours)
    return colours * alpha


def _blended(under: Tensor, over: Tensor, share: Tensor) -> Tensor:
    """At a share of 0 or 1 the result is exact, and its derivatives are those from in between."""
    is_whole, constant = _is_whole(share), share.detach()
    cover = torch.where(is_whole, share - constant + 1, share)
    cover = torch.where(cover < 0, 0.0, torch.where(cover > 1, 1.0, cover))
    kept = torch.where(cover == 1, _finite(under), under) * (1 - cover)
    only_a_slope = _finite(over) - _finite(over).detach()
    added = torch.where(share > 0, over, torch.where(share == 0, only_a_slope, 0.0))
    return kept + added / torch.where(is_whole, constant, torch.where(share > 1, share, 1.0))


def _slope_to_share(under: Tensor, over: Tensor, share: Tensor) -> Tensor:
    is_between = (share > 0) & (share < 1) & ~_is_whole(share)
    at_an_end = torch.where(share < 0, 0.0, -_finite(under))
    is_beyond = (share > 1) & ~_is_whole(share)
    return torch.where(
        is_beyond, -over / (share * share), torch.where(is_between, -under, at_an_end)
    )


def blend_into(window: Tensor, over: Tensor, share: Tensor | None, *, are_finite: bool) -> None:
    """Labels for an image of wide integers come in its own dtype, and not times their alpha."""
    if share is None:
        window.copy_(over)
        return
    under = window.to(share.dtype, memory_format=torch.contiguous_format, copy=True)
    is_narrow = window.itemsize <= 2  # so floats hold all of its digits
    if are_finite and is_narrow and window.dtype != torch.bool:
        limits, shown = torch.iinfo(window.dtype), (share > 0) / share.clamp(min=1)
        mixed = under.mul_(1 - share.clamp(0, 1)).addcmul_(over, shown)
        window.copy_(mixed.round_().clamp_(limits.min, limits.max))
        return
    are_labels = not over.is_floating_point()
    mixed = _blended(under, over.to(share.dtype) * share if are_labels else over, share)
    if window.is_floating_point() or is_narrow:
        window.copy_(as_result(mixed, window.dtype))
        return
    exact = indexable(as_result(mixed, window.dtype))
    if are_labels:
        exact = torch.where(_is_whole(share), indexable(over), exact)
    indexable(window).copy_(torch.where(share <= 0, indexable(window), exact))


class Blends(torch.autograd.Function):
    """Autograd's own rule for each slice would take a pass over the whole image."""

    @staticmethod
    def forward(ctx: Any, canvas: Tensor, windows: Sequence[Index], *patches: Any) -> Tensor:
        """`patches` has an `over` and a `share` for each window in turn."""
        kept: list[Tensor | None] = []
        for window, over, share in zip(windows, patches[::2], patches[1::2]):
            slope = None
            if share is not None and share.requires_grad:
                slope = _slope_to_share(canvas[window].to(share.dtype), over, share)
            kept += share, slope
            blend_into(canvas[window], over, share, are_finite=False)
        ctx.windows = windows
        ctx.save_for_backward(*kept)
        ctx.mark_dirty(canvas)
        return canvas

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        saved = ctx.saved_tensors  # once only, as a checkpoint demands
        shares, slopes = saved[::2], saved[1::2]
        if torch.is_grad_enabled() and any(each is not None for each in slopes):
            raise NotImplementedError(
                "roi_ops: a paste has no second derivative if alpha has a first"
            )
        gradient, to_patches = gradient.to(sum_dtype(gradient.dtype), copy=True), []
        for window, share, slope in reversed(list(zip(ctx.windows, shares, slopes))):
            arriving = gradient[window].clone()
            if share is None:
                to_patches += [None, arriving]
                gradient[window] = 0
                continue
            to_over = torch.where(share < 0, 0.0, arriving / share.clamp(min=1))
            to_patches += [None if slope is None else (arriving * slope).sum(1, True), to_over]
            gradient[window] = arriving * torch.where(_is_whole(share), 0.0, 1 - share.clamp(0, 1))
        return gradient, None, *reversed(to_patches)
