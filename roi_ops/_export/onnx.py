"""The ops as standard ONNX operators, for either of torch's exporters."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.call import Call
from .._core.conventions import Convention, Mode
from .._core.options import Options
from .._core.tensors import as_held, crops_dtype, rounded_number, rounded_to
from .._core.watchers import is_jit_tracing
from .._geometry import finish, taps
from .._geometry.boxes import place
from .._geometry.lattice import Lattice, taps_per_sample
from .._geometry.points import lattice_type
from . import onnx_by_tracing, onnx_separable
from .onnx_sizes import largest

_TRANSFORMS = {Convention.ALIGNED: "half_pixel", Convention.UNALIGNED: "output_half_pixel"}


def _roi_align_node(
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
        "coordinate_transformation_mode": _TRANSFORMS[options.convention],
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


def _every_sample(lattice: Lattice) -> list[slice]:
    if count := lattice.axes[0].fixed_count(lattice.options):
        return [slice(0, count)] * lattice.dims
    return [slice(0, largest(each)) for each in lattice.counts()]


def _maximum(values: Tensor, dims: list[int]) -> Tensor:
    """onnxruntime's ReduceMax passes over a NaN."""
    has_nan = values.isnan().to(values.dtype).sum(dims) > 0
    return torch.where(has_nan, torch.nan, values.amax(dims))


def _decomposed(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    lattice = lattice_type(options)(boxes, feature_map.shape[2:], level, options)
    axes = lattice.taps(lattice.samples(_every_sample(lattice)))
    view, leading = taps.pixels_first(feature_map, options), lattice.leading_indices(images)
    # Dimensions count from the front: onnxruntime 1.23 ignores a negative one of an empty tensor,
    # and the older exporter leaves it in a Transpose.
    within_cell = list(range(1 + lattice.dims, 1 + 2 * lattice.dims))
    fill = options.empty_cell()  # only conventions with one sample in a cell have one
    dtype = options.dtype
    if options.copies_labels(feature_map.dtype) and not (dtype is None or dtype.is_floating_point):
        labels = view[(*leading, *(each.pixel[..., 0] for each in axes))].long()
        outside = images.new_full((), rounded_number(fill, dtype))
        values = torch.where(taps.weighs_a_pixel(axes)[..., None], labels, outside)
        for dim in reversed(within_cell):
            values = values.select(dim, 0)
        return values.movedim(1 + lattice.dims, 1)
    terms = (
        taps.weighted(view[(*leading, *pixels)].to(weight.dtype), weight[..., None])
        for pixels, weight in taps.corners(axes)
    )
    values = functools.reduce(torch.add, terms)
    if fill:
        values = torch.where(
            taps.weighs_a_pixel(axes)[..., None], values, as_held(fill, values.dtype)
        )
    values = _maximum(values, within_cell) if options.mode == Mode.MAX else values.sum(within_cell)
    return values.movedim(1 + lattice.dims, 1)


def _separable_taps(
    feature_map: Tensor, boxes: Tensor, options: Options
) -> list[onnx_separable.AxisTaps]:
    lattice = Lattice(boxes, feature_map.shape[2:], 0, options)
    every_tap = lattice.taps(lattice.samples(_every_sample(lattice)))
    return onnx_separable.axis_taps(every_tap, blends=taps_per_sample(options) > 1)


def _resized(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    return onnx_separable.resized(feature_map, images, _separable_taps(feature_map, boxes, options))


def _at_least(values: Tensor, threshold: float) -> Tensor:
    """Not `>=`, which in opset 11 is "not less", and so true for NaN."""
    real = np.float64 if values.dtype == torch.float64 else np.float32
    just_below = np.nextafter(real(threshold), real(-np.inf))
    return values > values.new_full((), float(just_below))


def _pasted(masks: Tensor, boxes: Tensor, options: Options) -> Tensor:
    """Each box has its own mask. One that is not live has no area, and so gets zeros."""
    threshold, dtype = options.threshold, crops_dtype(masks, options)

    def convert(values: Tensor) -> Tensor:
        return values.to(dtype) if threshold is None else _at_least(values, threshold)

    axes = _separable_taps(masks, boxes, options)
    images = onnx_separable.pasted(masks[:, 0], axes, convert)
    if options.ends_at_the_box():
        rows, columns = (each.weight.sum(2) > 0 for each in axes)
        images = images & rows[:, :, None] & columns[:, None, :]
    return images[:, None]


def _way_of(options: Options) -> Callable[[Tensor, Tensor, Tensor, int, Options], Tensor]:
    """The function that crops one level."""
    # ONNX's max mode is another operator: it takes the largest corner term, not the largest sample.
    if options.convention in _TRANSFORMS and options.mode == Mode.SUM and len(options.size) == 2:
        return _roi_align_node
    if options.convention == Convention.RESIZED and not options.copies_pixels():
        return _resized
    return _decomposed


def _of_a_list(call: Call) -> Tensor:
    first, (_, indices, _) = call.operands[0], call.boxes.apart()
    dtype = crops_dtype(first, call.options)
    crops = first.new_zeros((indices.shape[0], first.shape[1], *call.options.size), dtype=dtype)
    for number in range(len(call.operands)):
        members = (indices.clamp(min=0) == number).nonzero()[:, 0]
        crops = crops.index_put(
            (members,), export_forward(finish.of_one_image(call, number, members))
        )
    return crops


def export_forward(call: Call) -> Tensor:
    maps, boxes, options = call.operands, call.boxes, call.options
    if options.is_image_list:
        return _of_a_list(call)
    if finish.needs_finishing(options):
        return finish.finished(call, export_forward)
    if is_jit_tracing():
        boxes = onnx_by_tracing.after_opset_check(boxes, options)
    coordinates, indices, levels, live, non_finite = place(boxes, options, maps[0])
    table = torch.where(live[:, None], coordinates, 0.0)
    if options.convention == Convention.PASTE:
        return _pasted(maps[0], table, options)
    images, one_level = torch.where(live, indices.long(), 0), _way_of(options)
    if levels is None:
        crops = one_level(maps[0], table, images, 0, options)
    else:
        crops = table.new_zeros((table.shape[0], maps[0].shape[1], *options.size))
        for level, feature_map in enumerate(maps):
            members = (levels == level).nonzero()[:, 0]
            values = one_level(feature_map, table[members], images[members], level, options)
            crops = crops.index_put((members,), values)
    per_box = (slice(None), *[None] * (crops.dim() - 1))
    if options.threshold is not None:
        return _at_least(crops, options.threshold) & live[per_box]
    idle = torch.where(non_finite, options.non_finite_box(), table.new_zeros(()))
    idle = idle if crops.is_floating_point() else torch.zeros_like(images)
    crops = torch.where(live[per_box], crops, idle[per_box])
    return rounded_to(crops, crops_dtype(maps[0], options))
