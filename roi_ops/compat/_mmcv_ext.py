"""The functions of `mmcv._ext`. They fill tensors that mmcv's wrappers made.

The wrappers pass tensors by position and everything else by keyword. Each op has one function that
reads those keywords, for both its passes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .. import __version__, deform_roi_pool
from .._api.align import align_convention
from .._arguments import checks
from .._arguments.options import planar_options
from .._core.conventions import Convention, Mode
from .._core.errors import wrong
from .._core.watchers import is_jit_tracing, outside_the_trace
from .._dispatch.ops import checked_gradient
from . import _from_torchvision
from ._passes import Passes

__all__ = [
    "deform_roi_pool_backward",
    "deform_roi_pool_forward",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "nms",
    "prroi_pool_backward",
    "prroi_pool_coor_backward",
    "prroi_pool_forward",
    "riroi_align_rotated_backward",
    "riroi_align_rotated_forward",
    "roi_align_backward",
    "roi_align_forward",
    "roi_align_rotated_backward",
    "roi_align_rotated_forward",
    "roi_pool_backward",
    "roi_pool_forward",
    "sigmoid_focal_loss_backward",
    "sigmoid_focal_loss_forward",
]


def _opaque_to_a_trace(forward: Callable[..., None]) -> Callable[..., None]:
    """As the real extension is. mmcv's Function then says itself what it becomes in ONNX."""

    @functools.wraps(forward)
    def wrapper(*tensors: Tensor, **scalars: Any) -> None:
        if is_dynamo_compiling() or not is_jit_tracing():
            return forward(*tensors, **scalars)
        with outside_the_trace():
            return forward(*tensors, **scalars)

    return wrapper


def get_compiler_version() -> str:
    return f"none (roi-ops {__version__} stands in)"


def get_compiling_cuda_version() -> str:
    return get_compiler_version()


