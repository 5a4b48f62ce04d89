"""Checks a call's tensors, in the same order for every op."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.call import Boxes, Call
from .._core.conventions import MATRIX, Mode
from .._core.errors import check_map_size, wrong, wrong_shape
from .._core.options import MAX_LEVELS, MAX_MAP_SIDE, Options
from . import boxes as box_forms
from . import checks
from .images import Images


def _check_size(name: str, feature_map: Tensor, boxes: Tensor, options: Options) -> None:
    # Most maps are too small to have a long side, which is quicker to see.
    elements = None if is_dynamo_compiling() else feature_map.numel()
    if type(elements) is not int or not 0 < elements <= MAX_MAP_SIDE:
        check_map_size(name, feature_map, boxes.shape[0], options)
    if options.mode == Mode.POSITION_SENSITIVE:
        cells = options.size[0] * options.size[1]
        if feature_map.shape[1] % cells != 0:
            expected = f"a multiple of {cells} channels, the product of output_size"
            raise wrong_shape(name, feature_map, expected)


def checked(name: str, feature_map: Tensor, boxes: Any, options: Options) -> Call:
    """For boxes that hold their images' indices. Names are the public function's, for messages."""
    feature_map = checks.feature_map(name, feature_map, len(options.size))
    found = box_forms.indexed(boxes, options.box_form(), feature_map)
    _check_size(name, feature_map, found.coordinates, options)
    return Call([feature_map], found, options)


def checked_apart(
    name: str, feature_map: Tensor, boxes: Any, options: Options, *, indices: Any, indices_name: str
) -> Call:
    """For a function that takes the images' indices apart from its boxes."""
    feature_map, form = checks.feature_map(name, feature_map, len(options.size)), options.box_form()
    if indices is not None:
        table = box_forms.coordinates("boxes", boxes, form, feature_map)
        found = Boxes(table, box_forms.per_box(indices_name, indices, table.shape[0], feature_map))
    elif box_forms.is_list_of_tables(boxes):
        found = box_forms.by_image(boxes, form, feature_map)
    else:
        raise wrong(indices_name, None, "indices, as boxes is not a list of tables")
    _check_size(name, feature_map, found.coordinates, options)
    return Call([feature_map], found, options)


def checked_levels(features: Any) -> list[Tensor]:
    if not isinstance(features, (list, tuple)):
        raise TypeError(f"features is a {type(features).__name__}, expected a list of tensors")
    if not 1 <= len(features) <= MAX_LEVELS:
        raise ValueError(f"features has {len(features)} maps, expected 1 to {MAX_LEVELS}")
    maps = [checks.feature_map(f"features[{i}]", each, dims=2) for i, each in enumerate(features)]
    first = maps[0]
    for i, each in enumerate(maps):
        if each.shape[0] != first.shape[0] or each.shape[1] != first.shape[1]:
            expected = f"the batch and channels of features[0], {list(first.shape[:2])}"
            raise wrong_shape(f"features[{i}]", each, expected)
        if each.device != first.device:
            raise ValueError(f"features[{i}] is on {each.device}, expected {first.device}")
    # Autocast may leave the levels in different dtypes; as in torchvision, the first one decides.
    mixed = any([each.dtype != first.dtype for each in maps])
    dtype = first.dtype if first.is_floating_point() else torch.float32
    return [each.to(dtype) for each in maps] if mixed else maps


def checked_pyramid(maps: list[Tensor], boxes: Any, levels: Any, options: Options) -> Call:
    table, indices, _ = box_forms.indexed(boxes, options.box_form(), maps[0])
    if levels is not None:
        levels = box_forms.per_box("levels", levels, table.shape[0], maps[0])
    for i, each in enumerate(maps):
        _check_size(f"features[{i}]", each, table, options)
    return Call(maps, Boxes(table, indices, levels), options)


def checked_photos(images: Images, boxes: Any, options: Options) -> Call:
    first, form = images.parts[0], options.box_form()
    is_one_array = form == MATRIX and not isinstance(boxes, (list, tuple))
    if images.is_single or (is_one_array and len(images.parts) == 1 and first.shape[0] == 1):
        table = box_forms.of_the_only_image(boxes, form, first)
        found = Boxes(table, table.new_zeros(table.shape[0]))
    elif form != MATRIX:
        found = box_forms.indexed(boxes, form, first, is_one_of_many=len(images.parts) > 1)
    elif not is_one_array:
        found = box_forms.by_image(boxes, form, first)
    else:
        raise wrong("matrices", "one array", "a list with a [K, 2, 3] for each image")
    for name, each in zip(images.names, images.parts):
        _check_size(name, each, found.coordinates, options)
    return Call(images.parts, found, options)
