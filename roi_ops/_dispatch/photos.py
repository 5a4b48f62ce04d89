"""The way of every photo op: its images, its plan for those, its boxes, and then the op."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments.call import checked_photos
from .._arguments.images import are_tensors, read_images
from .._arguments.photo_options import PhotoRequest, options_for
from .._core.conventions import Interpolation
from .ops import crops_of
from .transparency import weigh_by_alpha


def photo_crops(image: Any, boxes: Any, request: PhotoRequest) -> Tensor:
    if is_dynamo_compiling() and not are_tensors(image):  # it cannot trace their memory
        return torch.compiler.disable(photo_crops)(image, boxes, request)
    is_nearest = request.options.interpolation == Interpolation.NEAREST
    images = read_images(image, dims=len(request.options.size), takes_palettes=is_nearest)
    first = images.parts[0]
    options = options_for(
        request,
        dtype=first.dtype,
        channels=first.shape[1],
        is_image_list=len(images.parts) > 1,
        reversed_images=images.reversed,
    )
    call = checked_photos(images, boxes, options)
    crops = crops_of(call)
    if images.with_alpha and not is_nearest:
        weigh_by_alpha(crops, call, images.with_alpha)
    return crops
