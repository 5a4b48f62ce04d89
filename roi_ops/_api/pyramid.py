"""Align over a feature pyramid: its arguments, and the scales that a module uses."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Union

from torch import Tensor

from .._arguments import checks
from .._arguments.boxes import Indices, PixelBoxes
from .._arguments.call import checked_levels, checked_pyramid
from .._arguments.checks import Size
from .._arguments.module import OptionsModule
from .._arguments.strides import infer_scales
from .._core.errors import wrong
from .._core.options import Options
from .._dispatch.ops import crops_of
from .._export.tracing import traced_whole
from .._geometry.boxes import octave_of
from .align import align_convention

if TYPE_CHECKING:
    NamedMaps = Mapping[str, Tensor]
    ImageShapes = Sequence[Sequence[int]] | None
else:  # as for PixelBoxes
    NamedMaps = dict[str, Tensor]
    ImageShapes = Union[list[tuple[int, int]], None]  # noqa: UP007

# What torchvision's module held: a scale for each map present, and the octave of its first level.
Held = tuple[Sequence[float], int]


def checked_scales(scales: Sequence[float], map_count: int) -> list[float]:
    numbers = [checks.scale("scales", each) for each in scales]
    if len(numbers) != map_count:
        raise ValueError(
            f"scales has {len(numbers)} entries, expected {map_count}: one for each of features"
        )
    if min(numbers) <= 0:
        raise wrong("scales", numbers, "positive numbers")
    return numbers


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
    levels: Indices = None,
    box_grad: bool = False,
    channels_last: bool = False,
) -> Tensor:
    """Applies `roi_align` to a feature pyramid. Each box reads the level that suits its size.

    Example:
        >>> features = [torch.zeros(1, 1, 64, 64), torch.ones(1, 1, 32, 32)]
        >>> boxes = [[0, 0, 0, 120, 120], [0, 0, 0, 240, 240]]
        >>> multiscale_roi_align(features, boxes, 1, scales=[1 / 8, 1 / 16]).flatten().tolist()
        [0.0, 1.0]

    Args:
        features: a list with one `[N, C, H, W]` feature map for each level of the pyramid.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels of the
            image. A box with index -1 gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        scales: for each feature map, its size over that of the image, such as `[1/4, 1/8, 1/16]`.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        aligned: True puts a pixel's centre at its index plus 0.5, as detectron2 does. False puts it
            at the index, and makes a box at least one pixel wide.
        canonical_scale: a square box with this side, in pixels of the image, reads
            `canonical_level`. Twice the side reads the next coarser level.
        canonical_level: level `k` is the feature map whose scale is `2 ** -k`.
        levels: `[K]`, each box's position in `features`. It replaces the choice by size.
        box_grad: whether the boxes get a gradient.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    maps = checked_levels(features)
    scales = checked_scales(scales, len(maps))
    canonical_scale = checks.scale("canonical_scale", canonical_scale)
    if canonical_scale <= 0:
        raise wrong("canonical_scale", canonical_scale, "a positive number")
    by_area = levels is None and len(maps) > 1
    options = Options(
        name="multiscale_roi_align",
        convention=align_convention(aligned),
        size=checks.size("output_size", output_size, dims=2),
        scales=tuple([each for each in scales for _axis in range(2)]),
        sampling_ratio=checks.sampling_ratio(sampling_ratio),
        channels_last=checks.flag("channels_last", channels_last),
        box_grad=checks.flag("box_grad", box_grad),
        canonical_scale=canonical_scale if by_area else 0.0,
        canonical_octave=checks.number("canonical_level", canonical_level) if by_area else 0.0,
    )
    return crops_of(checked_pyramid(maps, boxes, levels, options))


@traced_whole
def align_named_features(
    features: NamedMaps,
    boxes: PixelBoxes,
    image_shapes: ImageShapes,
    names: Sequence[str],
    skip_missing: bool,
    scales: Sequence[float] | None,
    output_size: Size,
    sampling_ratio: int,
    canonical_scale: float,
    canonical_level: int,
    aligned: bool,
    box_grad: bool,
    channels_last: bool,
    held: Held | None = None,
) -> Tensor:
    """MultiScaleRoIAlign's forward. As in torchvision, the levels keep the order of `features`."""
    if not isinstance(features, Mapping):
        expected = "a dict of feature maps; for a list, call multiscale_roi_align"
        raise TypeError(f"x is a {type(features).__name__}, expected {expected}")
    maps = [each for name, each in features.items() if name in names]
    missing = [name for name in names if name not in features]
    if not maps or (missing and not skip_missing):
        raise ValueError(f"featmap_names has {missing}, expected names among {list(features)}")
    if scales is not None and held is not None and list(scales) == list(held[0]):
        scales = checked_scales(scales, len(maps))
        # Scales that were set by hand left torchvision's levels as they were.
        canonical_level += octave_of(scales[0]) - held[1]
    elif scales is not None:
        by_name = dict(zip(names, checked_scales(scales, len(names))))
        scales = [by_name[name] for name in features if name in names]
    elif image_shapes is None:
        raise wrong("image_shapes", None, "the images' sizes, as the module has no scales")
    else:
        maps = checked_levels(maps)
        scales = infer_scales(maps, image_shapes)
    return multiscale_roi_align(
        maps,
        boxes,
        output_size,
        scales,
        sampling_ratio,
        aligned,
        canonical_scale=canonical_scale,
        canonical_level=canonical_level,
        box_grad=box_grad,
        channels_last=channels_last,
    )


class MultiScaleRoIAlign(OptionsModule):
    """Applies `roi_align` to a feature pyramid. Each box reads the level that suits its size.

    It takes the place of torchvision's module of this name, and keeps nothing between calls.
    `roi_ops.multiscale_roi_align` explains the options, and `boxes`.

    Args:
        featmap_names: the keys of the feature maps to use.
        scales: for each of `featmap_names`, the size of its feature map over that of the image,
            such as 1/16. With None, each call infers powers of two from the sizes of the feature
            maps and from `image_shapes`.

    Call with:
        x: a dict of `[N, C, H, W]` feature maps.
        boxes: in pixels of the image.
        image_shapes: the (height, width) of each image before any padding. It is needed only
            without `scales`.
    """

    map_levels = None  # torchvision caches its first call's levels here
    _skip_missing = False  # torchvision's own models name maps that their backbones lack
    _held = None
    __constants__ = "_skip_missing", "_held"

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
        self.output_size = checks.size("output_size", output_size, dims=2)
        self.sampling_ratio = sampling_ratio
        self.canonical_scale = canonical_scale
        self.canonical_level = canonical_level
        self.scales = scales
        self.aligned = aligned
        self.box_grad = box_grad
        self.channels_last = channels_last

    def forward(self, x: NamedMaps, boxes: PixelBoxes, image_shapes: ImageShapes = None) -> Tensor:
        return align_named_features(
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
