"""The module of the feature pyramid."""

from collections.abc import Sequence

from torch import Tensor

from .. import checks
from ..boxes import PixelBoxes
from ..checks import Size
from ..pyramid import ImageShapes, NamedMaps, align_named_features
from .base import OptionsModule


class MultiScaleRoIAlign(OptionsModule):
    """Applies `roi_align` to a feature pyramid. Each box reads the level that suits its size.

    It takes the place of torchvision's module of this name, and keeps nothing between calls.

    Args:
        featmap_names: the keys of the feature maps to use.
        output_size: the (height, width) of each output, or one number for both.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        canonical_scale: a square box with this side, in pixels of the image, reads
            `canonical_level`. Twice the side reads the next coarser level.
        canonical_level: level `k` is the feature map whose scale is `2 ** -k`.
        scales: for each of `featmap_names`, the size of its feature map over that of the image,
            such as 1/16. With None, each call infers powers of two from the sizes of the feature
            maps and from `image_shapes`.
        aligned: True puts a pixel's centre at its index plus 0.5, as detectron2 does. False puts it
            at the index, and makes a box at least one pixel wide.
        box_grad: whether the boxes get a gradient.
        channels_last: whether the result has the `torch.channels_last` memory format. By default it
            is contiguous.

    Call with:
        x: a dict of `[N, C, H, W]` feature maps.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels of the
            image. A box with index -1 gives zeros.
        image_shapes: the (height, width) of each image before any padding. It is needed only
            without `scales`.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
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
