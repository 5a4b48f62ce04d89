"""Brings a photo op's image, in whatever form it comes, into tensors that share its memory.

Where none can, a single zero stands in for the pixels, and a Reader copies those that are needed.
"""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np
import torch
from torch import Tensor

from .._core.errors import wrong, wrong_shape
from .._core.watchers import floats_for_onnx, is_exporting
from . import checks

if TYPE_CHECKING:
    AnyImage = Any  # Pillow is no dependency, so its class cannot be named
else:  # as for PixelBoxes
    AnyImage = Union[Tensor, list[Tensor]]  # noqa: UP007

_SIDES = {2: "H, W", 3: "D, H, W"}
_CHANNELS_SECOND = {2: (0, 3, 1, 2), 3: (0, 4, 1, 2, 3)}
_MOST_CHANNELS, _LEAST_SIDE = 4, 16  # of what is surely a picture
_LEAST_SIDE_OF_A_STACK = 32

Array = np.ndarray[Any, Any]
Window = tuple[slice, ...]  # along each side
Reader = Callable[[Window], Array]  # it gives [1, C, *sides], with no gaps in memory


class _Image(NamedTuple):
    pixels: Tensor  # [N, C, *sides]
    dtype: torch.dtype  # as it was given; an export to ONNX converts bytes
    is_single: bool
    is_reversed: bool = False  # the user's first channel is its last: torch has no negative strides
    readers: Sequence[Reader] = ()  # for each of the N, if `pixels` is a stand-in


class Images(NamedTuple):
    """A batch in one part, or in a part for each image."""

    parts: list[Tensor]  # each [N, C, *sides]
    names: list[str]  # of the parts, for messages
    dtype: torch.dtype
    is_single: bool  # so its boxes have no index
    reversed: tuple[int, ...]  # the numbers of such parts
    readers: dict[int, Reader]  # by the image's number in the batch


def sharing_memory(array: Array) -> Tensor:
    if not array.flags.writeable:  # torch would warn of that, though we never write to it
        interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=array))
    return torch.from_numpy(array)


def _in_the_other_layout(name: str, shape: Sequence[int], cure: str, other_kind: str) -> ValueError:
    return ValueError(
        f"{name} has shape {list(shape)}, but {cure}. If the data really has that shape, pass it "
        f"as {other_kind}"
    )


def _looks_like_a_picture(channels: int, height: int, width: int) -> bool:
    """A test of a dynamic size makes torch.compile guard on it, but would restrict an export."""
    if is_exporting() and torch.SymInt in map(type, (channels, height, width)):
        return False
    return 1 <= channels <= _MOST_CHANNELS and height >= _LEAST_SIDE and width >= _LEAST_SIDE


def _looks_like_a_stack(count: int, height: int, width: int) -> bool:
    """Of masks or bands, which as [H, W, C] would be a thin strip with very many channels."""
    return width >= _LEAST_SIDE_OF_A_STACK and 4 * count < min(height, width)


def _from_tensor(name: str, tensor: Tensor, dims: int) -> _Image:
    shape, sides = tensor.shape, _SIDES[dims]
    if not dims <= len(shape) <= dims + 2:
        raise wrong_shape(name, tensor, f"[N, C, {sides}], [C, {sides}] or [{sides}]")
    if dims == 2 and len(shape) > 2 and _looks_like_a_picture(shape[-1], shape[-3], shape[-2]):
        order = "2, 0, 1" if len(shape) == 3 else "0, 3, 1, 2"
        cure = f"a tensor has its channels first; call .permute({order})"
        raise _in_the_other_layout(name, shape, cure, "a numpy array, with its channels last")
    pixels = view_of(floats_for_onnx(tensor), dims)
    return _Image(pixels, tensor.dtype, is_single=len(shape) < dims + 2)


def _check_layout(name: str, array: Array, dims: int) -> None:
    shape, sides = array.shape, _SIDES[dims]
    if not dims <= array.ndim <= dims + 2:
        expected = f"[{sides}], [{sides}, C] or [N, {sides}, C]"
        raise ValueError(f"{name} has shape {list(shape)}, expected {expected}")
    if dims == 2:
        has_channels_first = array.ndim > 2 and (
            _looks_like_a_picture(*shape[-3:]) or _looks_like_a_stack(*shape[-3:])
        )
    else:
        has_channels_first = (
            array.ndim > 3 and shape[-4] <= _MOST_CHANNELS and shape[-1] >= _LEAST_SIDE
        )
    if has_channels_first:
        first = array.ndim - dims - 1
        order = *range(first), *range(first + 1, array.ndim), first
        cure = f"a numpy array has its channels last; call .transpose{order}"
        raise _in_the_other_layout(name, shape, cure, "a tensor, with its channels first")


def as_batch(array: Array, dims: int) -> Array:
    """A view, [N, C, *sides]."""
    if array.ndim == dims:
        return array[None, None]
    return (array[None] if array.ndim == dims + 1 else array).transpose(_CHANNELS_SECOND[dims])


def torch_can_view(array: Array) -> bool:
    """numpy's flags pass over the stride of a side of 1, which torch does not."""
    size = array.itemsize or 1
    has_plain_strides = all([each >= 0 and each % size == 0 for each in array.strides])
    return has_plain_strides and array.dtype.isnative and array.flags.aligned


def native_copy(array: Array) -> Array:
    return array.astype(array.dtype.newbyteorder("="), order="K")


