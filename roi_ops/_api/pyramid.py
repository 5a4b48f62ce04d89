"""Align over a feature pyramid: its arguments, and the scales that a module infers."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .._core.options import MAX_LEVELS, Options
from . import checks
from .align import align_convention
from .call import checked_maps, crops_of
from .checks import ImageShapes, PixelBoxes, Size
from .tracing import traced_whole


def _named(features: Sequence[Tensor]) -> dict[str, Tensor]:
    if not isinstance(features, (list, tuple)):
        raise TypeError(f"features is a {type(features).__name__}, expected a list of tensors")
    if not 1 <= len(features) <= MAX_LEVELS:
        raise ValueError(f"features has {len(features)} maps, expected 1 to {MAX_LEVELS}")
    return {f"features[{i}]": each for i, each in enumerate(features)}


def checked_scales(scales: Sequence[float], map_count: int) -> list[float]:
    checked = [checks.scale("scales", each) for each in scales]
    if len(checked) != map_count:
        raise ValueError(
            f"scales has {len(checked)} entries, expected {map_count}: one for each of features"
        )
    if min(checked) <= 0:
        raise checks.wrong("scales", checked, "positive numbers")
    return checked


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
        canonical_level: the `k` of the map whose scale is `2 ** -k`.
        levels: each box's position in `features`, in place of that rule.

    The other arguments and the result are those of `roi_align`.
    """
    maps = _named(features)
    scales = checked_scales(scales, len(maps))
    canonical_scale = checks.scale("canonical_scale", canonical_scale)
    if canonical_scale <= 0:
        raise checks.wrong("canonical_scale", canonical_scale, "a positive number")
    by_area = levels is None and len(maps) > 1
    options = Options(
        align_convention(aligned),
        checks.size("output_size", output_size, 2),
        [each for each in scales for _ in range(2)],
        checks.sampling_ratio(sampling_ratio),
        channels_last=bool(channels_last),
        box_grad=bool(box_grad),
        canonical_scale=canonical_scale if by_area else 0.0,
        canonical_octave=checks.number("canonical_level", canonical_level) if by_area else 0.0,
        name="multiscale_roi_align",
    )
    return crops_of(maps, boxes, options, None, levels)


def _halvings(outer: Sequence[int], inner: Sequence[int], padding: int) -> int:
    """How often an image of size `outer` was halved to give `inner`; negative if it was doubled.

    That is the least count at which `outer`, rounded down, fits in `inner`. If the fit would mean
    `padding` or more pixels of padding, and one halving fewer misses by only a few pixels, unpadded
    convolutions are taken to have eaten those.
    """
    most_doublings, eaten = 3, 4
    pairs = [(o * 2**most_doublings, i) for o, i in zip(outer, inner)]
    stride, count = 1, -most_doublings
    while any([o // stride > i for o, i in pairs]):
        stride, count = stride * 2, count + 1
    slack = max(padding * 2**most_doublings, stride)
    overshoots = all([i * stride - o >= slack for o, i in pairs])
    nearly_fits = all([2 * o <= (i + eaten) * stride for o, i in pairs])
    return count - 1 if overshoots and nearly_fits else count


def infer_scales(maps: Sequence[Tensor], image_shapes: Sequence[Sequence[int]]) -> list[float]:
    """The first map is measured against the images; the rest, which share its padding, in turn."""
    if len(image_shapes) == 0:
        raise ValueError("image_shapes is empty, expected a height and width for each image")
    outer = [
        max([checks.whole("image_shapes", each[axis]) for each in image_shapes]) for axis in (0, 1)
    ]
    scales: list[float] = []
    octave = 0
    for each in maps:
        inner = [checks.whole("features", length) for length in each.shape[2:]]
        octave += _halvings(outer, inner, padding=0 if scales else 64)
        scales.append(2.0**-octave)
        outer = inner
    return scales


@traced_whole
def align_named_features(
    features: Mapping[str, Tensor],
    boxes: PixelBoxes,
    image_shapes: ImageShapes,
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
        raise checks.wrong("image_shapes", None, "the images' sizes, as the module has no scales")
    else:
        maps = checked_maps(_named(maps), 2)
        scales = infer_scales(maps, image_shapes)
    return multiscale_roi_align(maps, boxes, scales=scales, **options)
