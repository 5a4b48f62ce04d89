"""The functions of maskrcnn-benchmark's `_C`. faster-rcnn.pytorch's are a subset of them."""

from torch import Tensor

from .._arguments.options import planar_options
from .._core.conventions import Convention, Mode
from . import _from_torchvision
from ._passes import Passes

__all__ = [
    "nms",
    "roi_align_backward",
    "roi_align_forward",
    "roi_pool_backward",
    "roi_pool_forward",
    "sigmoid_focalloss_backward",
    "sigmoid_focalloss_forward",
]


def _align(rois: Tensor, scale: float, size: tuple[int, int], ratio: int) -> Passes:
    return Passes(rois, planar_options("roi_align", Convention.UNALIGNED, size, scale, ratio))


def _pool(rois: Tensor, scale: float, size: tuple[int, int]) -> Passes:
    return Passes(rois, planar_options("roi_pool", Convention.POOL, size, scale, mode=Mode.MAX))


def roi_align_forward(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int
) -> Tensor:
    return _align(rois, scale, (height, width), ratio).forward(input)


def roi_align_backward(
    grads: Tensor, rois: Tensor, scale: float, height: int, width: int, *shape_and_ratio: int
) -> Tensor:
    *shape, ratio = shape_and_ratio
    like = grads.new_empty(()).expand(shape)
    return _align(rois, scale, (height, width), ratio).backward(grads, like)


def roi_pool_forward(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int
) -> tuple[Tensor, Tensor]:
    return _pool(rois, scale, (height, width)).pool(input)


def roi_pool_backward(
    grads: Tensor,
    input: Tensor,
    rois: Tensor,
    argmax: Tensor,
    scale: float,
    height: int,
    width: int,
    *shape: int,
) -> Tensor:
    like = grads.new_empty(()).expand(shape)
    return _pool(rois, scale, (height, width)).unpool(grads, like, argmax)


def nms(dets: Tensor, scores: Tensor, threshold: float) -> Tensor:
    # The original's two kernels differ at a tie.
    kept = _from_torchvision.nms(dets, scores, threshold, offset=1, at_ties=not dets.is_cuda)
    return kept.sort().values


def sigmoid_focalloss_forward(
    logits: Tensor, targets: Tensor, num_classes: int, gamma: float, alpha: float
) -> Tensor:
    """Classes count from 1. Target 0 is the background, and a negative one is ignored."""
    losses = _from_torchvision.focal_loss(logits, targets - 1, gamma, alpha)
    return (losses * (targets >= 0)[:, None]).to(logits.dtype)


def sigmoid_focalloss_backward(
    logits: Tensor, targets: Tensor, grads: Tensor, num_classes: int, gamma: float, alpha: float
) -> Tensor:
    slopes = _from_torchvision.focal_slope(logits, targets - 1, gamma, alpha)
    return (slopes * grads * (targets >= 0)[:, None]).to(logits.dtype)
