"""The peers' ways to the same results. Each goes from the boxes to contiguous crops."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.transforms import InterpolationMode, v2


def optional(name: str) -> Any:
    """A peer's module, or None. A peer that is missing loses its column and nothing more."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def onnxruntime_align(
    rois: Tensor, side: int, scale: float, ratio: int
) -> Callable[[Tensor], Tensor] | None:
    onnxruntime, onnx = optional("onnxruntime"), optional("onnx")
    if not (onnxruntime and onnx):
        return None
    helper, real = onnx.helper, onnx.TensorProto.FLOAT
    kinds = {"x": real, "boxes": real, "indices": onnx.TensorProto.INT64}
    node = helper.make_node(
        "RoiAlign",
        list(kinds),
        ["y"],
        output_height=side,
        output_width=side,
        sampling_ratio=max(ratio, 0),
        spatial_scale=scale,
    )
    inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    graph = helper.make_graph(
        [node], "align", inputs, [helper.make_tensor_value_info("y", real, None)]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its idle threads would otherwise spin through the next contender's turn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {"boxes": rois[:, 1:].contiguous().numpy(), "indices": rois[:, 0].long().numpy()}
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy(), **feed})[0])


def crop_as_rois(rois: Tensor, side: int) -> Tensor:
    """Boxes for which aligned roi_align at ratio 1 samples `rois` from corner to corner."""
    half_step = (rois[:, 3:] - rois[:, 1:3]) / (side - 1) / 2
    return torch.cat(
        [rois[:, :1], rois[:, 1:3] - half_step + 0.5, rois[:, 3:] + half_step + 0.5], 1
    )


def _sample_points(x: Tensor, points: Sequence[Tensor], padding: str = "border") -> Tensor:
    """`points` are x, y, ... in pixels, and broadcast to [boxes, *size], in image order."""
    if x.is_cpu and x.element_size() == 2:  # grid_sample would write outside a large map
        return _sample_points(x.float(), points, padding).to(x.dtype)
    unit = [each * (2 / (side - 1)) - 1 for each, side in zip(points, x.shape[:1:-1])]
    grid = torch.stack(torch.broadcast_tensors(*unit), -1).to(x.dtype)
    tall = functional.grid_sample(
        x, grid.view(len(x), -1, *grid.shape[2:]), padding_mode=padding, align_corners=True
    )
    return tall.unflatten(2, (-1, grid.shape[1])).transpose(1, 2).flatten(0, 1)


def _lattice(low: Tensor, high: Tensor, fractions: Tensor) -> list[Tensor]:
    dims = low.shape[1]
    along = low[:, :, None] + (high - low)[:, :, None] * fractions
    shapes = [[-1 if i == dims - 1 - axis else 1 for i in range(dims)] for axis in range(dims)]
    return [along[:, axis].reshape(len(low), *shape) for axis, shape in enumerate(shapes)]


