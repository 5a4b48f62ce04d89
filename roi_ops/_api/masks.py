"""From image-sized masks to box-sized ones, and back."""

import torch
from torch import Tensor

from .._arguments import checks
from .._arguments.boxes import ArrayLike, as_tensor
from .._arguments.call import checked_apart
from .._arguments.checks import Size
from .._core.conventions import Convention
from .._core.errors import wrong_shape
from .._core.options import Options
from .._core.watchers import floats_for_onnx
from .._dispatch.ops import crops_of
from .._export.tracing import traced_whole
from .align import align_convention


def _as_map(masks: Tensor) -> Tensor:
    masks = floats_for_onnx(checks.tensor("masks", masks))
    if masks.dim() == 3:
        masks = masks.unsqueeze(1)
    if masks.dim() != 4 or masks.shape[1] != 1:
        raise wrong_shape("masks", masks, "[M, H, W] or [M, 1, H, W]")
    return masks


@traced_whole
def crop_masks(
    masks: Tensor,
    boxes: ArrayLike,
    mask_indices: ArrayLike,
    output_size: Size,
    *,
    aligned: bool = True,
) -> Tensor:
    """Makes the training targets of a mask head: the mean of a mask in each bin of a box.

    Example:
        >>> masks = torch.zeros(1, 4, 4, dtype=torch.bool)
        >>> masks[0, :, :2] = True
        >>> crop_masks(masks, [[0, 0, 4, 4]], mask_indices=[0], output_size=(1, 2)).tolist()
        [[[1.0, 0.0]]]

    Args:
        masks: `[M, H, W]` or `[M, 1, H, W]`, of bool, integers or floats.
        boxes: `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels of the masks.
        mask_indices: `[K]`, the index of each box's mask; -1 gives zeros.
        output_size: the (height, width) of each output, or one number for both.
        aligned: True puts a pixel's centre at its index plus 0.5, as detectron2 does. False puts it
            at the index, as torchvision's Mask R-CNN does.

    Returns:
        A float32 `[K, height, width]` tensor.
    """
    masks = _as_map(masks)
    options = Options(
        name="crop_masks",
        size=checks.size("output_size", output_size, dims=2),
        convention=align_convention(aligned),
        scales=(1.0, 1.0),
        dtype=torch.float32,
    )
    call = checked_apart(
        "masks", masks, boxes, options, indices=mask_indices, indices_name="mask_indices"
    )
    return crops_of(call).squeeze(1)


@traced_whole
def paste_masks(
    masks: Tensor, boxes: ArrayLike, image_size: Size, threshold: float | None = 0.5
) -> Tensor:
    """Stretches each predicted mask over its box in an empty image, as detectron2 does.

    Example:
        >>> paste_masks(torch.ones(1, 28, 28), [[1, 0, 3, 1]], image_size=(2, 4)).int().tolist()
        [[[0, 1, 1, 0], [0, 0, 0, 0]]]

    Args:
        masks: `[K, h, w]` or `[K, 1, h, w]`, such as probabilities.
        boxes: `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels of the image.
        image_size: the (height, width) of the image.
        threshold: a pixel is True where the stretched mask is at least this. At 0 or below, as
            for logits, a pixel outside the box is False. None returns the values themselves, with a
            gradient to the masks.

    Returns:
        A `[K, height, width]` tensor, which is bool unless `threshold` is None.
    """
    masks = _as_map(masks)
    if threshold is not None:
        threshold = checks.number("threshold", threshold)
        boxes = as_tensor("boxes", boxes).detach()
    options = Options(
        name="paste_masks",
        convention=Convention.MASK_IN_BOX,
        size=checks.size("image_size", image_size, dims=2),
        scales=(1.0, 1.0),
        threshold=threshold,
    )
    own_mask = torch.arange(masks.shape[0], device=masks.device)
    call = checked_apart("masks", masks, boxes, options, indices=own_mask, indices_name="masks")
    return crops_of(call).squeeze(1)
