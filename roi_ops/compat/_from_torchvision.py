"""NMS and focal loss, which the extensions have beside their ROI ops. torchvision computes them."""

import math
from typing import Any

import torch
from torch import Tensor

from .._core.options import sum_dtype


def _ops(purpose: str) -> Any:
    try:
        import torchvision
    except ModuleNotFoundError as error:
        message = f"roi-ops takes {purpose} from the package torchvision: pip install torchvision"
        raise ModuleNotFoundError(message, name="torchvision") from error
    return torchvision.ops


def nms(boxes: Tensor, scores: Tensor, threshold: float, offset: int, at_ties: bool) -> Tensor:
    """The kept boxes, by falling score. `offset` is added to each side."""
    ops, dtype = _ops("NMS"), sum_dtype(boxes.dtype)
    if boxes.numel() == 0:
        return boxes.new_empty(0, dtype=torch.int64)
    # The extensions hold the threshold in float32, and torchvision suppresses above a float64.
    limit = torch.tensor(threshold, dtype=torch.float32, device="cpu").to(dtype)
    if at_ties:
        limit = limit.nextafter(limit.new_tensor(-math.inf))
    low, high = boxes.to(dtype).split(2, 1)
    return ops.nms(torch.cat([low, high + offset], 1), scores.to(dtype), limit.item())


def focal_loss(logits: Tensor, classes: Tensor, gamma: float, alpha: float) -> Tensor:
    """Of each logit, in at least float32. A class out of range makes a row all negative."""
    logits = logits.to(sum_dtype(logits.dtype))
    positive = classes[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return _ops("focal loss").sigmoid_focal_loss(logits, positive.to(logits.dtype), alpha, gamma)


def focal_slope(logits: Tensor, classes: Tensor, gamma: float, alpha: float) -> Tensor:
    with torch.enable_grad():
        leaf = logits.detach().to(sum_dtype(logits.dtype)).requires_grad_()
        (slope,) = torch.autograd.grad(focal_loss(leaf, classes, gamma, alpha).sum(), leaf)
    # For gamma < 1, autograd multiplies 0 by infinity at a saturated, correct logit.
    return slope.masked_fill(slope.isnan() & logits.isfinite(), 0)
