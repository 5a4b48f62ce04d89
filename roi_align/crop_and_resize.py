"""TensorFlow-style crops from normalised boxes y1, x1, y2, x2."""

from typing import Any

import torch
from torch import Tensor

from roi_ops._arguments.module import OptionsModule

from . import _calls

__all__ = ["CropAndResize", "CropAndResizeFunction"]


class CropAndResizeFunction(torch.autograd.Function):
    """Resizes each box by bilinear samples on a grid that runs from corner to corner.

    Call `apply(image, boxes, box_ind, crop_height, crop_width, extrapolation_value)`. The style
    from before torch 1.2 also works: make an instance with the last three, and call it with the
    first three.

    Args:
        image: the images or feature maps, `[N, C, H, W]`.
        boxes: `[K, 4]`, whose rows are (y1, x1, y2, x2), with y first. Coordinates are normalised:
            0 is the centre of the first pixel and 1 that of the last.
        box_ind: `[K]`, the index of each box's image in the batch; -1 gives zeros.
        crop_height: the height of each crop.
        crop_width: the width of each crop.
        extrapolation_value: the value of a sample that falls outside the image.

    Returns:
        A `[K, C, crop_height, crop_width]` tensor. The boxes get no gradient.
    """

    def __init__(self, crop_height: int, crop_width: int, extrapolation_value: float = 0) -> None:
        self.crop_height = crop_height
        self.crop_width = crop_width
        self.extrapolation_value = extrapolation_value

    def __call__(self, image: Tensor, boxes: Tensor, box_ind: Tensor) -> Tensor:
        height, width = self.crop_height, self.crop_width
        return _calls.crop(image, boxes, box_ind, height, width, self.extrapolation_value)

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not CropAndResizeFunction:  # a subclass may have its own forward or backward
            return super().apply(*args, **kwargs)
        # The op brings its own derivatives, which also work under torch.func.
        return _calls.crop(*args, **kwargs)

    @staticmethod
    def forward(
        ctx: Any,
        image: Tensor,
        boxes: Tensor,
        box_ind: Tensor,
        crop_height: int,
        crop_width: int,
        extrapolation_value: float = 0,
    ) -> Tensor:
        ctx.im_size = image.shape
        ctx.save_for_backward(boxes, box_ind)
        return _calls.crop(image, boxes, box_ind, crop_height, crop_width, extrapolation_value)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> Any:
        (grads,) = grad_outputs
        boxes, box_ind = ctx.saved_tensors
        gradient = _calls.image_gradient(grads, boxes, box_ind, grads.new_empty(ctx.im_size))
        return gradient, None, None, None, None, None


class CropAndResize(OptionsModule):
    """Resizes each box by bilinear samples on a grid that runs from corner to corner.

    Args:
        crop_height: the height of each crop.
        crop_width: the width of each crop.
        extrapolation_value: the value of a sample that falls outside the image.

    Call with:
        image: the images or feature maps, `[N, C, H, W]`.
        boxes: `[K, 4]`, whose rows are (y1, x1, y2, x2), with y first. Coordinates are normalised:
            0 is the centre of the first pixel and 1 that of the last. With y1 > y2 or x1 > x2 the
            crop is flipped.
        box_ind: `[K]`, the index of each box's image in the batch; -1 gives zeros.

    Returns:
        A `[K, C, crop_height, crop_width]` tensor. The boxes get no gradient.
    """

    def __init__(self, crop_height: int, crop_width: int, extrapolation_value: float = 0) -> None:
        super().__init__()
        self.crop_height = crop_height
        self.crop_width = crop_width
        self.extrapolation_value = extrapolation_value

    def forward(self, image: Tensor, boxes: Tensor, box_ind: Tensor) -> Tensor:
        height, width = self.crop_height, self.crop_width
        return _calls.crop(image, boxes, box_ind, height, width, self.extrapolation_value)
