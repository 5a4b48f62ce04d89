"""Infers a pyramid's strides from the sizes of its maps and images.

torchvision takes the power of two nearest to the ratio of their heights. That is the answer here
too, unless the sizes show padding, or one map is exactly half of the one before.
"""

from collections.abc import Sequence

from torch import Tensor

from . import checks

Sides = Sequence[int]

# Images are padded to a multiple of 32, and to more only for a stride that needs it. A lone map of
# unpadded convolutions may fit a larger multiple by chance; a whole pyramid does not.
_USUAL_MULTIPLE, _LARGEST_MULTIPLE = 32, 128
# Strides count in parts of a pixel, since torch 2.4 compiles only comparisons of integers.
_PIXEL = 1024


def _over_root_two(a: int, b: int) -> bool:
    """Whether a > b * sqrt(2)."""
    return a * 470_832 > b * 665_857


def _nearest_stride(image: Sides, feature_map: Sides) -> int:
    stride = 1
    while feature_map[0] and _over_root_two(image[0] * _PIXEL, feature_map[0] * stride):
        stride *= 2
    return stride


def _divides_into(outer: Sides, inner: Sides, stride: int) -> bool:
    """Rounded either way."""
    return all([abs(o * _PIXEL - i * stride) < max(stride, _PIXEL) for o, i in zip(outer, inner)])


def _padded(image: Sides, maps: Sequence[Sides]) -> Sides:
    """The image's size after padding, if that explains the maps and the size as it is does not."""
    first = maps[0]
    # Padding cannot mislead on a large image. Stopping here also spares a compiler its guards.
    if not _over_root_two(image[0] + _LARGEST_MULTIPLE, image[0]):
        return image
    if _divides_into(image, first, _nearest_stride(image, first)):
        return image
    multiple = 2
    while multiple <= _LARGEST_MULTIPLE:
        padded = [-(-side // multiple) * multiple for side in image]
        strides = [_nearest_stride(padded, each) for each in maps]
        likely = len(maps) > 1 or multiple <= max(_USUAL_MULTIPLE, strides[0] // _PIXEL)
        exact = all([o * _PIXEL == i * strides[0] for o, i in zip(padded, first)])
        if likely and exact and all([_divides_into(padded, *each) for each in zip(maps, strides)]):
            return padded
        multiple *= 2
    return image


def infer_scales(maps: Sequence[Tensor], image_shapes: Sequence[Sides]) -> list[float]:
    if len(image_shapes) == 0:
        raise ValueError("image_shapes is empty, expected a height and width for each image")
    image = [
        max([checks.whole("image_shapes", each[axis]) for each in image_shapes]) for axis in (0, 1)
    ]
    sizes = [[checks.whole("features", side) for side in each.shape[2:]] for each in maps]
    padded = _padded(image, sizes)
    strides = [_nearest_stride(padded, sizes[0])]
    for finer, size in zip(sizes, sizes[1:]):  # noqa: RUF007 (pairwise does not compile)
        halved = finer[0] > 1 and _divides_into(finer, size, 2 * _PIXEL)
        strides.append(2 * strides[-1] if halved else _nearest_stride(padded, size))
    return [_PIXEL / each for each in strides]
