"""The way of a paste: its checks, and who writes it.

If nothing watches, the kernels write straight into the user's image or its copy. For autograd and
compilers there is an op. torch.func follows the form in torch ops.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import checks, pastes
from .._arguments.call import checked_photos
from .._arguments.images import Images, are_tensors, entries_of
from .._core.call import Boxes, Call
from .._core.options import Options
from .._core.watchers import is_making_a_program, is_plain, is_transforming
from .paste_ops import paste_op, write_into
from .paste_tiles import Paste, paste_in_tiles


def _checked(images: Images, crops: Any, boxes: Any, alpha: Any, options: Options) -> Paste:
    found = checked_photos(images, boxes, options).boxes
    if found.coordinates.requires_grad:
        found = Boxes(found.coordinates.detach(), found.indices)
    if len(images.parts) > 1:
        options = options.but(is_image_list=True)
    crops = pastes.checked_crops(crops, images.parts[0], found.coordinates.shape[0], options)
    return Paste(
        crops, None if alpha is None else pastes.checked_alpha(alpha, crops), found, options
    )


def _by_the_op(image: Any, before: Sequence[Tensor], given: Paste, *, inplace: bool) -> Any:
    entries, sources = entries_of(image), given.sources()
    if inplace:  # the backward pass may read what this overwrites
        sources = [pastes.apart_from(entries, each) for each in sources]
        # A recorded program may later be given an alpha that needs a gradient.
        if any([each.requires_grad or not is_plain([each]) for each in sources[1:]]):
            before = [each.clone() for each in before]
    results = paste_op(Call([*before, *sources], given.boxes, given.options))
    results = [after[(0,) * (after.ndim - each.ndim)] for each, after in zip(entries, results)]
    if not inplace:
        return pastes.of_the_same_kind(image, results)
    for each, after in zip(entries, results):
        each.copy_(after)
    return image


def paste(image: Any, crops: Any, boxes: Any, *, alpha: Any, inplace: Any, options: Options) -> Any:
    if is_dynamo_compiling() and not (are_tensors(image) and are_tensors(crops)):
        return torch.compiler.disable(paste)(
            image, crops, boxes, alpha=alpha, inplace=inplace, options=options
        )
    dims, inplace = len(options.size), checks.flag("inplace", inplace)
    images = pastes.described(image, dims)
    given = _checked(images, crops, boxes, alpha, options)
    entries = entries_of(image)
    if not (images.dtype.is_floating_point and any([isinstance(e, Tensor) for e in entries])):
        given = given.with_each_source(lambda each: each.detach())
    tensors = [*images.parts, *given.sources()]
    is_unwatched = is_plain([*tensors, *given.boxes])
    is_recorded = torch.is_grad_enabled() and any([each.requires_grad for each in tensors])

    if inplace and is_unwatched:
        pastes.check_writable(image, images)
    if (is_recorded or not is_unwatched) and are_tensors(image) and not is_transforming():
        return _by_the_op(image, images.parts, given, inplace=inplace)
    if not is_unwatched and is_making_a_program():
        raise NotImplementedError(
            f"roi_ops: a trace or an export cannot follow {options.name} into a numpy array, or "
            "under torch.func; pass tensors, and call it outside the transform"
        )
    if inplace:
        given = given.with_each_source(lambda each: pastes.apart_from(entries, each))
    else:
        image = pastes.copy_of(image, batched_like=() if is_unwatched else given.sources())
        images = pastes.described(image, dims)
    canvases = pastes.canvases_of(image, images, dims)
    if is_unwatched and not is_recorded and are_tensors(canvases):
        write_into(canvases, given)
    else:
        paste_in_tiles(canvases, given)
    return image