def _with_rising_channels(batch: Array) -> Array:
    return batch[:, ::-1] if batch.strides[1] < 0 else batch


def is_viewed(image: Any, dims: int) -> bool:
    """Whether `view_of` serves this tensor or array."""
    if isinstance(image, Tensor):
        return image.ndim <= dims + 2
    return torch_can_view(_with_rising_channels(as_batch(image, dims)))


def view_of(image: Any, dims: int) -> Tensor:
    """[N, C, *sides]"""
    if isinstance(image, np.ndarray):
        return sharing_memory(_with_rising_channels(as_batch(image, dims)))
    missing = dims + 2 - image.ndim
    return image[(None,) * missing] if missing else image


def _stand_in(dtype: Any, shape: Sequence[int]) -> Tensor:
    return torch.from_numpy(np.zeros((), dtype.newbyteorder("="))).expand(shape)


def _read_array(image: Array, window: Window) -> Array:
    part = image[(None, ..., *window)]
    if part.shape[1] > _MOST_CHANNELS:
        return native_copy(part)
    copy = np.empty_like(part, part.dtype.newbyteorder("="))
    for channel in range(part.shape[1]):  # numpy is slow to copy a few numbers at a time
        copy[:, channel] = part[:, channel]
    return copy


def from_numpy(name: str, array: Array, dims: int) -> _Image:
    batch, is_single = as_batch(array, dims), array.ndim < dims + 2
    try:
        if torch_can_view(rising := _with_rising_channels(batch)):
            pixels = sharing_memory(rising)
            return _Image(pixels, pixels.dtype, is_single, is_reversed=rising is not batch)
        pixels = _stand_in(array.dtype, batch.shape)
    except TypeError as error:
        raise ValueError(f"{name} has dtype {array.dtype}, expected integers or floats") from error
    readers = [functools.partial(_read_array, each) for each in batch]
    return _Image(pixels, pixels.dtype, is_single, readers=readers)


def _read_picture(picture: Any, window: Window) -> Array:
    rows, columns = window
    box = columns.start, rows.start, columns.stop, rows.stop
    array = np.asarray(picture if box == (0, 0, *picture.size) else picture.crop(box))
    return as_batch(array if array.dtype.isnative else native_copy(array), dims=2)


def _from_pillow(name: str, picture: Any, takes_palettes: bool) -> _Image:
    if picture.mode in ("P", "PA") and not takes_palettes:
        mode = "RGBA" if picture.mode == "PA" or "transparency" in picture.info else "RGB"
        raise ValueError(
            f"{name} has mode {picture.mode}, whose numbers are places in a palette. For labels, "
            f'pass interpolation="nearest". For a picture, call .convert("{mode}") first'
        )
    read = functools.partial(_read_picture, picture)
    sample = read((slice(0, 1), slice(0, 1)))  # which also makes Pillow decode a file
    pixels = _stand_in(sample.dtype, (*sample.shape[:2], picture.height, picture.width))
    return _Image(pixels, pixels.dtype, is_single=True, readers=[read])


def _read(name: str, given: Any, dims: int, takes_palettes: bool) -> _Image:
    if isinstance(given, Tensor):
        image = _from_tensor(name, checks.tensor(name, given), dims)
    elif isinstance(given, np.ndarray):
        _check_layout(name, given, dims)
        image = from_numpy(name, given, dims)
    elif dims == 2 and hasattr(given, "mode") and hasattr(given, "getbands"):
        image = _from_pillow(name, given, takes_palettes)
    else:
        expected = (
            "a tensor, a numpy array or a PIL image" if dims == 2 else "a tensor or a numpy array"
        )
        raise TypeError(f"{name} is a {type(given).__name__}, expected {expected}")
    checks.feature_map(name, image.pixels, dims)
    return image


def _kind_of(image: _Image) -> tuple[int, torch.dtype, torch.device]:
    return image.pixels.shape[1], image.dtype, image.pixels.device


def entries_of(image: Any) -> list[Any]:
    return list(image) if isinstance(image, (list, tuple)) else [image]


def are_tensors(image: Any) -> bool:
    return all([isinstance(each, Tensor) for each in entries_of(image)])


def read_images(given: Any, *, dims: int, takes_palettes: bool = False) -> Images:
    name = "image" if dims == 2 else "volume"
    if not isinstance(given, (list, tuple)):
        pixels, dtype, is_single, is_reversed, readers = _read(name, given, dims, takes_palettes)
        reversed_parts = (0,) if is_reversed else ()
        return Images([pixels], [name], dtype, is_single, reversed_parts, dict(enumerate(readers)))
    if not given:
        raise wrong(name, "an empty list", f"at least one {name}")
    names = [f"{name}[{number}]" for number in range(len(given))]
    images = [_read(own, each, dims, takes_palettes) for own, each in zip(names, given)]
    first_kind = _kind_of(images[0])
    for own, each, image in zip(names, given, images):
        if not image.is_single:
            raise wrong_shape(own, each, f"a single {name}")
        if _kind_of(image) != first_kind:
            expected = f"the channels, dtype and device of {names[0]}, {first_kind}"
            raise ValueError(f"{own} has {_kind_of(image)}, expected {expected}")
    return Images(
        [each.pixels for each in images],
        names,
        images[0].dtype,
        is_single=False,
        reversed=tuple([number for number, each in enumerate(images) if each.is_reversed]),
        readers={number: each.readers[0] for number, each in enumerate(images) if each.readers},
    )
