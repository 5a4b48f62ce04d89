"""The module of the feature pyramid."""

from collections.abc import Sequence

from torch import Tensor

from .. import checks
from ..boxes import PixelBoxes
from ..checks import Size
from ..pyramid import ImageShapes, NamedMaps, align_named_features
from .base import OptionsModule


class MultiScaleRoIAlign(OptionsModule):
    """`multiscale_roi_align` over the maps of a dict that `featmap_names` names.

    `scales` has one entry for each name. Without it, every call infers powers of two from the sizes
    of the maps and `image_shapes`; nothing is kept between calls.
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
        self.output_size = tuple(checks.size("output_size", output_size, dims=2))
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
