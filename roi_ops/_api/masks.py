"""From image-sized masks to box-sized ones, and back."""

import torch
from torch import Tensor

from .._core.conventions import Convention
from .._core.errors import wrong_shape
from .._core.options import Options
from . import checks
from .align import align_convention
from .boxes import Numbers, as_tensor
from .call import checked, crops_of
from .checks import Size
from .tracing import traced_whole


def _as_map(masks: Tensor) -> Tensor:
    masks = checks.tensor("masks", masks)
    if masks.dim() == 3:
        masks = masks.unsqueeze(1)
    if masks.dim() != 4 or masks.shape[1] != 1:
        raise wrong_shape("masks", masks, "[M, H, W] or [M, 1, H, W]")
    return masks


@traced_whole
def crop_masks(
    masks: Tensor, boxes: Numbers, mask_indices: Numbers, output_size: Size, *, aligned: bool = True
) -> Tensor:
    """Training targets for a mask head: the mean of a mask over each bin of a box.

    Args:
        masks: `[M, H, W]` of bool, integers or floats.
        boxes: `[K, 4]` of x1, y1, x2, y2, in the masks' pixels.
        mask_indices: the mask of each box; -1 gives zeros.
        output_size: height and width, or one number for both.
        aligned: as in `roi_align`. torchvision's Mask R-CNN uses False.

    Returns:
        float32 `[K, *output_size]`.
    """
    masks = _as_map(masks)
    options = Options(
        name="crop_masks",
        size=checks.size("output_size", output_size, dims=2),
        convention=align_convention(aligned),
        scales=[1.0, 1.0],
    )
    call = checked(
        {"masks": masks}, boxes, options, indices=mask_indices, indices_name="mask_indices"
    )
    return crops_of(call, torch.float32).squeeze(1)


@traced_whole
def paste_masks(
    masks: Tensor, boxes: Numbers, image_size: Size, threshold: float | None = 0.5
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
    if threshold is not None:
        threshold = checks.number("threshold", threshold)
        masks, boxes = masks.detach(), as_tensor("boxes", boxes).detach()
    options = Options(
        name="paste_masks",
        convention=Convention.PASTE,
        size=checks.size("image_size", image_size, dims=2),
        scales=[1.0, 1.0],
        threshold=threshold,
    )
    own_mask = torch.arange(masks.shape[0], device=masks.device)
    call = checked({"masks": masks}, boxes, options, indices=own_mask, indices_name="masks")
    return crops_of(call).squeeze(1)
