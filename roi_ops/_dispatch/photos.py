"""The way of every photo op: its images, its options for those, its boxes, and then the op."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments.call import checked_photos
from .._arguments.images import Images, are_tensors, read_images
from .._arguments.photo_options import PhotoRequest, options_for
from .._core.call import Call
from .._core.conventions import Interpolation
from .footprints import with_footprints
from .pillow_modes import crops_by_mode, has_special_modes
from .routes import routed


def _checked(image: Any, boxes: Any, request: PhotoRequest) -> tuple[Images, Call]:
    is_nearest = request.options.interpolation == Interpolation.NEAREST
    images = read_images(image, dims=len(request.options.size), takes_palettes=is_nearest)
    first = images.parts[0]
    options = options_for(
        request,
        dtype=images.dtype,
        channels=first.shape[1],
        is_image_list=len(images.parts) > 1,
        reversed_images=images.reversed,
    )
    if first.dtype != images.dtype:
        options = options.but(is_finite=True)
    return images, checked_photos(images, boxes, options)


def _checked_and_read(image: Any, boxes: Any, _indices: None, request: PhotoRequest) -> Call:
    images, call = _checked(image, boxes, request)
    return with_footprints(call, images.readers)


def photo_crops(image: Any, boxes: Any, request: PhotoRequest) -> Tensor:
    if is_dynamo_compiling() and not are_tensors(image):  # it cannot trace their memory
        return torch.compiler.disable(photo_crops)(image, boxes, request)
    if has_special_modes(image) and not request.options.copies_pixels():
        images, call = _checked(image, boxes, request)
        return crops_by_mode(image, call, images.readers)
    return routed(_checked_and_read, image, boxes, None, request)
