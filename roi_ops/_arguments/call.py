"""Checks a call's tensors, in the same order for every op."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.call import Boxes, Call
from .._core.conventions import MATRIX, Mode
from .._core.errors import check_map_size, wrong, wrong_shape
from .._core.options import MAX_MAP_SIDE, Options
from . import boxes as box_forms
from . import checks
from .images import Images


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
            check_map_size(name, each, boxes.shape[0], options)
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
        table, images = box_forms.indexed(boxes, form, maps[0], batch_size=maps[0].shape[0])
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


def checked_photos(images: Images, boxes: Any, options: Options) -> Call:
    first, form = images.parts[0], options.box_form()
    if images.is_single:
        table = box_forms.of_one_image(box_forms.argument_name(form), boxes, form, first)
        indices: Tensor | None = table.new_zeros(table.shape[0])
    elif form != MATRIX:
        table, indices = box_forms.indexed(boxes, form, first, batch_size=images.batch_size())
    elif isinstance(boxes, (list, tuple)):
        table, indices = box_forms.by_image(boxes, form, first)
    elif images.batch_size() == 1:
        table, indices = box_forms.by_image([boxes], form, first)
    else:
        raise wrong("matrices", "one array", "a list with a [K, 2, 3] for each image")
    _check_sizes(dict(zip(images.names, images.parts)), table, options)
    return Call(images.parts, Boxes(table, indices), options)
