"""The modes of PIL images whose channels cannot be blended as plain numbers.

Colours are weighed by their alpha, as in Pillow, so that hidden ones stay hidden. LAB's a and b are
signed. Only a PIL image says that it is of such a kind. It is on the CPU and has no gradient.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._backends.portable.survey import boxes_of_each_image
from .._core.call import Call
from .._core.conventions import Interpolation
from .._core.tensors import indexable
from .._geometry import finish
from .._geometry.copies import blends_no_pixels
from .ops import crops_of

_ROUNDING = 1e-3  # of a level, in float32 sums


def _multiplied(image: Tensor) -> Tensor:
    """16 bits hold every product of a colour and its alpha."""
    pixels = image.numpy().astype(np.uint16)
    for colour in pixels[0, :-1]:
        colour *= pixels[0, -1]
    return torch.from_numpy(pixels)


def _weighed_crops(call: Call, dtype: torch.dtype) -> Tensor:
    (image,), options = call.operands, call.options
    *fill_colours, fill_alpha = np.broadcast_to(options.fills or 0.0, image.shape[1]).tolist()
    fills = *(each * fill_alpha for each in fill_colours), fill_alpha
    plain = finish.unfinished(options, dtype=None).but(fills=fills if options.fills else ())
    values = crops_of(Call([_multiplied(image)], call.boxes, plain))
    colours, alpha = values[:, :-1], values[:, -1:]
    overshoots = options.interpolation in (Interpolation.CUBIC, Interpolation.LANCZOS)
    if overshoots:
        alpha.clamp_(0, 255)
    is_clear = alpha == 0 if dtype.is_floating_point else alpha <= 0.5
    colours.div_(alpha).masked_fill_(is_clear, 0)
    if overshoots:
        colours.clamp_(0, 255)
    return finish.as_result(finish.normalised(values, options), dtype)


def _signed_crops(call: Call, dtype: torch.dtype) -> Tensor:
    """With 128 added, a signed byte is in order. The result holds it modulo 256, as numpy does."""
    (image,), options = call.operands, call.options
    lightness, *signed = np.broadcast_to(options.fills or 0.0, 3).tolist()
    fills = lightness, *((each + 128) % 256 for each in signed)
    plain = finish.unfinished(options, dtype=None).but(fills=fills)
    in_order = image ^ image.new_tensor([0, 128, 128]).view(3, 1, 1)
    values = crops_of(Call([in_order], call.boxes, plain))
    colours = values[:, 1:].clamp_(0, 255).sub_(128)
    if not dtype.is_floating_point:
        colours.round_()
    colours.copy_(torch.where(colours < -_ROUNDING, colours + 256, colours.clamp(min=0)))
    return finish.as_result(finish.normalised(values, options), dtype)


def blend_by_mode(crops: Tensor, call: Call, modes: Sequence[tuple[int, str]]) -> None:
    """Replaces the crops that blend pixels of these images, each given by its number and mode."""
    of_each_image = boxes_of_each_image(call.boxes, len(call.operands))
    for number, mode in modes:
        members = of_each_image[number]
        members = members[~blends_no_pixels(finish.of_one_image(call, number, members))]
        if len(members):
            crops_by_mode = _signed_crops if mode == "LAB" else _weighed_crops
            mended = crops_by_mode(finish.of_one_image(call, number, members), crops.dtype)
            indexable(crops)[members] = indexable(mended)
