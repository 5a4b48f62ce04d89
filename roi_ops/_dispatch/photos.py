"""The way of every photo op: its images, its plan for those, its boxes, and then the op."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments.call import checked_photos
from .._arguments.images import Images, are_tensors, as_batch, read_images, torch_can_view
from .._arguments.photo_options import PhotoRequest, options_for
from .._core.call import Boxes, Call
from .._core.conventions import Interpolation
from .._core.options import Options
from .._core.tensors import empty_crops
from .._core.watchers import is_plain, is_profiling
from .dtypes import forward_into
from .ops import crops_of
from .pillow_modes import blend_by_mode

Array = np.ndarray[Any, Any]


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


@functools.lru_cache(maxsize=256)
def _checked_once(
    request: PhotoRequest, image_shape: tuple[int, ...], dtype: Any, boxes_shape: tuple[int, ...]
) -> tuple[Array, Tensor | None, Options]:
    """The checks of one array depend on no pixel or coordinate, so zeros can stand for those."""
    image = np.broadcast_to(np.zeros((), dtype), image_shape)
    _, call = _checked(image, np.zeros(boxes_shape), request)
    return call.boxes.coordinates.numpy(), call.boxes.indices, call.options


def _converted(boxes: Array, like: Array) -> Array:
    with np.errstate(over="ignore"):  # such a box is infinite, as it is from a tensor
        return boxes.astype(like.dtype, order="C").reshape(like.shape)


def _crops_of_arrays(image: Array, boxes: Array, request: PhotoRequest) -> Tensor | None:
    """As flat as eager.py, for what a DataLoader's worker has: one image and a few boxes."""
    dims = len(request.options.size)
    is_ready = dims <= image.ndim <= dims + 1 and image.flags.writeable and torch_can_view(image)
    are_few_numbers = boxes.dtype.kind in "fiu" and boxes.size <= 1024
    if not (is_ready and are_few_numbers and is_plain(())) or is_profiling():
        return None
    like, indices, options = _checked_once(request, image.shape, image.dtype, boxes.shape)
    pixels = torch.from_numpy(as_batch(image, dims))
    coordinates = torch.from_numpy(_converted(boxes, like))
    crops = empty_crops(pixels, len(like), options)
    forward_into(crops, Call([pixels], Boxes(coordinates, indices), options))
    return crops


def photo_crops(image: Any, boxes: Any, request: PhotoRequest) -> Tensor:
    if is_dynamo_compiling() and not are_tensors(image):  # it cannot trace their memory
        return torch.compiler.disable(photo_crops)(image, boxes, request)
    if type(image) is np.ndarray and type(boxes) is np.ndarray:
        crops = _crops_of_arrays(image, boxes, request)
        if crops is not None:
            return crops
    images, call = _checked(image, boxes, request)
    crops = crops_of(call)
    if images.special_modes and not call.options.copies_pixels():
        blend_by_mode(crops, call, images.special_modes)
    return crops
