"""Align over a feature pyramid: which level a box reads, and at which scale."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _checks, _ops
from ._align import align_convention
from ._checks import PixelBoxes, Size
from ._options import Boxes, Options
from ._tracing import traced_whole


def _checked_maps(features: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(features, (list, tuple)):
        raise TypeError(f"features is a {type(features).__name__}, expected a list of tensors")
    if not 1 <= len(features) <= _checks.MAX_LEVELS:
        raise ValueError(f"features has {len(features)} maps, expected 1 to {_checks.MAX_LEVELS}")
    first = features[0]
    for i, each in enumerate(features):
        _checks.feature_map(f"features[{i}]", each, 2)
        if each.shape[0] != first.shape[0] or each.shape[1] != first.shape[1]:
            expected = f"the batch and channels of features[0], {list(first.shape[:2])}"
            raise _checks.wrong_shape(f"features[{i}]", each, expected)
        if each.device != first.device:
            raise ValueError(f"features[{i}] is on {each.device}, expected {first.device}")
    # Autocast may leave the levels in different dtypes; as in torchvision, the first one decides.
    mixed = any([each.dtype != first.dtype for each in features])
    dtype = first.dtype if first.is_floating_point() else torch.float32
    return [each.to(dtype) for each in features] if mixed else list(features)


def checked_scales(scales: Sequence[float], map_count: int) -> list[float]:
    checked = [_checks.scale("scales", each) for each in scales]
    if len(checked) != map_count:
        raise ValueError(
            f"scales has {len(checked)} entries, expected {map_count}: one for each of features"
        )
    if min(checked) <= 0:
        raise _checks.wrong("scales", checked, "positive numbers")
    return checked


def nearest_levels(wanted: Tensor, scales: Sequence[float]) -> Tensor:
    """The position in `scales` of the level nearest to each wanted one; ties go to the finer."""
    present = [round(-math.log2(each)) for each in scales]
    lowest, highest = min(present), max(present)
    # A reversed or non-finite box has no level. It goes to the finest.
    wanted = torch.where(wanted > lowest, wanted, lowest).clamp(max=highest).floor()
    if present == list(range(lowest, highest + 1)):
        return wanted - lowest
    ordered = sorted(set(present))
    positions = torch.full_like(wanted, present.index(lowest))
    for finer, coarser in zip(ordered, ordered[1:]):  # noqa: RUF007 (pairwise does not compile)
        positions = torch.where(wanted > (finer + coarser) / 2, present.index(coarser), positions)
    return positions


@traced_whole
def multiscale_roi_align(
    features: Sequence[Tensor],
    boxes: PixelBoxes,
    output_size: Size,
    scales: Sequence[float],
    sampling_ratio: int = 2,
    aligned: bool = False,
    *,
    canonical_scale: float = 224,
    canonical_level: int = 4,
    levels: Tensor | None = None,
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """`roi_align` in which each box reads the level that suits its size.

    Args:
        features: a `[N, C, H, W]` for each level.
        scales: for each level, what takes box coordinates to its map's.
        canonical_scale: the side of a square box that reads `canonical_level`.
        canonical_level: level `k` is the one of scale `2 ** -k`.
        levels: each box's position in `features`, in place of that rule.

    The other arguments and the result are those of `roi_align`.
    """
    maps = _checked_maps(features)
    scales = checked_scales(scales, len(maps))
    table, indices, _ = _checks.pixel_boxes(boxes, 4, maps[0])
    canonical_scale = _checks.scale("canonical_scale", canonical_scale)
    if canonical_scale <= 0:
        raise _checks.wrong("canonical_scale", canonical_scale, "a positive number")
    if levels is not None:
        levels = _checks.column("levels", levels, table.shape[0], maps[0])
    elif len(maps) > 1:
        x1, y1, x2, y2 = table.detach().unbind(1)
        octaves = torch.log2(torch.sqrt((x2 - x1) * (y2 - y1)) / canonical_scale)
        wanted = _checks.number("canonical_level", canonical_level) + octaves + 1e-6
        levels = nearest_levels(wanted, scales)
    checked = Boxes(table, indices, levels)
    for i, each in enumerate(maps):
        _checks.not_empty(f"features[{i}]", each, checked)
    options = Options(
        align_convention(aligned),
        _checks.size("output_size", output_size, 2),
        [each for each in scales for _ in range(2)],
        _checks.sampling_ratio(sampling_ratio),
        channels_last=bool(channels_last),
        box_grad=bool(box_grad),
    )
    return _ops.sample(maps, checked, options)[0]


def _halvings(outer: Sequence[int], inner: Sequence[int], padding: int) -> int:
    """How often a grid of size `outer` was halved to give `inner`; negative if it was doubled.

    That is the least count at which `outer`, rounded down, fits in `inner`. If the fit would mean
    `padding` or more pixels of padding, and one halving fewer misses by only a few pixels, unpadded
    convolutions are taken to have eaten those.
    """
    most_doublings, eaten = 3, 4
    sides = [(o * 2**most_doublings, i) for o, i in zip(outer, inner)]
    stride, count = 1, -most_doublings
    while any([o // stride > i for o, i in sides]):
        stride, count = stride * 2, count + 1
    slack = max(padding * 2**most_doublings, stride)
    overshoots = all([i * stride - o >= slack for o, i in sides])
    nearly_fits = all([2 * o <= (i + eaten) * stride for o, i in sides])
    return count - 1 if overshoots and nearly_fits else count


def infer_scales(maps: Sequence[Tensor], image_shapes: Sequence[Sequence[int]]) -> list[float]:
    """The first map is measured against the images; the rest, which share its padding, in turn."""
    if len(image_shapes) == 0:
        raise ValueError("image_shapes is empty, expected a height and width for each image")
    outer = [
        max([_checks.whole("image_shapes", each[axis]) for each in image_shapes]) for axis in (0, 1)
    ]
    scales: list[float] = []
    level = 0
    for each in maps:
        inner = [_checks.whole("features", length) for length in each.shape[2:]]
        level += _halvings(outer, inner, padding=0 if scales else 64)
        scales.append(2.0**-level)
        outer = inner
    return scales


@traced_whole
def align_named_features(
    features: Mapping[str, Tensor],
    boxes: PixelBoxes,
    image_shapes: Sequence[Sequence[int]] | None,
    names: Sequence[str],
    skip_missing: bool,
    scales: Sequence[float] | None,
    **options: Any,
) -> Tensor:
    """MultiScaleRoIAlign's forward. As in torchvision, the levels keep the order of `features`."""
    maps = [each for name, each in features.items() if name in names]
    missing = [name for name in names if name not in features]
    if not maps or (missing and not skip_missing):
        raise ValueError(f"featmap_names has {missing}, expected names among {list(features)}")
    if scales is not None:
        by_name = dict(zip(names, checked_scales(scales, len(names))))
        scales = [by_name[name] for name in features if name in names]
    elif image_shapes is None:
        raise _checks.wrong("image_shapes", None, "the images' sizes, as the module has no scales")
    else:
        maps = _checked_maps(maps)
        scales = infer_scales(maps, image_shapes)
    return multiscale_roi_align(maps, boxes, scales=scales, **options)