def _align(
    rois: Tensor,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> Passes:
    size, mode = (aligned_height, aligned_width), Mode.SUM if pool_mode else Mode.MAX
    options = planar_options(
        "roi_align", align_convention(aligned), size, spatial_scale, sampling_ratio, mode=mode
    )
    return Passes(rois, options)


@_opaque_to_a_trace
def roi_align_forward(
    input: Tensor, rois: Tensor, output: Tensor, argmax_y: Tensor, argmax_x: Tensor, **scalars: Any
) -> None:
    passes = _align(rois, **scalars)
    if passes.options.mode == Mode.SUM:
        output.copy_(passes.forward(input))
        return
    crops, winners = passes.maxima(input)
    output.copy_(crops)
    for argmax, positions in zip((argmax_y, argmax_x), winners):
        if argmax.dtype == positions.dtype:
            argmax.copy_(positions)
        else:  # a half type, which would round them by up to whole pixels
            argmax.data = positions.contiguous()


def roi_align_backward(
    grads: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, result: Tensor, **scalars: Any
) -> None:
    passes = _align(rois, **scalars)
    winners = [argmax_y, argmax_x] if passes.options.mode == Mode.MAX else []
    result.copy_(passes.backward(grads, result, winners))


def _with_last_pixel(corners: Tensor) -> Tensor:
    return torch.cat([corners[:, :2], corners[:, 2:] + 1], 1)


def _pool(rois: Tensor, pooled_height: int, pooled_width: int, spatial_scale: float) -> Passes:
    size = pooled_height, pooled_width
    options = planar_options(
        "mmcv_roi_pool", Convention.UNROUNDED_POOL, size, spatial_scale, mode=Mode.MAX
    )
    return Passes(rois, options, convert=_with_last_pixel)


@_opaque_to_a_trace
def roi_pool_forward(
    input: Tensor, rois: Tensor, output: Tensor, argmax: Tensor, **scalars: Any
) -> None:
    crops, pixels = _pool(rois, **scalars).pool(input)
    output.copy_(crops)
    argmax.copy_(pixels)


def roi_pool_backward(
    grads: Tensor, rois: Tensor, argmax: Tensor, result: Tensor, **scalars: Any
) -> None:
    result.copy_(_pool(rois, **scalars).unpool(grads, result, argmax))


def _rotated(
    rois: Tensor,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    clockwise: bool,
) -> Passes:
    scale = checks.scale("spatial_scale", spatial_scale)

    def convert(boxes: Tensor) -> Tensor:
        centres, sides = boxes[:, :2] * scale, boxes[:, 2:4] * scale
        if not aligned:
            centres, sides = centres + 0.5, sides.clamp(min=1)
        degrees = torch.rad2deg(-boxes[:, 4:] if clockwise else boxes[:, 4:])
        return torch.cat([centres, sides, degrees], 1)

    options = planar_options(
        "roi_align_rotated",
        Convention.ROTATED,
        output_size=(pooled_height, pooled_width),
        spatial_scale=1.0,
        sampling_ratio=sampling_ratio,
    )
    return Passes(rois, options, convert)


@_opaque_to_a_trace
def roi_align_rotated_forward(input: Tensor, rois: Tensor, output: Tensor, **scalars: Any) -> None:
    output.copy_(_rotated(rois, **scalars).forward(input))


def roi_align_rotated_backward(grads: Tensor, rois: Tensor, result: Tensor, **scalars: Any) -> None:
    result.copy_(_rotated(rois, **scalars).backward(grads, result))


def _turn_orientations(crops: Tensor, rois: Tensor, count: int, direction: int) -> Tensor:
    """Rolls each group of `count` channels by its box's angle. Direction -1 is the transpose."""
    if count < 1 or crops.shape[1] % count:
        raise wrong("num_orientations", count, f"a divisor of {crops.shape[1]} channels")
    # A box with a non-finite angle is NaN already.
    turns = rois[:, 5:].to(crops.device, torch.promote_types(rois.dtype, torch.float32))
    turns = (turns * count / (2 * math.pi)).nan_to_num(nan=0, posinf=0, neginf=0)
    whole = turns.floor().remainder(count).long()
    share = (turns - turns.floor())[..., None, None]
    channels = torch.arange(crops.shape[1], device=crops.device)
    boxes = torch.arange(crops.shape[0], device=crops.device)[:, None]
    near, far = (
        crops[boxes, channels // count * count + (channels - direction * shift) % count]
        for shift in (whole, whole - 1)
    )
    return (1 - share) * near + share * far


def riroi_align_rotated_forward(
    input: Tensor,
    rois: Tensor,
    output: Tensor,
    num_samples: int,
    num_orientations: int,
    **rest: Any,
) -> None:
    crops = _rotated(rois, sampling_ratio=num_samples, aligned=False, **rest).forward(input)
    output.copy_(_turn_orientations(crops, rois, num_orientations, direction=1))


def riroi_align_rotated_backward(
    grads: Tensor,
    rois: Tensor,
    result: Tensor,
    num_samples: int,
    num_orientations: int,
    **rest: Any,
) -> None:
    passes = _rotated(rois, sampling_ratio=num_samples, aligned=False, **rest)
    turned_back = _turn_orientations(grads, rois, num_orientations, direction=-1)
    result.copy_(passes.backward(turned_back, result))


def _precise(rois: Tensor, pooled_height: int, pooled_width: int, spatial_scale: float) -> Passes:
    size = pooled_height, pooled_width
    return Passes(rois, planar_options("precise_roi_pool", Convention.PRECISE, size, spatial_scale))


@_opaque_to_a_trace
def prroi_pool_forward(input: Tensor, rois: Tensor, output: Tensor, **scalars: Any) -> None:
    output.copy_(_precise(rois, **scalars).forward(input))


def prroi_pool_backward(grads: Tensor, rois: Tensor, result: Tensor, **scalars: Any) -> None:
    result.copy_(_precise(rois, **scalars).backward(grads, result))


def prroi_pool_coor_backward(
    output: Tensor, grads: Tensor, input: Tensor, rois: Tensor, result: Tensor, **scalars: Any
) -> None:
    result[:, 1:] = _precise(rois, **scalars).box_gradient(grads, input)


def _deform(
    input: Tensor, rois: Tensor, offset: Tensor, pooled_height: int, pooled_width: int, **rest: Any
) -> Tensor:
    offsets = offset if offset.dim() > 1 else None  # mmcv's None is an empty vector
    return deform_roi_pool(input, rois, offsets, (pooled_height, pooled_width), **rest)


@_opaque_to_a_trace
def deform_roi_pool_forward(
    input: Tensor, rois: Tensor, offset: Tensor, output: Tensor, **scalars: Any
) -> None:
    output.copy_(_deform(input, rois, offset, **scalars))


def deform_roi_pool_backward(
    grads: Tensor, input: Tensor, rois: Tensor, offset: Tensor, *results: Tensor, **scalars: Any
) -> None:
    with torch.enable_grad():
        leaves = input.detach().requires_grad_(), offset.detach().requires_grad_()
        crops = _deform(leaves[0], rois.detach(), leaves[1], **scalars)
        grads = checked_gradient(grads, crops.shape)
        gradients = torch.autograd.grad(crops, leaves, grads, materialize_grads=True)
    for result, gradient in zip(results, gradients, strict=True):
        result.copy_(gradient)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    return _from_torchvision.nms(boxes, scores, iou_threshold, offset, at_ties=False)


def _by_class(values: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return values * weight[target, None] if weight.numel() else values


def sigmoid_focal_loss_forward(
    input: Tensor, target: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(
        _by_class(_from_torchvision.focal_loss(input, target, gamma, alpha), target, weight)
    )


def sigmoid_focal_loss_backward(
    input: Tensor, target: Tensor, weight: Tensor, result: Tensor, gamma: float, alpha: float
) -> None:
    slopes = _from_torchvision.focal_slope(input, target, gamma, alpha)
    result.copy_(_by_class(slopes, target, weight))
