"""The functions of the old package's extension, for wrappers that were copied from it."""

import torch
from torch import Tensor

from . import _calls

__all__ = ["backward", "forward"]


@torch.no_grad()
def forward(
    image: Tensor,
    boxes: Tensor,
    box_ind: Tensor,
    extrapolation_value: float,
    crop_height: int,
    crop_width: int,
    out: Tensor,
) -> None:
    """Resizes `out` and fills it with the crops."""
    crops = _calls.crop(image, boxes, box_ind, crop_height, crop_width, extrapolation_value)
    out.resize_(crops.shape).copy_(crops)


@torch.no_grad()
def backward(grads: Tensor, boxes: Tensor, box_ind: Tensor, grad_image: Tensor) -> None:
    """Overwrites `grad_image` with the image's gradient."""
    grad_image.copy_(_calls.image_gradient(grads, boxes, box_ind, grad_image))
