"""The modes of PIL images whose channels cannot be blended as plain numbers.

Colours are weighed by their alpha, as in Pillow, so that hidden ones stay hidden. LAB's a and b are
signed. Only a PIL image says that it is of such a kind. It is on the CPU and has no gradient.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arguments.images import Array, Reader, entries_of
from .._backends.portable.survey import boxes_of_each_image
from .._core.call import Boxes, Call
from .._core.conventions import Interpolation
from .._core.tensors import crops_dtype, indexable
from .._geometry import finish
from .._geometry.copies import blends_no_pixels
from .footprints import with_footprints
from .ops import crops_of

_ROUNDING = 1e-3  # of a level, in float32 sums
_SPECIAL_MODES = "RGBA", "LA", "LAB"


def _multiplied(pixels: Array) -> Array:
    """16 bits hold every product of a colour and its alpha."""
    products = pixels.astype(np.uint16)
    for colour in products[0, :-1]:
        colour *= products[0, -1]
    return products


def _in_order(pixels: Array) -> Array:
    """With 128 added, a signed byte is in order."""
    moved = pixels.copy("K")
    moved[:, 1:] ^= 128
    return moved


def _weighed_crops(call: Call, read: Reader, dtype: torch.dtype) -> Tensor:
    (image,), options = call.operands, call.options
    *fill_colours, fill_alpha = np.broadcast_to(options.fills or 0.0, image.shape[1]).tolist()
    fills = *(each * fill_alpha for each in fill_colours), fill_alpha
    plain = finish.unfinished(options, dtype=None).but(fills=fills if options.fills else ())
    of_products = Call([image], call.boxes, plain)
    values = crops_of(with_footprints(of_products, {0: lambda window: _multiplied(read(window))}))
    colours, alpha = values[:, :-1], values[:, -1:]
    overshoots = options.interpolation in (Interpolation.CUBIC, Interpolation.LANCZOS)
    if overshoots:
        alpha.clamp_(0, 255)
    is_clear = alpha == 0 if dtype.is_floating_point else alpha <= 0.5
    colours.div_(alpha).masked_fill_(is_clear, 0)
    if overshoots:
        colours.clamp_(0, 255)
    return finish.as_result(finish.normalised(values, options), dtype)


def _signed_crops(call: Call, read: Reader, dtype: torch.dtype) -> Tensor:
    """The result holds a signed byte modulo 256, as numpy does."""
    options = call.options
    lightness, *signed = np.broadcast_to(options.fills or 0.0, 3).tolist()
    fills = lightness, *((each + 128) % 256 for each in signed)
    plain = finish.unfinished(options, dtype=None).but(fills=fills)
    of_moved = Call(call.operands, call.boxes, plain)
    values = crops_of(with_footprints(of_moved, {0: lambda window: _in_order(read(window))}))
    colours = values[:, 1:].clamp_(0, 255).sub_(128)
    if not dtype.is_floating_point:
        colours.round_()
    colours.copy_(torch.where(colours < -_ROUNDING, colours + 256, colours.clamp(min=0)))
    return finish.as_result(finish.normalised(values, options), dtype)


def _is_special(entry: Any) -> bool:
    return hasattr(entry, "getbands") and entry.mode in _SPECIAL_MODES


def has_special_modes(image: Any) -> bool:
    return any(map(_is_special, image)) if isinstance(image, (list, tuple)) else _is_special(image)


def crops_by_mode(image: Any, call: Call, readers: Mapping[int, Reader]) -> Tensor:
    """The boxes that blend no pixels of such an image take the plain way, and only those."""
    of_each_image = boxes_of_each_image(call.boxes, len(call.operands))
    coordinates, indices, _ = call.boxes.apart()
    dtype, plain_indices = crops_dtype(call.operands[0], call.options), indices.clone()
    blended = []
    for number, entry in enumerate(entries_of(image)):
        if not _is_special(entry):
            continue
        members = of_each_image[number]
        members = members[~blends_no_pixels(finish.of_one_image(call, number, members))]
        if len(members):
            blend = _signed_crops if entry.mode == "LAB" else _weighed_crops
            own = finish.of_one_image(call, number, members)
            blended.append((members, blend(own, readers[number], dtype)))
            plain_indices[members] = -1
    plain = Call(call.operands, Boxes(coordinates, plain_indices), call.options)
    crops = crops_of(with_footprints(plain, readers))
    for members, own_crops in blended:
        indexable(crops)[members] = indexable(own_crops)
    return crops
