"""The ops as standard ONNX operators, for torch.onnx.export(dynamo=True)."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.conventions import Convention, Mode
from .._core.options import Boxes, Options
from .._core.tensors import crops_dtype
from .._geometry import taps
from .._geometry.boxes import place
from .._geometry.lattice import Lattice, lattice_type

_TRANSFORMS = {Convention.ALIGNED: "half_pixel", Convention.UNALIGNED: "output_half_pixel"}


def _roi_align_node(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    scale_y, scale = options.scales[2 * level : 2 * level + 2]
    if scale_y != scale:
        boxes, scale = boxes * boxes.new_tensor([scale, scale_y, scale, scale_y]), 1.0
    return torch.onnx.ops.symbolic(
        "RoiAlign",
        (feature_map.to(boxes.dtype), boxes, images),
        {
            "coordinate_transformation_mode": _TRANSFORMS[options.convention],
            "mode": "avg",
            "output_height": int(options.size[0]),
            "output_width": int(options.size[1]),
            "sampling_ratio": options.sampling_ratio,
            "spatial_scale": float(scale),
        },
        dtype=boxes.dtype,
        shape=(boxes.shape[0], feature_map.shape[1], *options.size),
    )


def _most(counts: Tensor) -> int:
    # The extra entries keep the tracer from asking whether the size is 0 or 1.
    count = torch.cat([counts.flatten(), counts.new_full((1,), 2)]).max().long().item()
    torch._check(count >= 2)
    return count  # type: ignore[return-value]


def _every_sample(lattice: Lattice) -> list[slice]:
    if count := lattice.axes[0].fixed_count(lattice.options):
        return [slice(0, count)] * lattice.dims
    return [slice(0, _most(each)) for each in lattice.counts()]


def _decomposed(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    lattice = lattice_type(options)(boxes, feature_map.shape[2:], level, options)
    axes = lattice.taps(lattice.samples(_every_sample(lattice)))
    view, leading = taps.pixels_first(feature_map, options), lattice.leading_indices(images)
    terms = (
        taps.weighted(view[(*leading, *pixels)].to(weight.dtype), weight[..., None])
        for pixels, weight in taps.corners(axes)
    )
    values = functools.reduce(torch.add, terms)
    if fill := options.empty_values()[0]:  # only conventions with one sample in a cell have one
        values = torch.where(taps.weighs_a_pixel(axes)[..., None], values, fill)
    # Counted from the front: onnxruntime 1.23 ignores a negative axis of an empty tensor.
    within_cell = list(range(1 + lattice.dims, 1 + 2 * lattice.dims))
    values = values.amax(within_cell) if options.mode == Mode.MAX else values.sum(within_cell)
    return values.movedim(-1, 1)


def export_forward(maps: Sequence[Tensor], boxes: Boxes, options: Options) -> Tensor:
    # ONNX's max mode is another operator: it takes the largest corner term, not the largest sample.
    is_roi_align = options.convention in _TRANSFORMS and options.mode == Mode.SUM
    one_level = _roi_align_node if is_roi_align and len(options.size) == 2 else _decomposed
    coordinates, indices, levels, live, non_finite = place(boxes, options)
    table = torch.where(live[:, None], coordinates, 0.0)
    images = torch.where(live, indices.long(), 0)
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
        return (crops >= options.threshold) & live[per_box]
    idle = torch.where(non_finite, options.empty_values()[1], table.new_zeros(()))
    return torch.where(live[per_box], crops, idle[per_box]).to(crops_dtype(maps[0], options))
