"""From image-sized masks to box-sized ones, and back."""

import torch
from torch import Tensor

from . import _checks, _ops
from ._align import align_convention
from ._checks import Size
from ._options import Boxes, Convention, Options
from ._tracing import traced_whole


def _as_map(masks: Tensor) -> Tensor:
    if _checks.tensor("masks", masks).dim() == 3:
        masks = masks.unsqueeze(1)
    if masks.dim() != 4 or masks.shape[1] != 1:
        raise _checks.wrong_shape("masks", masks, "[M, H, W] or [M, 1, H, W]")
    _checks.feature_map("masks", masks, 2)
    return masks


def _sample(masks: Tensor, boxes: Boxes, options: Options) -> Tensor:
    _checks.not_empty("masks", masks, boxes)
    return _ops.sample([masks], boxes, options)[0].squeeze(1)


@traced_whole
def crop_masks(
    masks: Tensor, boxes: Tensor, mask_indices: Tensor, output_size: Size, *, aligned: bool = True
) -> Tensor:
    """Training targets for a mask head: the mean of a mask over each bin of a box.

    Args:
        masks: `[M, H, W]` of bool, uint8 or float.
        boxes: `[K, 4]` of x1, y1, x2, y2, in the masks' pixels.
        mask_indices: the mask of each box; -1 gives zeros.
        output_size: height and width, or one number for both.
        aligned: as in `roi_align`. torchvision's Mask R-CNN uses False.

    Returns:
        float32 `[K, *output_size]`.
    """
    masks = _as_map(masks)
    if masks.dtype in (torch.float16, torch.bfloat16):
        masks = masks.float()
    checked = _checks.indexed_boxes(boxes, "mask_indices", mask_indices, masks)
    size = _checks.size("output_size", output_size, 2)
    return _sample(masks, checked, Options(align_convention(aligned), size, [1.0, 1.0])).float()


@traced_whole
def paste_masks(
    masks: Tensor, boxes: Tensor, image_size: Size, threshold: float | None = 0.5
) -> Tensor:
    """Stretches each mask over its box in an empty image, as detectron2 does.

    Args:
        masks: `[K, h, w]` or `[K, 1, h, w]`.
        boxes: `[K, 4]` of x1, y1, x2, y2, in the image's pixels.
        image_size: height and width.
        threshold: the least value that counts as set; None returns the values.

    Returns:
        `[K, *image_size]`, bool unless `threshold` is None.
    """
    masks = _as_map(masks)
    table = _checks.coordinates("boxes", boxes, 4, masks)
    _checks.same_count("masks", masks.shape[0], table.shape[0])
    if threshold is not None:
        threshold = _checks.number("threshold", threshold)
        masks, table = masks.detach(), table.detach()
    size = _checks.size("image_size", image_size, 2)
    indices = torch.arange(masks.shape[0], device=masks.device)
    options = Options(Convention.PASTE, size, [1.0, 1.0], threshold=threshold)
    return _sample(masks, Boxes(table, indices), options)
