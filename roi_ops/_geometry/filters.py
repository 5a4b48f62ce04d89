"""A filter's weight at a distance, and its sum over many pixels. The twin of csrc's filter.h."""

import math

import torch
from torch import Tensor

from .._core.conventions import Interpolation

# Keys' parameter: Pillow's, and that of OpenCV and grid_sample.
SOFT_CUBIC, SHARP_CUBIC = -0.5, -0.75


def clamped(x: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """NaN becomes `low`."""
    return torch.where(x > low, torch.where(x < high, x, high), low)


def radius_of(kind: int) -> int:
    return {Interpolation.LANCZOS: 3, Interpolation.CUBIC: 2}.get(kind, 1)


def filter_weight(kind: int, x: Tensor, a: float) -> Tensor:
    if kind == Interpolation.LANCZOS:
        angle = x * x.new_full((), math.pi)
        curve = angle.sin() * (angle / 3).sin() * 3 / (angle * angle)
        has_weight = (x < 3) & (x != x.floor())  # a sine would miss its zeros
        return torch.where(x < 1e-7, 1.0, torch.where(has_weight, curve, 0.0))
    if kind != Interpolation.CUBIC:
        return torch.where(x < 1, 1 - x, 0.0)
    outer = torch.where(x < 2, (((x - 5) * x + 8) * x - 4) * a, 0.0)
    return torch.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, outer)


def filter_sum(kind: int, centre: Tensor, width: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Over pixels [low, high), from the mean and variance of those between each two knots."""
    radius, spacing = radius_of(kind), 1 / width
    # Each knot, or the piece after it, has a place in a new last dimension.
    centre, width, spacing, low, high = (
        each[..., None] for each in (centre, width, spacing, low, high)
    )
    knots = torch.arange(-radius, radius + 1, device=centre.device).to(centre.dtype)
    ends = (centre + knots * width - 0.5).ceil().clamp(low, high)
    first, count = ends[..., :-1], ends[..., 1:] - ends[..., :-1]
    x = ((first + count * 0.5) - centre).abs() * spacing
    mean = filter_weight(kind, x, SOFT_CUBIC)
    if radius > 1:
        extent, is_inner = count * spacing, (knots[:-1] + 0.5).abs() < 1
        curvature = torch.where(is_inner, 9 * x - 5, 5 - 3 * x)
        mean = mean + curvature * (extent * extent - spacing * spacing) / 24
    return torch.where(count > 0, count * mean, 0.0).sum(ends.dim() - 1)


def lanczos_sum(centre: Tensor, width: Tensor, first: Tensor, end: Tensor) -> Tensor:
    """Over pixels [first, end), in groups. Two points with its mean and variance stand for each."""
    groups = 768 if centre.dtype == torch.float64 else 48
    start, pixels, width = (each[..., None] for each in (first - centre, end - first, width))
    in_a_group = (pixels / groups).ceil()
    before = torch.arange(groups, device=centre.device).to(centre.dtype) * in_a_group
    count = torch.minimum(in_a_group, pixels - before)
    mean, deviation = (
        start + (before + count * 0.5),
        count * ((1 - 1 / (count * count)) / 12).sqrt(),
    )
    one, other = (
        filter_weight(Interpolation.LANCZOS, each.abs() / width, SOFT_CUBIC)
        for each in (mean - deviation, mean + deviation)
    )
    return torch.where(count > 0, count * 0.5 * (one + other), 0.0).sum(count.dim() - 1)


def overlap_with_cell(centre: Tensor, width: Tensor, first: Tensor, end: Tensor) -> Tensor:
    half = width * 0.5
    return clamped(end - centre, -half, half) - clamped(first - centre, -half, half)
