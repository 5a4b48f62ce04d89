"""The way of every public function: its options, its checks in order, then the op."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.conventions import TRAITS, Mode
from .._core.options import MAX_MAP_SIDE, Boxes, Options
from .._core.tensors import KERNEL_DTYPES
from .._dispatch import ops
from . import boxes as box_forms
from . import checks
from .dtypes import crops_as

_IMMUTABLE = frozenset((int, float, bool, str))


def remembered(build: Callable[..., Options]) -> Callable[..., Options]:
    """A model passes the same few options at every step, so plain ones are checked once."""
    cached = functools.lru_cache(typed=True)(build)

    def options(*arguments: Any) -> Options:
        if is_dynamo_compiling() or not _IMMUTABLE.issuperset(map(type, arguments)):
            return build(*arguments)
        return cached(*arguments)

    return options


def planar_options(
    name: str,
    convention: int,
    output_size: Any,
    spatial_scale: Any,
    sampling_ratio: Any = 0,
    **rest: Any,
) -> Options:
    """For the 2-D ops that take no scale per axis."""
    size = checks.size("output_size", output_size, 2)
    scales = [checks.scale("spatial_scale", spatial_scale)] * 2
    return Options(
        convention, size, scales, checks.sampling_ratio(sampling_ratio), name=name, **rest
    )


def checked_maps(named: dict[str, Tensor], dims: int) -> list[Tensor]:
    for name, each in named.items():
        checks.feature_map(name, each, dims)
    maps = [*named.values()]
    if len(maps) == 1:
        return maps
    first_name, first = list(named)[0], maps[0]  # noqa: RUF015 (next does not compile)
    for name, each in named.items():
        if each.shape[0] != first.shape[0] or each.shape[1] != first.shape[1]:
            expected = f"the batch and channels of {first_name}, {list(first.shape[:2])}"
            raise checks.wrong_shape(name, each, expected)
        if each.device != first.device:
            raise ValueError(f"{name} is on {each.device}, expected {first.device}")
    # Autocast may leave the levels in different dtypes; as in torchvision, the first one decides.
    mixed = any([each.dtype != first.dtype for each in maps])
    dtype = first.dtype if first.is_floating_point() else torch.float32
    return [each.to(dtype) for each in maps] if mixed else maps


def checked(
    named_maps: dict[str, Tensor],
    boxes: Any,
    options: Options,
    indices: tuple[str, Any] | None = None,
    levels: Any = None,
) -> tuple[Sequence[Tensor], Boxes, Options]:
    """An op's arguments. `indices` are those that come apart from the boxes, with their name."""
    maps, form = checked_maps(named_maps, len(options.size)), TRAITS[options.convention][0]
    if indices is None:
        table, images = box_forms.indexed(boxes, form, maps[0])
    elif indices[1] is not None:
        table = box_forms.coordinates("boxes", boxes, form, maps[0])
        images = box_forms.per_box(*indices, table.shape[0], maps[0])
    elif box_forms.is_list_of_tables(boxes):
        table, images = box_forms.by_image(boxes, form, maps[0])
    else:
        raise checks.wrong(indices[0], None, "indices, as boxes is not a list of tables")
    if levels is not None:
        levels = box_forms.per_box("levels", levels, table.shape[0], maps[0])
    for name, each in named_maps.items():
        if is_dynamo_compiling() or type(n := each.numel()) is not int or not 0 < n <= MAX_MAP_SIDE:
            checks.map_size(name, each, table.shape[0])
        if options.mode == Mode.POSITION_SENSITIVE:
            cells = options.size[0] * options.size[1]
            if each.shape[1] % cells != 0:
                expected = f"a multiple of {cells} channels, the product of output_size"
                raise checks.wrong_shape(name, each, expected)
    return maps, Boxes(table, images, levels), options


def crops_of(*arguments: Any, dtype: torch.dtype | None = None) -> Tensor:
    """Takes the arguments of `checked`."""
    return crops_from(*checked(*arguments), dtype)


def crops_from(
    maps: Sequence[Tensor], boxes: Boxes, options: Options, dtype: torch.dtype | None = None
) -> Tensor:
    if dtype is None and maps[0].dtype in KERNEL_DTYPES:
        return ops.forward(maps, boxes, options)[0]
    return crops_as(torch.float32 if dtype is None else dtype, maps, boxes, options)


def map_gradient(
    grads: Tensor, like: Tensor, boxes: Boxes, options: Options, winners: Sequence[Tensor] = ()
) -> Tensor:
    """The backward pass by itself, for other packages' autograd Functions. `like` is as the map."""
    checks.feature_map("grads", grads, len(options.size))
    checks.same_count("grads", grads.shape[0], boxes.coordinates.shape[0])
    if grads.shape[1] != like.shape[1]:
        raise checks.wrong_shape("grads", grads, f"the map's {like.shape[1]} channels")
    # Not `with_map_layouts`: torch 2.4 compiles no strides in a backward.
    options = options.but(map_shapes=list(like.shape), maps_channels_last=[0])
    return ops.spread([grads.to(like.dtype), *winners], boxes, options)[0]
