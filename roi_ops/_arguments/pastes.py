"""What a paste takes beside its boxes: images that it can write to, the crops, and their alpha."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.conventions import Interpolation
from .._core.errors import check_count, wrong, wrong_shape
from .._core.options import MAX_MAP_SIDE, Options
from .._core.tensors import indexable
from .._core.watchers import has_values, is_plain
from . import checks
from .boxes import as_tensor
from .images import Images, as_batch, from_numpy, read_images, torch_can_view

# [N, C, *sides], in the memory of the user's image. It stays an array if torch cannot view that.
Canvas = Tensor | np.ndarray[Any, Any]

_SIDES = {2: "h, w", 3: "d, h, w"}
_ALPHA_ROUNDING = 1e-3  # as a blur leaves it


def entries_of(image: Any) -> list[Any]:
    return list(image) if isinstance(image, (list, tuple)) else [image]


def _like(image: Any, entries: list[Any]) -> Any:
    if isinstance(image, (list, tuple)):
        return entries if isinstance(image, list) else tuple(entries)
    return entries[0]


def zero_from(sources: Sequence[Tensor], device: torch.device) -> Any:
    """A 0 that autograd and vmap take for a function of the sources."""
    return sum(each[:0].sum().to(device) for each in sources)


def copy_of(image: Any, batched_like: Sequence[Tensor] = ()) -> Any:
    """Of the same kind and layout. Under vmap, only a tensor with a batch can take in a batch."""

    def copy(entry: Any) -> Any:
        if not isinstance(entry, Tensor):
            return entry.copy("K")
        if not batched_like:
            return entry.clone()
        bits = indexable(entry)
        copied = torch.where(zero_from(batched_like, entry.device) == 0, bits, bits)
        return copied if bits is entry else copied.view(entry.dtype)

    return _like(image, [copy(each) for each in entries_of(image)])


def _memory_of(entry: Canvas) -> range:
    if isinstance(entry, Tensor):
        storage = entry.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    reaches = [(side - 1) * stride for side, stride in zip(entry.shape, entry.strides)]
    first = entry.ctypes.data + sum(each for each in reaches if each < 0)
    return range(first, first + sum(map(abs, reaches)) + entry.itemsize)


def apart_from(entries: Sequence[Canvas], source: Tensor) -> Tensor:
    """A copy if it lies in an image's memory, where an earlier crop could overwrite it."""
    if not is_plain([source, *(each for each in entries if isinstance(each, Tensor))]):
        return source.clone()
    own = _memory_of(source)
    overlaps = any(own.start < e.stop and e.start < own.stop for e in map(_memory_of, entries))
    return source.clone() if overlaps else source


def _is_foreign(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) and entry.ndim > 0 and not torch_can_view(entry)


def described(image: Any, dims: int) -> Images:
    """Checks the images. Where reading one would copy it, a single zero stands for its pixels."""
    entries = entries_of(image)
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
    for name, entry, part in zip(images.names, entries_of(image), images.parts):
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


def _from_array(array: np.ndarray[Any, Any], image: Tensor) -> Tensor:
    dims, channels = image.ndim - 2, image.shape[1]
    if array.ndim != image.ndim or array.shape[-1] != channels:
        expected = f"[K, {_SIDES[dims]}, {channels}], as an array has the image's channels last"
        raise ValueError(f"crops has shape {list(array.shape)}, expected {expected}")
    crops = from_numpy("crops", array, dims)
    return crops.pixels.flip(1) if crops.is_reversed else crops.pixels


def checked_crops(given: Any, image: Tensor, box_count: int, options: Options) -> Tensor:
    if not isinstance(given, (Tensor, np.ndarray)):
        raise TypeError(f"crops is a {type(given).__name__}, expected a tensor or a numpy array")
    dims = image.ndim - 2
    crops = (
        checks.tensor("crops", given) if isinstance(given, Tensor) else _from_array(given, image)
    )
    if crops.ndim != image.ndim or crops.shape[1] != image.shape[1]:
        expected = f"[K, {image.shape[1]}, {_SIDES[dims]}], with the channels of the image"
        raise wrong_shape("crops", crops, expected)
    checks.feature_map("crops", crops, dims)
    check_count("crops", len(crops), box_count)
    if box_count and not 0 < min(crops.shape[2:]) <= max(crops.shape[2:]) <= MAX_MAP_SIDE:
        raise wrong_shape("crops", crops, f"sides from 1 to 2^24 = {MAX_MAP_SIDE}, their limit")
    if crops.dtype == torch.int64 and options.interpolation != Interpolation.NEAREST:
        raise ValueError(
            "crops has dtype int64, as labels have, and a filter would make up labels in between. "
            'Pass interpolation="nearest", or call .float() on the crops if they are no labels'
        )
    return crops.to(image.device)


def checked_alpha(given: Any, crops: Tensor) -> Tensor:
    """[K or 1, 1, *sides]."""
    alpha, sides = as_tensor("alpha", given), list(crops.shape[2:])
    if list(alpha.shape) == sides:
        alpha = alpha[None, None]
    elif list(alpha.shape) == [len(crops), *sides]:
        alpha = alpha[:, None]
    elif list(alpha.shape) != [len(crops), 1, *sides]:
        each = f"{[len(crops), 1, *sides]} or {[len(crops), *sides]}"
        raise wrong_shape("alpha", alpha, f"{each}, or {sides} for all crops")
    checks.feature_map("alpha", alpha, len(sides))
    if alpha.dtype != torch.bool and alpha.numel() and has_values(alpha):
        real = alpha.detach() if alpha.is_floating_point() else alpha.float()
        low, high = (each.item() for each in torch.aminmax(real))
        if not (low >= -_ALPHA_ROUNDING and high <= 1 + _ALPHA_ROUNDING):
            expected = "bool or from 0 to 1; divide a mask of bytes by 255, or clamp it"
            raise wrong("alpha", f"from {low:g} to {high:g}", expected)
    return alpha
