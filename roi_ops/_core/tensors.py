"""The shapes, dtypes and layouts of results, for real and for fake tensors alike."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .conventions import WHOLE_PIXELS, Mode
from .options import MAX_MAP_SIDE, Options, sum_dtype

_FLOATS = torch.float32, torch.float16, torch.bfloat16, torch.float64
# The back ends read and write these in place.
KERNEL_DTYPES = *_FLOATS, torch.uint8, torch.bool, torch.int16, torch.uint16
# These they can only copy, in pieces of a dtype above.
COPIED_DTYPES = torch.int8, torch.int32, torch.int64


def rounded_to(values: Tensor, dtype: torch.dtype) -> Tensor:
    """To an integer dtype as the kernels do it: ties to even, saturating, and 0 for NaN."""
    if dtype.is_floating_point or values.dtype in (dtype, torch.bool):
        return values.to(dtype)
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    if not values.is_floating_point():
        return values.long().clamp(low, high).to(dtype)
    whole = torch.where(values == values, values, 0.0).round().clamp(float(low), float(high))
    if dtype.itemsize <= 2:
        return whole.to(dtype)
    beyond = whole >= float(high)  # which, as a float, may be one too many
    return torch.where(beyond, 0.0, whole).to(dtype).masked_fill(beyond, high)


def pieces_of(integers: Tensor) -> Sequence[Tensor]:
    """Views that hold the bits of a tensor of COPIED_DTYPES."""
    return (
        integers[..., None].view(torch.uint8 if integers.itemsize == 1 else torch.int16).unbind(-1)
    )


def _empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype, channels_last: bool) -> Tensor:
    if not channels_last:
        return like.new_empty(shape, dtype=dtype)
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
    channels = feature_map.shape[1]
    if options.mode == Mode.POSITION_SENSITIVE:
        channels //= math.prod(options.size)
    usual = options.threshold is None and options.dtype is None and not options.channels_last
    if usual and feature_map.is_floating_point():
        return feature_map.new_empty(box_count, channels, *options.size)  # the quickest form
    shape = (box_count, channels, *options.size)
    return _empty(feature_map, shape, crops_dtype(feature_map, options), options.channels_last)


def numbers_in_a_winner(feature_map: Tensor, options: Options) -> int:
    """1 for a whole pixel's number, if float32 holds it exactly; else a position on each axis."""
    # Comparing a symbolic size would tie a compiled program to it.
    pixels = math.prod(feature_map.shape[2:])
    numbered = options.has(WHOLE_PIXELS) and type(pixels) is int and pixels <= MAX_MAP_SIDE
    return 1 if numbered else len(options.size)


def empty_winners(feature_map: Tensor, box_count: int, options: Options) -> Tensor:
    """[boxes, channels, numbers, *size]. Kept ones have their channels where the crops do."""
    size, dtype = options.size, sum_dtype(feature_map.dtype)
    shape = (box_count, feature_map.shape[1], options.winners or len(size), *size)
    if not (options.winners and options.channels_last):
        return feature_map.new_empty(shape, dtype=dtype)
    order = 0, *range(2, len(shape)), 1
    return torch.empty_permuted(shape, order, dtype=dtype, device=feature_map.device)


def with_map_layouts(maps: Sequence[Tensor], options: Options) -> Options:
    """Options from which `empty_maps` makes tensors like `maps`."""
    return options._replace(
        map_shapes=[length for each in maps for length in each.shape],
        maps_channels_last=[1 if is_channels_last(each) else 0 for each in maps],
        map_dtype=None if options.dtype is None else maps[0].dtype,
    )


def map_shapes(options: Options) -> list[Sequence[int]]:
    rank, shapes = len(options.size) + 2, options.map_shapes
    return [shapes[first : first + rank] for first in range(0, len(shapes), rank)]


def empty_maps(like: Tensor, options: Options) -> list[Tensor]:
    layouts = zip(map_shapes(options), options.maps_channels_last, strict=True)
    dtype = like.dtype if options.map_dtype is None else options.map_dtype
    return [_empty(like, shape, dtype, bool(layout)) for shape, layout in layouts]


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
