"""What a paste takes beside its boxes: images that it can write to, the crops, and their alpha."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.errors import check_count, wrong, wrong_shape
from .._core.options import MAX_MAP_SIDE
from . import checks
from .boxes import as_tensor
from .images import Images, as_batch, read_images, torch_can_view

# [N, C, *sides], in the memory of the user's image. It stays an array if torch cannot view that.
Canvas = Tensor | np.ndarray[Any, Any]

_SIDES = {2: "h, w", 3: "d, h, w"}
_ALPHA_ROUNDING = 1e-3  # as a blur leaves it


def _entries(image: Any) -> list[Any]:
    return list(image) if isinstance(image, (list, tuple)) else [image]


def _like(image: Any, entries: list[Any]) -> Any:
    if isinstance(image, (list, tuple)):
        return entries if isinstance(image, list) else tuple(entries)
    return entries[0]


def copy_of(image: Any) -> Any:
    """Of the same kind and layout."""
    entries = _entries(image)
    return _like(image, [e.clone() if isinstance(e, Tensor) else e.copy("K") for e in entries])


def _is_foreign(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) and entry.ndim > 0 and not torch_can_view(entry)


def described(image: Any, dims: int) -> Images:
    """Checks the images. Where reading one would copy it, a single zero stands for its pixels."""
    entries = _entries(image)
    for number, each in enumerate(entries):
        if hasattr(each, "getbands"):
            raise TypeError(
                "image is a PIL image, expected a tensor or an array; call np.array on it"
            )
        if _is_foreign(each):
            entries[number] = np.broadcast_to(
                np.zeros((), each.dtype.newbyteorder("=")), each.shape
            )
    return read_images(_like(image, entries), dims=dims)


def canvases_of(image: Any, images: Images, dims: int) -> list[Canvas]:
    """`images` are those that `described` gave for this very image."""
    canvases: list[Canvas] = []
    for name, entry, part in zip(images.names, _entries(image), images.parts):
        is_array = isinstance(entry, np.ndarray)
        if is_array and not entry.flags.writeable:
            raise ValueError(f"{name} is read-only, so inplace=True cannot write to it")
        strides = entry.strides if is_array else entry.stride()
        if (
            0 in strides
            and any(s == 0 and n > 1 for s, n in zip(strides, entry.shape))
            and part.numel()
        ):
            raise ValueError(f"{name} is expanded, so its pixels share memory; pass inplace=False")
        canvases.append(as_batch(entry, dims) if _is_foreign(entry) else part)
    return canvases


def checked_crops(crops: Any, image: Tensor, box_count: int) -> Tensor:
    crops, dims = checks.tensor("crops", crops), image.ndim - 2
    if crops.ndim != image.ndim or crops.shape[1] != image.shape[1]:
        expected = f"[K, {image.shape[1]}, {_SIDES[dims]}], with the channels of the image"
        raise wrong_shape("crops", crops, expected)
    checks.feature_map("crops", crops, dims)
    check_count("crops", len(crops), box_count)
    if box_count and not 0 < min(crops.shape[2:]) <= max(crops.shape[2:]) <= MAX_MAP_SIDE:
        raise wrong_shape("crops", crops, f"sides from 1 to 2^24 = {MAX_MAP_SIDE}, their limit")
    return crops.to(image.device)


def checked_alpha(given: Any, crops: Tensor) -> Tensor:
    """[K or 1, 1, *sides]."""
    alpha, sides = as_tensor("alpha", given), list(crops.shape[2:])
    if list(alpha.shape) == sides:
        alpha = alpha[None, None]
    elif list(alpha.shape) != [len(crops), 1, *sides]:
        raise wrong_shape("alpha", alpha, f"{[len(crops), 1, *sides]}, or {sides} for all crops")
    checks.feature_map("alpha", alpha, len(sides))
    if alpha.dtype != torch.bool and alpha.numel() and not alpha.is_meta:
        real = alpha.detach() if alpha.is_floating_point() else alpha.float()
        low, high = (each.item() for each in torch.aminmax(real))
        if not (low >= -_ALPHA_ROUNDING and high <= 1 + _ALPHA_ROUNDING):
            expected = "bool or from 0 to 1; divide a mask of bytes by 255, or clamp it"
            raise wrong("alpha", f"from {low:g} to {high:g}", expected)
    return alpha
