"""The ops as standard ONNX operators, for torch.onnx.export(dynamo=True)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ._options import Boxes, Convention, Mode, Options
from ._portable import points
from ._portable.chunks import classify
from ._portable.geometry import Axis
from ._portable.grid import Block, make_grid
from ._tensors import crops_dtype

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


def _most_samples(axis: Axis) -> int:
    if axis.fixed_count:
        return axis.fixed_count
    # The extra entries keep the tracer from asking whether the size is 0 or 1.
    count = torch.cat([axis.count.flatten(), axis.count.new_full((1,), 2)]).max().long().item()
    torch._check(count >= 2)
    return count  # type: ignore[return-value]


def _decomposed(
    feature_map: Tensor, boxes: Tensor, images: Tensor, level: int, options: Options
) -> Tensor:
    grid = make_grid(boxes, feature_map, level, options)
    grid.lay_out([_most_samples(axis) for axis in grid.axes])
    everything = [slice(None)] * len(options.size)
    block = Block(everything, everything)
    view, leading = points.channels_view(feature_map, images, block, options)
    if options.mode == Mode.MAX:
        values, exists = points.block_candidates(view, leading, grid, block)
        samples = values.dim() - 2  # onnxruntime 1.23 ignores a negative axis of an empty tensor
        values = torch.where(exists.any(samples), values.amax(samples), 0.0)
    else:
        values = points.block_sums(view, leading, grid.samples(block), options.empty_values()[0])
    return values.movedim(-1, 1)


def export_sample(maps: Sequence[Tensor], boxes: Boxes, options: Options) -> Tensor:
    # ONNX's max mode is another operator: it takes the largest corner term, not the largest sample.
    is_roi_align = options.convention in _TRANSFORMS and options.mode == Mode.SUM
    one_level = _roi_align_node if is_roi_align and len(options.size) == 2 else _decomposed
    live, non_finite = classify(boxes)
    table = torch.where(live[:, None], boxes.coordinates, 0.0)
    images = torch.where(live, boxes.indices.long(), 0)
    if boxes.levels is None:
        crops = one_level(maps[0], table, images, 0, options)
    else:
        crops = table.new_zeros((table.shape[0], maps[0].shape[1], *options.size))
        for level, feature_map in enumerate(maps):
            members = (boxes.levels == level).nonzero()[:, 0]
            values = one_level(feature_map, table[members], images[members], level, options)
            crops = crops.index_put((members,), values)
    per_box = (slice(None), *[None] * (crops.dim() - 1))
    if options.threshold is not None:
        return (crops >= options.threshold) & live[per_box]
    idle = torch.where(non_finite, options.empty_values()[1], table.new_zeros(()))
    return torch.where(live[per_box], crops, idle[per_box]).to(crops_dtype(maps[0], options))