def _centres(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count


def grid_sample_crop(x: Tensor, rois: Tensor, side: int) -> Tensor:
    fractions = torch.linspace(0, 1, side, device=x.device)
    return _sample_points(x, _lattice(*rois[:, 1:].chunk(2, 1), fractions)).contiguous()


def grid_sample_align(
    x: Tensor, rois: Tensor, side: int, scale: float, ratio: int, mode: str = "avg"
) -> Tensor:
    low, high = (rois[:, 1:] * scale - 0.5).chunk(2, 1)
    pool = getattr(functional, f"{mode}_pool{x.dim() - 2}d")
    samples = _sample_points(x, _lattice(low, high, _centres(side * ratio, x)))
    if x.is_cpu and x.element_size() == 2:  # avg_pool3d has no half types there
        return pool(samples.float(), ratio).to(x.dtype)
    return pool(samples, ratio)


def grid_sample_rotated(x: Tensor, rois: Tensor, side: int, scale: float, ratio: int) -> Tensor:
    half = rois[:, 3:5] * (scale / 2)
    u, v = _lattice(-half, half, _centres(side * ratio, x))
    centre_x, centre_y = (rois[:, 1:3, None, None] * scale - 0.5).unbind(1)
    angle = rois[:, 5, None, None].deg2rad()
    points = (
        v * angle.sin() + u * angle.cos() + centre_x,
        v * angle.cos() - u * angle.sin() + centre_y,
    )
    return functional.avg_pool2d(_sample_points(x, points), ratio)


def mask_targets(masks: Tensor, rois: Tensor, side: int) -> Tensor:
    project = torchvision.models.detection.roi_heads.project_masks_on_boxes
    return project(masks, rois[:, 1:], rois[:, 0], side)


def paste(masks: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
    paste_in_image = torchvision.models.detection.roi_heads.paste_masks_in_image
    return paste_in_image(masks[:, None], boxes, size)[:, 0] >= 0.5


def torchvision_crops(x: Tensor, boxes: Tensor, side: int, interpolation: str) -> Tensor:
    options = [side, side], InterpolationMode(interpolation)
    return torch.stack(
        [
            v2.functional.resized_crop(x[0], y1, x1, y2 - y1, x2 - x1, *options)
            for x1, y1, x2, y2 in boxes.tolist()
        ]
    )


def pillow_crops(
    x: Tensor, boxes: Tensor, side: int, interpolation: str
) -> Callable[[Tensor], Tensor]:
    """Its image is made beforehand, and its crops stay in HWC memory."""
    image, kind = (
        Image.fromarray(x[0].permute(1, 2, 0).numpy()),
        Image.Resampling[interpolation.upper()],
    )
    return lambda _: torch.from_numpy(
        np.stack([image.crop(box).resize((side, side), kind) for box in boxes.tolist()])
    ).permute(0, 3, 1, 2)


def opencv_quads(quads: Tensor, size: tuple[int, int]) -> Callable[[Tensor], Tensor] | None:
    """Its crops stay in HWC memory."""
    if not (cv2 := optional("cv2")):
        return None
    cv2.setNumThreads(torch.get_num_threads())
    (height, width), sources = size, quads.numpy() - 0.5
    target = np.float32([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5

    def warp(x: Tensor) -> Tensor:
        image, crops = x[0].permute(1, 2, 0).numpy(), np.empty((len(quads), *size, 3), np.uint8)
        for source, crop in zip(sources, crops):
            cv2.warpPerspective(
                image, cv2.getPerspectiveTransform(source, target), size[::-1], crop
            )
        return torch.from_numpy(crops).permute(0, 3, 1, 2)

    return warp


def grid_sample_quads(x: Tensor, quads: Tensor, size: tuple[int, int]) -> Tensor:
    points = functional.pad(quads - 0.5, (0, 1), value=1).double().mT
    # The third corner as a combination of the others gives each its homogeneous weight.
    others = points[..., [0, 1, 3]]
    first, across, down = (others * torch.linalg.solve(others, points[..., 2])[:, None]).unbind(2)
    v, u = _centres(size[0], x)[:, None], _centres(size[1], x)
    origin, right, below = (
        e.float()[..., None, None] for e in (-first, across + first, down + first)
    )
    px, py, w = (origin + below * v + right * u).unbind(1)
    crops = _sample_points(x.float(), [px / w, py / w], "zeros")
    return crops.round().to(x.dtype, memory_format=torch.contiguous_format)


def interpolate_crops(x: Tensor, boxes: Sequence[Sequence[int]], side: int) -> Tensor:
    """Bilinear, without antialiasing, and in floats."""
    parts = [x[..., y1:y2, x1:x2].float() for x1, y1, x2, y2 in boxes]
    return torch.cat([functional.interpolate(each, side, mode="bilinear") for each in parts])


def grid_sample_affine(x: Tensor, to_source: Tensor, size: Sequence[int]) -> Tensor:
    """Each of the [K, 2, 3] matrices takes a pixel of the result to its place in `x`."""
    rows, columns = (torch.arange(each, device=x.device) for each in size)
    per_column, per_row, shift = to_source.float()[..., None, None].unbind(2)
    return _sample_points(
        x, (per_column * columns + per_row * rows[:, None] + shift).unbind(1), "zeros"
    )


def grid_sample_paste(x: Tensor, crops: Tensor, matrices: Tensor, alpha: Tensor) -> Tensor:
    """Each crop is warped to the whole image, as with kornia."""
    result = x.float()
    for crop, matrix in zip(crops.split(1), matrices.split(1)):
        layers = torch.cat([crop * alpha, alpha[None, None]], 1)
        over = grid_sample_affine(layers, matrix, x.shape[2:])
        result = result * (1 - over[:, -1:]) + over[:, :-1]
    return result.round().to(x.dtype)
