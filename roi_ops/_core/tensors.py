"""The shapes, dtypes and layouts of results, for real and for fake tensors alike."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .call import Pass
from .conventions import WHOLE_PIXELS, Mode
from .options import MAX_MAP_SIDE, Options, sum_dtype


def exceeds(values: Tensor, limit: float) -> Tensor:
    """False for NaN in every runtime. With AVX-512, OpenVINO's `>` is true for it."""
    return values.new_full((), limit) < values


def rounded_to(values: Tensor, dtype: torch.dtype) -> Tensor:
    """To an integer dtype as the kernels do it: ties to even, saturating, and 0 for NaN."""
    if dtype.is_floating_point or values.dtype in (dtype, torch.bool):
        return values.to(dtype)
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    if not values.is_floating_point():
        return values.long().clamp(low, high).to(dtype)
    values = values.to(sum_dtype(values.dtype))  # a half type cannot hold the limits
    whole = values.nan_to_num(nan=0.0).round().clamp(float(low), float(high))
    if dtype.itemsize <= 2:
        return whole.to(dtype)
    beyond = whole >= float(high)  # which, as a float, may be one too many
    return torch.where(beyond, high, torch.where(beyond, 0.0, whole).long()).to(dtype)


def rounded_number(value: float, dtype: torch.dtype) -> int:
    """As `rounded_to` an integer dtype, but with all the digits of a Python number."""
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return round(min(max(value, low), high)) if value == value else 0


def as_held(value: float, dtype: torch.dtype) -> float:
    """Infinite if a floating-point dtype overflows, as in the kernels. torch would raise."""
    return value * math.inf if abs(value) > torch.finfo(dtype).max else value


def pieces_of(integers: Tensor) -> Tensor:
    """A view of a tensor of COPIED_DTYPES, with one more dimension for the pieces of its bits."""
    return integers[..., None].view(torch.uint8 if integers.itemsize == 1 else torch.int16)


def indexable(tensor: Tensor) -> Tensor:
    """The same bits. Only some releases and devices can index or choose among unsigned ones."""
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32}.get(tensor.dtype)
    return tensor if signed is None else tensor.view(signed)


def along_channels(values: Sequence[float], like: Tensor, dtype: torch.dtype) -> Tensor:
    """To broadcast over crops. It is made on the device, since a copy from the host would wait."""
    stacked = torch.stack([like.new_full((), each, dtype=dtype) for each in values])
    return stacked.view(-1, *[1] * (like.dim() - 2))


def _empty(
    like: Tensor, shape: Sequence[int], dtype: torch.dtype, *, channels_last: bool
) -> Tensor:
    if not channels_last:
        return like.new_empty(*shape, dtype=dtype)  # a tuple takes longer to parse
    layout = torch.channels_last if len(shape) == 4 else torch.channels_last_3d
    return torch.empty(shape, dtype=dtype, device=like.device, memory_format=layout)


def is_channels_last(tensor: Tensor) -> bool:
    """Also for a slice of such a tensor. Uses strides alone, which vmap allows."""
    return tensor.shape[1] != 1 and tensor.stride(1) == 1 and tensor.stride(-1) > 1


def crops_dtype(feature_map: Tensor, options: Options) -> torch.dtype:
    if options.threshold is not None:
        return torch.bool
    if options.dtype is not None:
        return options.dtype
    dtype = feature_map.dtype
    return dtype if dtype.is_floating_point else torch.float32


def empty_crops(feature_map: Tensor, box_count: int, options: Options) -> Tensor:
    channels, dtype = feature_map.shape[1], crops_dtype(feature_map, options)
    if options.mode == Mode.POSITION_SENSITIVE:
        channels //= math.prod(options.size)
    if options.channels_last or dtype != feature_map.dtype:
        shape = (box_count, channels, *options.size)
        return _empty(feature_map, shape, dtype, channels_last=options.channels_last)
    return feature_map.new_empty(box_count, channels, *options.size)  # the quickest form


def numbers_in_a_winner(feature_map: Tensor, options: Options) -> int:
    """1 for a whole pixel's number, if float32 holds it exactly; else a position on each axis."""
    # Comparing a symbolic size would tie a compiled program to it.
    pixels = math.prod(feature_map.shape[2:])
    numbered = options.has(WHOLE_PIXELS) and type(pixels) is int and pixels <= MAX_MAP_SIDE
    return 1 if numbered else len(options.size)


def empty_winners(feature_map: Tensor, box_count: int, options: Options, numbers: int) -> Tensor:
    """[boxes, channels, numbers, *size], with the channels where the crops have theirs.

    With 0 `numbers` they are not kept for a backward pass. Those are contiguous positions.
    """
    size, dtype = options.size, sum_dtype(feature_map.dtype)
    shape = (box_count, feature_map.shape[1], numbers or len(size), *size)
    if not (numbers and options.channels_last):
        return feature_map.new_empty(shape, dtype=dtype)
    order = 0, *range(2, len(shape)), 1
    return torch.empty_permuted(shape, order, dtype=dtype, device=feature_map.device)


def pass_back_to(maps: Sequence[Tensor], options: Options, winners: int = 0) -> Pass:
    """The backward pass whose gradients are like `maps`."""
    return Pass(
        winners=winners,
        map_shapes=[each.shape for each in maps],
        maps_channels_last=[is_channels_last(each) for each in maps],
        map_dtype=None if options.dtype is None else maps[0].dtype,
    )


def empty_maps(like: Tensor, backward: Pass) -> list[Tensor]:
    dtype = like.dtype if backward.map_dtype is None else backward.map_dtype
    layouts = zip(backward.map_shapes, backward.maps_channels_last, strict=True)
    return [_empty(like, shape, dtype, channels_last=last) for shape, last in layouts]


@contextlib.contextmanager
def zeroed_sums(maps: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Zeros to add into, at least float32, whose sums end up in `maps`."""
    dtype = sum_dtype(maps[0].dtype)
    if dtype == maps[0].dtype:
        yield [each.zero_() for each in maps]
        return
    sums = [torch.zeros_like(each, dtype=dtype) for each in maps]
    yield sums
    for each, total in zip(maps, sums):
        each.copy_(total)
