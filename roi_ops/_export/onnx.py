"""The ops as standard ONNX operators, for either of torch's exporters."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.call import Call
from .._core.conventions import PHOTOS, Convention, Interpolation, Mode
from .._core.options import Options
from .._core.tensors import as_held, crops_dtype, rounded_number, rounded_to
from .._core.watchers import is_jit_tracing
from .._geometry import finish, taps
from .._geometry.axes import Crop, Samples
from .._geometry.boxes import place
from .._geometry.lattice import Lattice, taps_per_sample
from .._geometry.points import QuadLattice, lattice_type
from . import onnx_by_tracing, onnx_masks, onnx_nodes, onnx_separable, onnx_warps
from .onnx_sizes import largest, with_a_spare

_FIRST_OPSET_WITH_NODES = 16  # GridSample, and a RoiAlign that takes any box


def _every_sample(lattice: Lattice) -> list[Samples]:
    if count := lattice.axes[0].fixed_count(lattice.options):
        return lattice.samples([slice(0, count)] * lattice.dims)
    return lattice.samples([slice(0, largest(each)) for each in lattice.counts()])


def _reduced(values: Tensor, first_dim: int, options: Options) -> Tensor:
    """From samples, whose dimensions begin there, to cells."""
    dims = list(range(first_dim, first_dim + len(options.size)))
    if options.mode != Mode.MAX:
        return values.sum(dims)
    has_nan = (
        values.isnan().to(values.dtype).sum(dims) > 0
    )  # onnxruntime's ReduceMax passes over it
    return torch.where(has_nan, torch.nan, values.amax(dims))


def _gathered(
    feature_map: Tensor, images: Tensor, lattice: Lattice, samples: Sequence[Samples]
) -> Tensor:
    """Slow, but it can do every op, and it keeps out a NaN that has no weight."""
    options, axes = lattice.options, lattice.taps(samples)
    view, leading = taps.pixels_first(feature_map, options), lattice.leading_indices(images)
    fill = options.empty_cell()  # only conventions with one sample in a cell have one
    dtype = options.dtype
    if options.copies_labels(feature_map.dtype) and not (dtype is None or dtype.is_floating_point):
        labels = view[(*leading, *(each.pixel[..., 0] for each in axes))].long()
        outside = images.new_full((), rounded_number(fill, dtype))
        values = torch.where(taps.weighs_a_pixel(axes)[..., None], labels, outside)
        for _ in range(lattice.dims):
            values = values.select(1 + lattice.dims, 0)
        return values.movedim(1 + lattice.dims, 1)
    terms = (
        taps.weighted(view[(*leading, *pixels)].to(weight.dtype), weight[..., None])
        for pixels, weight in taps.corners(axes)
    )
    values = functools.reduce(torch.add, terms)
    if fill:
        weighs = taps.weighs_a_pixel(axes)[..., None]
        values = torch.where(weighs, values, as_held(fill, values.dtype))
    return _reduced(values, 1 + lattice.dims, options).movedim(1 + lattice.dims, 1)


def _nodes_can_sample(boxes: Tensor, options: Options) -> bool:
    blends = taps_per_sample(options) > 1 and options.convention != Convention.FASTER_RCNN
    is_planar = len(options.size) == 2 and options.mode != Mode.POSITION_SENSITIVE
    has_nodes = not is_jit_tracing() or onnx_by_tracing.opset() >= _FIRST_OPSET_WITH_NODES
    if options.interpolation == Interpolation.CUBIC:
        has_nodes = has_nodes and onnx_nodes.has_cubic_node()
    return blends and is_planar and has_nodes and boxes.dtype == torch.float32


def _by_nodes(
    feature_map: Tensor, images: Tensor, lattice: Lattice, samples: Sequence[Samples]
) -> Tensor:
    """The nodes round positions anew and let any NaN through, so gathers mend some boxes."""
    options, crop_axes = lattice.options, [each for each in lattice.axes if isinstance(each, Crop)]
    if crop_axes and all(type(each) is int for each in options.size):
        crops, is_inexact = onnx_nodes.crop(feature_map, images, crop_axes, options)
        is_inexact = is_inexact | onnx_separable.has_non_finite(crops)
    elif crop_axes:
        return _gathered(feature_map, images, lattice, samples)
    else:
        values = onnx_nodes.grid_sample(feature_map, images, samples, options)
        crops = _reduced(values, first_dim=4, options=options)
        is_inexact = onnx_separable.has_non_finite(crops)
    boxes = is_inexact.nonzero()[:, 0]
    of_those = [Samples(*(each[boxes] for each in axis)) for axis in samples]
    return crops.index_put((boxes,), _gathered(feature_map, images[boxes], lattice, of_those))


def _lattice(feature_map: Tensor, boxes: Tensor, level: int, options: Options) -> Lattice:
    return lattice_type(options)(boxes, feature_map.shape[2:], level, options, is_exported=True)


def _warps_by_nodes(feature_map: Tensor, boxes: Tensor, images: Tensor, options: Options) -> Tensor:
    """Gathers mend some boxes here too. Those that are not finite get zeros."""
    lattice = QuadLattice(boxes, feature_map.shape[2:], 0, options)
    crops, is_inexact = onnx_warps.warped(feature_map, images, lattice)
    some = (is_inexact | onnx_separable.has_non_finite(crops)).nonzero()[:, 0]
    of_those = _lattice(feature_map, boxes[some], 0, options)
    mended = _gathered(feature_map, images[some], of_those, _every_sample(of_those))
    return crops.index_put((some,), mended)


def _of_one_level(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    # ONNX's max mode is another operator: it takes the largest corner term, not the largest sample.
    is_mean = options.mode == Mode.SUM and len(options.size) == 2
    if is_mean and options.convention in onnx_nodes.TRANSFORMS:
        return onnx_nodes.roi_align(feature_map, boxes, images, level, options)
    way = _by_nodes if _nodes_can_sample(boxes, options) else _gathered
    if options.convention == Convention.RESIZED and not options.copies_pixels():
        way, boxes, images = onnx_separable.resized, with_a_spare(boxes), with_a_spare(images)
    lattice = _lattice(feature_map, boxes, level, options)
    return way(feature_map, images, lattice, _every_sample(lattice))


def _of_a_list(call: Call) -> Tensor:
    first, (_, indices, _) = call.operands[0], call.boxes.apart()
    dtype = crops_dtype(first, call.options)
    crops = first.new_zeros((indices.shape[0], first.shape[1], *call.options.size), dtype=dtype)
    for number in range(len(call.operands)):
        members = (torch.where(indices < 0, 0, indices) == number).nonzero()[:, 0]
        crops = crops.index_put(
            (members,), export_forward(finish.of_one_image(call, number, members))
        )
    return crops


def export_forward(call: Call) -> Tensor:
    maps, boxes, options = call.operands, call.boxes, call.options
    if maps[0].dtype == torch.uint8:  # see floats_for_onnx
        return export_forward(
            Call([each.float() for each in maps], boxes, options.but(is_finite=True))
        )
    if options.is_image_list:
        return _of_a_list(call)
    if finish.needs_finishing(options):
        return finish.finished(call, export_forward)
    if is_jit_tracing():
        boxes = onnx_by_tracing.after_opset_check(boxes, options)
    coordinates, indices, levels, live, non_finite = place(boxes, options, maps[0])
    table = torch.where(live[:, None], coordinates, 0.0)
    if options.convention == Convention.MASK_IN_BOX:
        return onnx_masks.pasted(maps[0], table, options)
    images = torch.where(live, indices.long(), 0)
    idle = torch.where(non_finite, options.non_finite_box(), table.new_zeros(()))
    if options.has(PHOTOS) and _nodes_can_sample(table, options):
        warps = _warps_by_nodes(
            maps[0], torch.where(live[:, None], table, torch.nan), images, options
        )
        crops = warps + idle[:, None, None, None]  # far quicker than a choice for each cell
        return finish.as_result(crops, crops_dtype(maps[0], options))
    if levels is None:
        crops = _of_one_level(maps[0], table, images, 0, options)
    else:
        crops = table.new_zeros((table.shape[0], maps[0].shape[1], *options.size))
        for level, feature_map in enumerate(maps):
            members = (levels == level).nonzero()[:, 0]
            values = _of_one_level(feature_map, table[members], images[members], level, options)
            crops = crops.index_put((members,), values)
    per_box = (slice(None), *[None] * (crops.dim() - 1))
    if options.threshold is not None:
        return onnx_masks.at_least(crops, options.threshold) & live[per_box]
    idle = idle if crops.is_floating_point() else torch.zeros_like(images)
    crops = torch.where(live[per_box], crops, idle[per_box])
    return rounded_to(crops, crops_dtype(maps[0], options))
