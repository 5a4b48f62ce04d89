"""What a paste takes beside its boxes: images that it can write to, the crops, and their alpha."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.errors import are_known, check_count, wrong, wrong_shape
from .._core.options import MAX_MAP_SIDE, Options
from .._core.tensors import indexable
from .._core.watchers import has_values, is_plain
from . import checks
from .boxes import as_tensor
from .images import (
    Images,
    as_batch,
    entries_of,
    from_numpy,
    native_copy,
    read_images,
    torch_can_view,
)

# [N, C, *sides], in the memory of the user's image. It stays an array if torch cannot view that.
Canvas = Tensor | np.ndarray[Any, Any]

_SIDES = {2: "h, w", 3: "d, h, w"}
_ALPHA_ROUNDING = 1e-3  # as a blur leaves it


def of_the_same_kind(image: Any, entries: list[Any]) -> Any:
    if isinstance(image, (list, tuple)):
        return entries if isinstance(image, list) else tuple(entries)
    return entries[0]


def copy_of(image: Any, batched_like: Sequence[Tensor] = ()) -> Any:
    """Of the same kind and layout. Under vmap, only a tensor with a batch can take in a batch."""

    def copy(entry: Any) -> Any:
        if not isinstance(entry, Tensor):
            return entry.copy("K")
        if not batched_like:
            return entry.clone()
        bits = indexable(entry)
        batched_zero: Any = sum(each[:0].sum().to(entry.device) for each in batched_like)
        copied = torch.where(batched_zero == 0, bits, bits)
        return copied if bits is entry else copied.view(entry.dtype)

    return of_the_same_kind(image, [copy(each) for each in entries_of(image)])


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


def described(image: Any, dims: int) -> Images:
    if any([not isinstance(e, Tensor) and hasattr(e, "getbands") for e in entries_of(image)]):
        raise TypeError("image is a PIL image, expected a tensor or an array; call np.array on it")
    return read_images(image, dims=dims)


def check_writable(image: Any, images: Images) -> None:
    """`images` are those that `described` gave for this very image."""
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
        if not is_array:
            # This raises whatever torch has against the write, and tells autograd of it.
            part[:0] = 0


def canvases_of(image: Any, images: Images, dims: int) -> list[Canvas]:
    return [
        as_batch(entry, dims) if number in images.reversed or number in images.readers else part
        for number, (entry, part) in enumerate(zip(entries_of(image), images.parts))
    ]


def _from_array(array: np.ndarray[Any, Any], image: Tensor) -> Tensor:
    dims, channels = image.ndim - 2, image.shape[1]
    if array.ndim != image.ndim or array.shape[-1] != channels:
        expected = f"[K, {_SIDES[dims]}, {channels}], as an array has the image's channels last"
        raise ValueError(f"crops has shape {list(array.shape)}, expected {expected}")
    return from_numpy("crops", array if torch_can_view(array) else native_copy(array), dims).pixels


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
    count, _, *sides = crops.shape
    check_count("crops", count, box_count)
    if are_known(count, *sides) and count and not 0 < min(sides) <= max(sides) <= MAX_MAP_SIDE:
        raise wrong_shape("crops", crops, f"sides from 1 to 2^24 = {MAX_MAP_SIDE}, their limit")
    if crops.dtype == torch.int64 and not options.copies_pixels():
        raise ValueError(
            "crops has dtype int64, as labels have, and a filter would make up labels in between. "
            'Pass interpolation="nearest", or call .float() on the crops if they are no labels'
            + (". Labels also need sampling_ratio=1" if options.sampling_ratio > 1 else "")
        )
    return crops.to(image.device)


def checked_alpha(given: Any, crops: Tensor) -> Tensor:
    """[K or 1, *sides]. Its values are checked later, when a compiled program has them too."""
    alpha, count, sides = as_tensor("alpha", given), crops.shape[0], list(crops.shape[2:])
    if list(alpha.shape) == sides:
        alpha = alpha[None]
    elif list(alpha.shape) == [count, 1, *sides]:
        alpha = alpha[:, 0]
    elif list(alpha.shape) != [count, *sides]:
        each = f"{[count, 1, *sides]} or {[count, *sides]}"
        raise wrong_shape("alpha", alpha, f"{each}, or {sides} for all crops")
    checks.feature_map("alpha", alpha[:, None], len(sides))
    if alpha.device == crops.device:
        return alpha
    if is_plain([alpha]) and alpha.is_cpu:  # where a fault is still an ordinary error
        check_alpha_range(alpha)
    return alpha.to(crops.device, torch.float32 if crops.is_mps else None)


def check_alpha_range(alpha: Tensor) -> None:
    if alpha.dtype == torch.bool or not (alpha.numel() and has_values(alpha)):
        return
    low, high = torch.aminmax(alpha.detach() if alpha.is_floating_point() else alpha.float())
    expected = "bool or from 0 to 1; divide a mask of bytes by 255, or clamp it"
    is_within = (low >= -_ALPHA_ROUNDING) & (high <= 1 + _ALPHA_ROUNDING)
    if alpha.is_cuda:  # asking would wait for the GPU
        torch._assert_async(is_within, f"roi_ops: expected an alpha that is {expected}")
    elif not is_within:
        raise wrong("alpha", f"from {low:g} to {high:g}", expected)
