"""Weighs the colours of a PIL image by its alpha, as Pillow does, so that hidden ones stay hidden.

Only such an image says that its last channel is alpha. It is on the CPU and has no gradient.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._backends.portable.survey import boxes_of_each_image
from .._core.call import Call
from .._core.conventions import SEPARABLE, Interpolation
from .._core.tensors import indexable
from .._geometry import finish
from .._geometry.boxes import place
from .._geometry.fit import used_cells
from .._geometry.points import lands_on_pixels
from .ops import crops_of


def _are_copies(call: Call) -> Tensor:
    """For each box, whether it takes whole pixels to whole pixels."""
    options, boxes = call.options, place(call.boxes, call.options, call.operands[0])
    values = boxes.coordinates.unbind(1)
    rows, columns = (each.number for each in used_cells(values, options.size, options.fit))
    if options.has(SEPARABLE):
        x1, y1, x2, y2 = values
        return boxes.live & (x2 - x1 == columns) & (y2 - y1 == rows) & (x1 % 1 == 0) & (y1 % 1 == 0)
    on_x, on_y = (lands_on_pixels(values[axis::2], rows, columns) for axis in (0, 1))
    return boxes.live & on_x & on_y & (options.sampling_ratio == 1)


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


def weigh_by_alpha(crops: Tensor, call: Call, with_alpha: Sequence[int]) -> None:
    """Replaces the crops that blend pixels of these images."""
    of_each_image = boxes_of_each_image(call.boxes, len(call.operands))
    for number in with_alpha:
        members = of_each_image[number]
        members = members[~_are_copies(finish.of_one_image(call, number, members))]
        if len(members):
            weighed = _weighed_crops(finish.of_one_image(call, number, members), crops.dtype)
            indexable(crops)[members] = indexable(weighed)
