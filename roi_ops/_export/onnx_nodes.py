"""ONNX's own RoiAlign and GridSample, for the ops whose samples are theirs.

Dimensions count from the front: onnxruntime 1.23 ignores a negative one of an empty tensor, and the
older exporter leaves it in a Transpose.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .._core.conventions import Convention
from .._core.options import Options
from .._core.tensors import as_held
from .._core.watchers import is_jit_tracing
from .._geometry.axes import Crop, Samples
from . import onnx_by_tracing
from .onnx_sizes import count_up, largest, with_a_spare

TRANSFORMS = {Convention.ALIGNED: "half_pixel", Convention.UNALIGNED: "output_half_pixel"}
_FIRST_OPSET_WITH_NEW_NAMES = 20


def roi_align(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    scale_y, scale = options.scales[2 * level : 2 * level + 2]
    if scale_y != scale:
        boxes, scale = boxes * boxes.new_tensor([scale, scale_y, scale, scale_y]), 1.0
    if options.convention != Convention.ALIGNED or options.sampling_ratio:
        return _roi_align_node(feature_map, boxes, images, scale, options)
    # A flat or reversed box has no samples, and runtimes would divide by their number.
    ends = boxes * scale - 0.5
    has_samples = (ends[:, 2:] > ends[:, :2]).all(1, keepdim=True)
    any_box = boxes.new_tensor([0.0, 0.0, 1.0, 1.0]) / (scale or 1.0)
    crops = _roi_align_node(
        feature_map, torch.where(has_samples, boxes, any_box), images, scale, options
    )
    return torch.where(has_samples[:, :, None, None], crops, 0.0)


def _roi_align_node(
    feature_map: Tensor, boxes: Tensor, images: Tensor, scale: float, options: Options
) -> Tensor:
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


def has_cubic_node() -> bool:
    """From opset 20 on the filters have other names, and TensorRT takes those for "nearest"."""
    return is_jit_tracing() and onnx_by_tracing.opset() < _FIRST_OPSET_WITH_NEW_NAMES


def _grid_sample_node(maps: Tensor, grid: Tensor, mode: str, padding: str) -> Tensor:
    """It names no filter where that is the default, so that no runtime can misread it."""
    if mode != "bilinear":
        return functional.grid_sample(maps, grid, mode, padding, align_corners=False)
    if is_jit_tracing():
        return onnx_by_tracing.GridSampleNode.apply(maps, grid, padding)
    shape = *maps.shape[:2], *grid.shape[1:3]
    return torch.onnx.ops.symbolic(
        "GridSample", (maps, grid), {"padding_mode": padding}, dtype=maps.dtype, shape=shape
    )


def at_points(feature_map: Tensor, images: Tensor, grid: Tensor, mode: str, padding: str) -> Tensor:
    """From [boxes, points, 2] to [boxes, channels, points]."""
    batch_size, channels = feature_map.shape[:2]
    if type(batch_size) is int and batch_size == 1:
        return _grid_sample_node(feature_map, grid[None], mode, padding).squeeze(0).transpose(0, 1)
    hands, places = _dealt_by_image(images, batch_size)
    # Empty places hold box 0, which a call without boxes lacks.
    maps, grids = feature_map[with_a_spare(images)[hands[:, 0]]], with_a_spare(grid)[hands]
    values = _grid_sample_node(maps, grids, mode, padding)
    return values.transpose(1, 2).reshape(-1, channels, grid.shape[1])[places]


def grid_sample(
    feature_map: Tensor, images: Tensor, samples: Sequence[Samples], options: Options
) -> Tensor:
    """Each sample with its weight, as [boxes, channels, *cells, *samples]."""
    feature_map = feature_map.to(samples[0].weight.dtype)
    y, x = torch.broadcast_tensors(
        *(
            (each.pixel + each.fraction + 0.5) * (2 / each.pixel.new_full((), length)) - 1
            for each, length in zip(samples, feature_map.shape[2:])
        )
    )
    grid = torch.stack([x.flatten(1), y.flatten(1)], 2)
    # The others' positions lie on the map already, and must not lose weight to rounding.
    padding = "zeros" if options.convention == Convention.PRECISE else "border"
    values = at_points(feature_map, images, grid, "bilinear", padding)
    weights = samples[0].weight * samples[1].weight
    return values.reshape(-1, feature_map.shape[1], *x.shape[1:]) * weights[:, None]
