"""A photo op as a row of ordinary ops, which works on every device and has gradients.

On the CPU, bytes usually take one fused call instead; see photo_call.py.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.call import Boxes, Call
from .._core.errors import check_map_size
from .._core.options import Options, sum_dtype
from .._core.tensors import COPIED_DTYPES, rounded_number, rounded_to
from .._dispatch.eager import is_plain
from .._geometry.taps import weighted
from .call import crops_of
from .finish import Finish
from .images import Images

# The weights of a cell that lies within the image add up to 1, but for this much rounding.
_ROUNDING = {torch.float32: 4e-6, torch.float64: 1e-13}


def _along_channels(values: Sequence[float], like: Tensor, dtype: torch.dtype) -> Tensor:
    """Made on the device, since a copy from the host would wait for it."""
    distinct = values[:1] if all([each == values[0] for each in values]) else values
    stacked = torch.stack([like.new_full((), each, dtype=dtype) for each in distinct])
    return stacked.view(-1, *[1] * (like.dim() - 2))


def _clipped(boxes: Boxes, image: Tensor) -> Boxes:
    coordinates, indices, _ = boxes.apart()
    width, height = (coordinates.new_full((), image.shape[dim]) for dim in (3, 2))
    inside = torch.minimum(coordinates.clamp(min=0), torch.stack([width, height, width, height]))
    # An infinite coordinate still makes its box NaN.
    return Boxes(torch.where(coordinates.abs() < torch.inf, inside, coordinates), indices)


def _missing(call: Call) -> Tensor:
    """[boxes, 1, *size]: the share of each cell that no pixel weighs."""
    image = call.operands[0]
    ones = image.new_ones((), dtype=sum_dtype(image.dtype)).expand_as(image[:, :1])
    missing = 1 - crops_of(Call([ones], call.boxes, call.options))
    return torch.where(missing.abs() < _ROUNDING[missing.dtype], 0.0, missing)


def _of_one_part(call: Call, finish: Finish, is_reversed: bool) -> Tensor:
    def crops_as(dtype: torch.dtype) -> Tensor:
        crops = crops_of(call, dtype)
        return crops.flip(1) if is_reversed else crops

    if not finish.changes_values():
        return crops_as(finish.dtype)
    image = call.operands[0]
    are_labels = image.dtype in COPIED_DTYPES and finish.dtype in COPIED_DTYPES
    if are_labels and call.options.copies_pixels():  # they may have more digits than float32
        labels = [rounded_number(each, finish.dtype) for each in finish.fill]
        fill = _along_channels(labels, image, finish.dtype)
        return torch.where(_missing(call) > 0, fill, crops_as(finish.dtype))

    crops = crops_as(sum_dtype(image.dtype))
    if finish.has_fill():
        crops = crops + weighted(_along_channels(finish.fill, crops, crops.dtype), _missing(call))
    if finish.normalises:
        factors = _along_channels(finish.factors, crops, crops.dtype)
        crops = torch.addcmul(_along_channels(finish.offsets, crops, crops.dtype), crops, factors)
    if finish.dtype == torch.bool:
        return crops >= 0.5
    return rounded_to(crops if finish.dtype.is_floating_point else crops.detach(), finish.dtype)


class Steps:
    """Of one call."""

    def __init__(self, images: Images, options: Options, finish: Finish, *, clip: bool) -> None:
        self.images, self.options, self.finish, self.clip = images, options, finish, clip

    def crops(self, boxes: Boxes, counts: Sequence[int] | None) -> Tensor:
        """`counts` says how many of the boxes each image has, if they came as a list."""
        coordinates, indices, _ = boxes.apart()
        if len(self.images.parts) == 1:
            crops = self._of_part(0, boxes)
        elif counts is not None:
            crops = self._of_tables(coordinates.split(list(counts)))
        elif indices.is_cpu and is_plain([indices]):
            crops = self._sorted_by_image(coordinates, indices)
        else:
            crops = self._all_boxes_on_each_image(coordinates, indices)
        if not self.options.channels_last:
            return crops.contiguous()
        return crops.movedim(1, -1).contiguous().movedim(crops.dim() - 1, 1)

    def _of_part(self, number: int, boxes: Boxes) -> Tensor:
        image = self.images.parts[number]
        if number > 0:
            check_map_size(f"image[{number}]", image, boxes.coordinates.shape[0])
        call = Call([image], _clipped(boxes, image) if self.clip else boxes, self.options)
        return _of_one_part(call, self.finish, self.images.are_reversed[number])

    def _of_tables(self, tables: Sequence[Tensor]) -> Tensor:
        batch_size = len(self.images.parts)
        for number, table in enumerate(tables):
            if number >= batch_size and table.shape[0] > 0:
                box = sum([each.shape[0] for each in tables[:number]])
                raise IndexError(
                    f"box {box} has index {number}, but the batch size is {batch_size}"
                )
        crops = []
        for number in range(batch_size):  # also one without boxes, which must get a gradient
            table = tables[number] if number < len(tables) else tables[0][:0]
            crops.append(self._of_part(number, Boxes(table, torch.zeros_like(table[:, 0]))))
        return torch.cat(crops)

    def _sorted_by_image(self, coordinates: Tensor, indices: Tensor) -> Tensor:
        batch_size = len(self.images.parts)
        is_valid = (indices >= -1) & (indices < batch_size) & (indices == indices.long())
        if not is_valid.all():
            first_bad = int(is_valid.int().argmin())
            raise Boxes(coordinates, indices).fault(first_bad, batch_size=batch_size)
        images, order = indices.long().clamp(min=0).sort(stable=True)  # -1 goes with the first
        counts = torch.bincount(images, minlength=batch_size).tolist()
        within_part = indices.clamp(max=0)
        crops = [
            self._of_part(number, Boxes(coordinates[members], within_part[members]))
            for number, members in enumerate(order.split(counts))
        ]
        return torch.cat(crops).index_select(0, order.argsort())

    def _all_boxes_on_each_image(self, coordinates: Tensor, indices: Tensor) -> Tensor:
        """Where the indices cannot be read. For each image, the others' boxes count as unused."""
        is_later = (indices > 0) & (indices < len(self.images.parts)) & (indices == indices.long())
        # A bad index stays as it is, for the op to refuse.
        crops = self._of_part(0, Boxes(coordinates, torch.where(is_later, -1, indices)))
        for number in range(1, len(self.images.parts)):
            is_own = indices == number
            own = self._of_part(number, Boxes(coordinates, is_own.long() - 1))
            crops = torch.where(is_own.view(-1, 1, 1, 1), own, crops)
        return crops
