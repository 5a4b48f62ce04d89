"""A photo's lists, channel order, fill and normalisation in torch ops.

The portable back end and ONNX share this. The compiled kernels do the same as they store.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .._core.call import Boxes, Call
from .._core.options import Options, sum_dtype
from .._core.tensors import along_channels, crops_dtype, exceeds, rounded_number, rounded_to
from .taps import weighted

# The weights of a cell that lies within the image add up to 1, but for this much rounding.
_ROUNDING = {torch.float32: 4e-6, torch.float64: 1e-13}


def of_one_image(call: Call, number: int, members: Tensor) -> Call:
    """From a list of images. An unused box among `members` stays so."""
    coordinates, indices, _ = call.boxes.apart()
    is_reversed = number in call.options.reversed_images
    options = call.options.but(is_image_list=False, reversed_images=(0,) if is_reversed else ())
    boxes = Boxes(coordinates[members], -(indices[members] < 0).long())
    return Call(call.operands[number : number + 1], boxes, options, call.this_pass)


def needs_finishing(options: Options) -> bool:
    return bool(options.fills or options.factors or options.reversed_images)


def unfinished(options: Options, dtype: torch.dtype | None) -> Options:
    """For the sums alone."""
    return options.but(
        fills=(), factors=(), offsets=(), reversed_images=(), threshold=None, dtype=dtype
    )


def normalised(values: Tensor, options: Options) -> Tensor:
    if not options.factors:
        return values
    factors, offsets = (
        along_channels(each, values, values.dtype) for each in (options.factors, options.offsets)
    )
    return torch.addcmul(offsets, values, factors)


def as_result(values: Tensor, dtype: torch.dtype) -> Tensor:
    """For bool, not `>=` alone, which in ONNX's opset 11 is true for NaN."""
    if dtype != torch.bool:
        return rounded_to(values, dtype)
    return exceeds(values, 0) & (values >= 0.5) if values.is_floating_point() else values.long() > 0


def finished(call: Call, crops_of: Callable[[Call], Tensor]) -> Tensor:
    """From one batch of images. `crops_of` need know only the options that are left unfinished."""
    (image,), options = call.operands, call.options
    real, dtype = sum_dtype(image.dtype), crops_dtype(image, options)
    are_labels = options.copies_labels(image.dtype) and not (
        dtype.is_floating_point or dtype == torch.bool
    )
    plain = unfinished(options, torch.int64 if are_labels else real)
    values = crops_of(Call([image], call.boxes, plain, call.this_pass))
    if options.reversed_images:
        values = values.flip(1)
    if options.fills:
        ones = image.new_ones((), dtype=real).expand_as(image[:, :1])
        missing = 1 - crops_of(Call([ones], call.boxes, plain.but(dtype=real, is_finite=True)))
        missing = torch.where(missing.abs() < _ROUNDING[real], 0.0, missing)
        if are_labels:
            fills = [rounded_number(each, dtype) for each in options.fills]
            values = torch.where(missing > 0, along_channels(fills, values, torch.int64), values)
        else:
            values = values + weighted(along_channels(options.fills, values, real), missing)
    return as_result(normalised(values, options), dtype)
