"""Which of a photo op's boxes take whole pixels to whole pixels, whatever the filter."""

import torch
from torch import Tensor

from .._core.call import Call
from .._core.conventions import SEPARABLE
from .boxes import place
from .filtered import settled_ends
from .fit import used_cells
from .points import lands_on_pixels


def _on_one_image(call: Call, image: Tensor) -> Tensor:
    options, boxes = call.options, place(call.boxes, call.options, image)
    values, dims = boxes.coordinates.unbind(1), len(options.size)
    cells = [values[0].new_full((), each) for each in options.size]
    if options.fit:
        cells = [each.number for each in used_cells(values, options.size, options.fit)]
    if options.has(SEPARABLE):
        ends = zip(values[dims - 1 :: -1], values[: dims - 1 : -1], image.shape[2:])
        settled = [settled_ends(*each) for each in ends]
        on_each_axis = [(a % 1 == 0) & (b - a == count) for (a, b), count in zip(settled, cells)]
    else:
        on_each_axis = [
            lands_on_pixels(values[axis::2], *cells) & (options.sampling_ratio == 1)
            for axis in (0, 1)
        ]
    return torch.stack(on_each_axis).all(0) | ~boxes.live


def blends_no_pixels(call: Call) -> Tensor:
    """For each box. That is so for one that is unused or not finite, too."""
    first, *others = call.operands
    result, (_, indices, _) = _on_one_image(call, first), call.boxes.apart()
    for number, image in enumerate(others, start=1):
        result = torch.where(indices == number, _on_one_image(call, image), result)
    return result
