"""The way of every photo op: its boxes, then one fused call if that suits, or else its steps."""

from typing import Any

import torch
from torch import Tensor

from .._backends.choice import backend_for
from .._backends.native.passes import CpuBackend
from .._core.call import Boxes, Call
from .._core.errors import check_map_size
from .._core.options import Options
from .._core.tensors import empty_crops
from .._dispatch.eager import in_profile, is_plain
from . import boxes as box_forms
from . import checks
from .call import checked, crops_of
from .finish import Finish
from .images import Images
from .photo_steps import Steps

_MOST_FUSED_CHANNELS = 4
_NORMALISED_DTYPES = torch.float32, torch.float16, torch.bfloat16


def _checked_boxes(name: str, images: Images, boxes: Any, options: Options) -> Boxes:
    first = images.parts[0]
    if not images.is_single:
        return checked({name: first}, boxes, options).boxes
    checks.feature_map(name, first, len(options.size))
    form = options.box_form()
    table = box_forms.coordinates(box_forms.argument_name(form), boxes, form, first)
    check_map_size(name, first, table.shape[0])
    return Boxes(table, torch.zeros_like(table[:, 0]))


def _may_be_fused(images: Images, boxes: Boxes, options: Options, finish: Finish) -> bool:
    """Fixed point keeps a quarter of a level, which is enough for bytes and for a model's input."""
    first = images.parts[0]
    if first.dtype != torch.uint8 or not is_plain((*images.parts, *boxes)) or not first.is_cpu:
        return False
    if finish.dtype not in (_NORMALISED_DTYPES if finish.normalises else (torch.uint8,)):
        return False
    fill_is_bytes = all(0 <= each <= 255 and each % 1 == 0 for each in finish.fill)
    return fill_is_bytes and len(options.size) == 2 and 0 < first.shape[1] <= _MOST_FUSED_CHANNELS


def _fused(
    images: Images, boxes: Boxes, options: Options, finish: Finish, clip: bool
) -> Tensor | None:
    """None if the back end has no such call, or some image or box does not suit it."""
    backend = backend_for(images.parts[0])
    if not isinstance(backend, CpuBackend):
        return None
    call = Call(images.parts, boxes, options.but(dtype=finish.dtype))
    crops = empty_crops(images.parts[0], boxes.coordinates.shape[0], call.options)
    suited = backend.crop_photos(
        call,
        crops,
        are_reversed=images.are_reversed,
        clip=clip,
        fill=[int(each) for each in finish.fill],
        factors=finish.factors,
        offsets=finish.offsets,
    )
    return crops if suited else None


def photo_crops(
    images: Images, boxes: Any, options: Options, finish: Finish, *, clip: bool = False
) -> Tensor:
    table = _checked_boxes("image" if len(options.size) == 2 else "volume", images, boxes, options)
    if _may_be_fused(images, table, options, finish):
        with in_profile(options.name):
            crops = _fused(images, table, options, finish, clip)
        if crops is not None:
            return crops
    if len(images.parts) == 1 and not (clip or images.are_reversed[0] or finish.changes_values()):
        image = images.parts[0]
        dtype = None if finish.dtype == image.dtype and image.is_floating_point() else finish.dtype
        return crops_of(Call([image], table, options), dtype)
    counts = None
    if len(images.parts) > 1 and box_forms.is_list_of_tables(boxes):
        counts = [box_forms.as_tensor("boxes", each).shape[0] for each in boxes] or [0]
    return Steps(images, options, finish, clip=clip).crops(table, counts)
