"""ONNX's own RoiAlign and GridSample, for the ops whose samples are theirs.

Dimensions count from the front: onnxruntime 1.23 ignores a negative one of an empty tensor, and the
older exporter leaves it in a Transpose.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._core.conventions import PHOTOS, Convention, Interpolation
from .._core.options import Options
from .._core.tensors import as_held
from .._core.watchers import is_jit_tracing
from .._geometry.axes import Crop, Samples
from . import onnx_by_tracing
from .onnx_sizes import count_up, largest, with_a_spare

TRANSFORMS = {Convention.ALIGNED: "half_pixel", Convention.UNALIGNED: "output_half_pixel"}


def roi_align(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    scale_y, scale = options.scales[2 * level : 2 * level + 2]
    if scale_y != scale:
        boxes, scale = boxes * boxes.new_tensor([scale, scale_y, scale, scale_y]), 1.0
    if options.convention == Convention.ALIGNED and not options.sampling_ratio:
        # A reversed box has no samples. Runtimes count a negative number, so it becomes a flat one.
        low, high = boxes[:, :2], boxes[:, 2:]
        has_extent = high > low if scale > 0 else high < low
        boxes = torch.cat([low, torch.where(has_extent, high, low)], 1)
    inputs = feature_map.to(boxes.dtype), boxes, images
    attributes: dict[str, Any] = {
        "coordinate_transformation_mode": TRANSFORMS[options.convention],
        "mode": "avg",
        "output_height": int(options.size[0]),
        "output_width": int(options.size[1]),
        "sampling_ratio": options.sampling_ratio,
        "spatial_scale": float(scale),
    }
    if is_jit_tracing():
        of_node = options.but(
            scales=(scale, scale), canonical_scale=0.0, threshold=None, dtype=None
        )
        return onnx_by_tracing.RoiAlignNode.apply(*inputs, attributes, of_node)
    shape = boxes.shape[0], feature_map.shape[1], *options.size
    return torch.onnx.ops.symbolic("RoiAlign", inputs, attributes, dtype=boxes.dtype, shape=shape)


def crop(
    feature_map: Tensor, images: Tensor, axes: Sequence[Crop], options: Options
) -> tuple[Tensor, Tensor]:
    """A crop's samples are the centres of the bins of a slightly larger box.

    It also returns which boxes lie so far out that this would round their samples.
    """
    lows = [axis.start - axis.step * 0.5 + 0.5 for axis in reversed(axes)]
    highs = [low + axis.step * axis.cells for low, axis in zip(lows, reversed(axes))]
    boxes = torch.cat([each.flatten(1) for each in lows + highs], 1)
    is_near = (boxes.abs() < 4 * (feature_map.shape[2] + feature_map.shape[3])).all(1, keepdim=True)
    of_node = options.but(convention=Convention.ALIGNED, scales=(1.0, 1.0), sampling_ratio=1)
    values = roi_align(feature_map, torch.where(is_near, boxes, 0.0), images, 0, of_node)
    rows, columns = (axis.inside.reshape(-1, *axis.inside.shape[1:3]) for axis in axes)
    inside = (rows & columns)[:, None]
    return torch.where(inside, values, as_held(options.empty_cell(), values.dtype)), ~is_near[:, 0]


def _dealt_by_image(images: Tensor, batch_size: int) -> tuple[Tensor, Tensor]:
    """The node takes as many points from each image, so the boxes go into even hands of one image.

    Returns the box in each place of each hand, and the place of each box. An image with more boxes
    than the mean takes several hands, so no more than half of all places stay empty.
    """
    is_on = (images[:, None] == count_up(batch_size, images)).long()
    counts, ranks = is_on.sum(0), (is_on.cumsum(0) * is_on).sum(1) - 1
    least = 1 if is_jit_tracing() else 2
    hand_size = largest((counts.sum() / batch_size).ceil(), least)
    hands = (counts / hand_size).ceil().long()
    places = (hands.cumsum(0) - hands)[images] * hand_size + ranks
    hand_count = largest(hands.sum(), least)
    boxes = images.new_zeros(hand_count * hand_size).index_put(
        (places,), count_up(images.shape[0], images)
    )
    return boxes.reshape(hand_count, hand_size), places


def _at_points(
    feature_map: Tensor, images: Tensor, grid: Tensor, mode: str, padding: str
) -> Tensor:
    """From [boxes, points, 2] to [boxes, channels, points]."""
    batch_size, channels = feature_map.shape[:2]
    if type(batch_size) is int and batch_size == 1:
        return functional.grid_sample(feature_map, grid[None], mode, padding, False)[0].transpose(
            0, 1
        )
    hands, places = _dealt_by_image(images, batch_size)
    # Empty places hold box 0, which a call without boxes lacks.
    maps, grids = feature_map[with_a_spare(images)[hands[:, 0]]], with_a_spare(grid)[hands]
    values = functional.grid_sample(maps, grids, mode, padding, False)
    return values.transpose(1, 2).reshape(-1, channels, grid.shape[1])[places]


def grid_sample(
    feature_map: Tensor, images: Tensor, samples: Sequence[Samples], options: Options
) -> Tensor:
    """Each sample with its weight, as [boxes, channels, *cells, *samples]."""
    feature_map = feature_map.to(samples[0].weight.dtype)
    is_cubic = options.interpolation == Interpolation.CUBIC
    margin = 2 if is_cubic and options.border else 0
    if margin:  # runtimes disagree on a cubic just beyond the border, but not this far out
        feature_map = functional.pad(feature_map, [margin] * 4, mode="replicate")
    y, x = torch.broadcast_tensors(
        *(
            (each.pixel + each.fraction + (margin + 0.5)) * (2 / each.pixel.new_full((), length))
            - 1
            for each, length in zip(samples, feature_map.shape[2:])
        )
    )
    grid = torch.stack([x.flatten(1), y.flatten(1)], 2)
    # The others' positions lie on the map already, and must not lose weight to rounding.
    fades = options.convention == Convention.PRECISE or (options.has(PHOTOS) and not options.border)
    mode, padding = "bicubic" if is_cubic else "bilinear", "zeros" if fades else "border"
    values = _at_points(feature_map, images, grid, mode, padding)
    weights = samples[0].weight * samples[1].weight
    return values.reshape(-1, feature_map.shape[1], *x.shape[1:]) * weights[:, None]
