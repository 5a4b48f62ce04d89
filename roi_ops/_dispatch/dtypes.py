"""The forward pass between dtypes that the back ends cannot read, or cannot write directly."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends.choice import backend_for
from .._core.call import Call
from .._core.conventions import PHOTOS, Interpolation
from .._core.options import COPIED_DTYPES, KERNEL_DTYPES, Options, sum_dtype
from .._core.tensors import empty_crops, indexable, pieces_of, rounded_number
from .._geometry.copies import blends_no_pixels
from .._geometry.finish import as_result

# From a map to crops, in one pass of a back end.
DIRECT = {
    (source, wanted)
    for source in KERNEL_DTYPES
    for wanted in KERNEL_DTYPES
    if wanted == torch.bool or sum_dtype(source) == sum_dtype(wanted)
}


def readable(maps: Sequence[Tensor]) -> Sequence[Tensor]:
    return [each.float() for each in maps] if maps[0].dtype in COPIED_DTYPES else maps


def _crops(maps: Sequence[Tensor], call: Call, options: Options) -> Tensor:
    crops = empty_crops(maps[0], len(call.boxes.coordinates), options)
    forward_into(crops, Call(maps, call.boxes, options, call.this_pass))
    return crops


def _copy_in_pieces(call: Call, crops: Tensor) -> None:
    """Of the maps' own dtype. Each piece gets its bits of the fill."""
    target, sources = pieces_of(crops), [pieces_of(each) for each in call.operands]
    options = call.options.but(dtype=target.dtype)
    given = options.extrapolation_value, *options.fills
    fills = [rounded_number(each, crops.dtype) for each in given]
    fill_pieces = pieces_of(torch.tensor(fills, dtype=crops.dtype, device="cpu")).double()
    forward = backend_for(crops).forward

    if crops.shape[1] == 1 and options.has(PHOTOS):  # one pass copies all pieces, as its channels
        target, *sources = (each[:, 0].movedim(-1, 1) for each in (target, *sources))
        options = options.but(fills=tuple(fill_pieces[1:].flatten().tolist()), reversed_images=())
        forward(Call(sources, call.boxes, options), target, winners=None)
        return
    for piece, (fill, *of_channels) in enumerate(fill_pieces.T.tolist()):
        of_piece = options.but(extrapolation_value=fill, fills=tuple(of_channels))
        maps = [each[..., piece] for each in sources]
        forward(Call(maps, call.boxes, of_piece), target[..., piece], winners=None)


def _converted_labels(call: Call, dtype: torch.dtype) -> Tensor:
    """Crops in the maps' own dtype, which loses no digit, and converts only the crops."""
    maps, options = call.operands, call.options.but(threshold=None)
    unfilled = options.but(dtype=maps[0].dtype, extrapolation_value=0.0, fills=())
    labels = _crops(maps, call, unfilled)
    # The fill may not fit that dtype, nor does NaN. The crops of maps of zeros show where they go.
    is_whole = not (dtype.is_floating_point or dtype == torch.bool)
    if is_whole and not (options.extrapolation_value or options.fills):
        return as_result(labels, dtype)
    of_fills = torch.int64 if is_whole else torch.float32
    zeros = [each.new_zeros((), dtype=of_fills).expand_as(each) for each in maps]
    fills = _crops(zeros, call, options.but(dtype=of_fills))
    return as_result(
        labels.to(torch.float64 if dtype == torch.float64 else of_fills) + fills, dtype
    )


def _blend_wide_integers(call: Call, crops: Tensor, winners: Tensor | None) -> None:
    """Through a copy of the maps in float32, except for a photo's boxes that only copy pixels."""
    options, maps = call.options, call.operands
    as_copies = options.but(interpolation=Interpolation.NEAREST)
    may_copy = options.has(PHOTOS) and as_copies.copies_labels(maps[0].dtype)
    are_copies = blends_no_pixels(call) if may_copy else None
    # Asking a GPU which boxes it has would wait for it.
    if are_copies is not None and crops.is_cpu and are_copies.all():
        return forward_into(crops, Call(maps, call.boxes, as_copies))
    forward_into(crops, Call(readable(maps), call.boxes, options, call.this_pass), winners)
    holds_more_digits = crops.itemsize >= 4 and crops.dtype != torch.float32
    if are_copies is not None and holds_more_digits and (not crops.is_cpu or are_copies.any()):
        exact, per_box = (
            _crops(maps, call, as_copies),
            are_copies.view(-1, *[1] * (crops.dim() - 1)),
        )
        indexable(crops).copy_(torch.where(per_box, indexable(exact), indexable(crops)))


def forward_into(crops: Tensor, call: Call, winners: Tensor | None = None) -> None:
    source, wanted, options = call.operands[0].dtype, crops.dtype, call.options
    if (source, wanted) in DIRECT:
        backend_for(crops).forward(call, crops, winners)
    elif source not in COPIED_DTYPES:
        sums = _crops(call.operands, call, options.but(dtype=sum_dtype(source)))
        crops.copy_(as_result(sums, wanted))
    elif not options.copies_labels(source):
        _blend_wide_integers(call, crops, winners)
    elif source == wanted:
        _copy_in_pieces(call, crops)
    else:
        crops.copy_(_converted_labels(call, wanted))
