"""The way of every public function: its options, its checks in order, then the op."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.call import Boxes, Call, Pass
from .._core.conventions import Mode
from .._core.errors import check_count, check_map_size, wrong, wrong_shape
from .._core.options import MAX_MAP_SIDE, Options
from .._core.tensors import KERNEL_DTYPES
from .._dispatch import ops
from . import boxes as box_forms
from . import checks
from .dtypes import crops_as

_IMMUTABLE = frozenset((int, float, bool, str))


def remembered(build: Callable[..., Options]) -> Callable[..., Options]:
    """A model passes the same few options at every step, so plain ones are checked once."""
    cached = functools.lru_cache(typed=True)(build)

    def options(*arguments: Any, **named: Any) -> Options:
        given = (*arguments, *named.values()) if named else arguments
        if is_dynamo_compiling() or not _IMMUTABLE.issuperset(map(type, given)):
            return build(*arguments, **named)
        return cached(*arguments, **named)

    return options


def planar_options(
    name: str,
    convention: int,
    output_size: Any,
    spatial_scale: Any,
    sampling_ratio: Any = 0,
    *,
    mode: int = Mode.SUM,
    box_grad: Any = False,
    channels_last: Any = False,
) -> Options:
    """For the 2-D ops that take no scale per axis."""
    return Options(
        name=name,
        convention=convention,
        size=checks.size("output_size", output_size, dims=2),
        scales=[checks.scale("spatial_scale", spatial_scale)] * 2,
        sampling_ratio=checks.sampling_ratio(sampling_ratio),
        mode=mode,
        box_grad=checks.flag("box_grad", box_grad),
        channels_last=checks.flag("channels_last", channels_last),
    )


def checked_maps(named: dict[str, Tensor], dims: int) -> list[Tensor]:
    maps = []
    for name, each in named.items():
        maps.append(checks.feature_map(name, each, dims))
    if len(maps) == 1:
        return maps
    first_name, first = list(named)[0], maps[0]  # noqa: RUF015 (next does not compile)
    for name, each in named.items():
        if each.shape[0] != first.shape[0] or each.shape[1] != first.shape[1]:
            expected = f"the batch and channels of {first_name}, {list(first.shape[:2])}"
            raise wrong_shape(name, each, expected)
        if each.device != first.device:
            raise ValueError(f"{name} is on {each.device}, expected {first.device}")
    # Autocast may leave the levels in different dtypes; as in torchvision, the first one decides.
    mixed = any([each.dtype != first.dtype for each in maps])
    dtype = first.dtype if first.is_floating_point() else torch.float32
    return [each.to(dtype) for each in maps] if mixed else maps


def _check_sizes(named_maps: dict[str, Tensor], boxes: Tensor, options: Options) -> None:
    for name, each in named_maps.items():
        # Most maps are too small to have a long side, which is quicker to see.
        elements = None if is_dynamo_compiling() else each.numel()
        if type(elements) is not int or not 0 < elements <= MAX_MAP_SIDE:
            check_map_size(name, each, boxes.shape[0])
        if options.mode == Mode.POSITION_SENSITIVE:
            cells = options.size[0] * options.size[1]
            if each.shape[1] % cells != 0:
                expected = f"a multiple of {cells} channels, the product of output_size"
                raise wrong_shape(name, each, expected)


def checked(
    named_maps: dict[str, Tensor],
    boxes: Any,
    options: Options,
    *,
    indices: Any = None,
    indices_name: str | None = None,
    levels: Any = None,
) -> Call:
    """Names are those of the public function's arguments, for messages.

    A function that takes the images' indices apart from its boxes gives `indices_name`.
    """
    maps, form = checked_maps(named_maps, len(options.size)), options.box_form()
    if indices_name is None:
        table, images = box_forms.indexed(boxes, form, maps[0])
    elif indices is not None:
        table = box_forms.coordinates("boxes", boxes, form, maps[0])
        images = box_forms.per_box(indices_name, indices, table.shape[0], maps[0])
    elif box_forms.is_list_of_tables(boxes):
        table, images = box_forms.by_image(boxes, form, maps[0])
    else:
        raise wrong(indices_name, None, "indices, as boxes is not a list of tables")
    if levels is not None:
        levels = box_forms.per_box("levels", levels, table.shape[0], maps[0])
    _check_sizes(named_maps, table, options)
    return Call(maps, Boxes(table, images, levels), options)


def crops_of(call: Call, dtype: torch.dtype | None = None) -> Tensor:
    if dtype is None and call.operands[0].dtype in KERNEL_DTYPES:
        return ops.forward(call)[0]
    return crops_as(torch.float32 if dtype is None else dtype, call)


def map_gradient(forward: Call, grads: Tensor, winners: Tensor | None = None) -> Tensor:
    """The backward pass by itself, for other packages' autograd Functions.

    Of the map in `forward`, it reads only the shape and the dtype.
    """
    (like,), boxes, options = forward.operands, forward.boxes, forward.options
    grads = checks.feature_map("grads", grads, len(options.size))
    check_count("grads", grads.shape[0], boxes.coordinates.shape[0])
    if grads.shape[1] != like.shape[1]:
        raise wrong_shape("grads", grads, f"the map's {like.shape[1]} channels")
    operands = [grads.to(like.dtype)] if winners is None else [grads.to(like.dtype), winners]
    # Not `pass_back_to`: torch 2.4 compiles no strides in a backward.
    backward = Pass(
        winners=0 if winners is None else winners.shape[2],
        map_shapes=[like.shape],
        maps_channels_last=[False],
    )
    return ops.spread(Call(operands, boxes, options, backward))[0]
