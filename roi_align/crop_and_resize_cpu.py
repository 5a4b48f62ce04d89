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
    """Resizes `out` to `[K, C, crop_height, crop_width]`, and fills it with the crops.

    `image` is `[N, C, H, W]`. `boxes` is `[K, 4]` of (y1, x1, y2, x2), normalised to run from 0 to
    1, and `box_ind` is `[K]` of their images. Samples outside an image get `extrapolation_value`.
    """
    crops = _calls.crop(image, boxes, box_ind, crop_height, crop_width, extrapolation_value)
    out.resize_(crops.shape).copy_(crops)


@torch.no_grad()
def backward(grads: Tensor, boxes: Tensor, box_ind: Tensor, grad_image: Tensor) -> None:
    """Overwrites `grad_image`, which is `[N, C, H, W]`, with the gradient of the images.

    `grads` is that of the crops, `[K, C, crop_height, crop_width]`. `boxes` is `[K, 4]` of
    normalised (y1, x1, y2, x2), and `box_ind` is `[K]` of their images.
    """
    grad_image.copy_(_calls.image_gradient(grads, boxes, box_ind, grad_image))
