"""Brings a photo op's image, in whatever form it comes, into tensors that share its memory."""

from collections.abc import Sequence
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
_SPECIAL_MODES = "RGBA", "LA", "LAB"  # of Pillow; see pillow_modes.py


class _Image(NamedTuple):
    pixels: Tensor  # [N, C, *sides]
    dtype: torch.dtype  # as it was given; an export to ONNX converts bytes
    is_single: bool
    is_reversed: bool = False  # the user's first channel is its last: torch has no negative strides
    special_mode: str | None = None


class Images(NamedTuple):
    """A batch in one part, or in a part for each image."""

    parts: list[Tensor]  # each [N, C, *sides]
    names: list[str]  # of the parts, for messages
    dtype: torch.dtype
    is_single: bool  # so its boxes have no index
    reversed: tuple[int, ...]  # the numbers of such parts
    special_modes: tuple[tuple[int, str], ...]  # with the numbers of their parts


def _as_writable(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """The same memory. torch would warn of a read-only array, though we never write to it."""
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=array))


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
    missing = dims + 2 - len(shape)
    pixels = floats_for_onnx(tensor)
    return _Image(
        pixels[(None,) * missing] if missing else pixels, tensor.dtype, is_single=missing > 0
    )


def _check_layout(name: str, array: np.ndarray[Any, Any], dims: int) -> None:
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


def as_batch(array: np.ndarray[Any, Any], dims: int) -> np.ndarray[Any, Any]:
    """A view, [N, C, *sides]."""
    if array.ndim == dims:
        return array[None, None]
    return (array[None] if array.ndim == dims + 1 else array).transpose(_CHANNELS_SECOND[dims])


def torch_can_view(array: np.ndarray[Any, Any]) -> bool:
    """numpy's flags pass over the stride of a side of 1, which torch does not."""
    size = array.itemsize or 1
    has_plain_strides = all([each >= 0 and each % size == 0 for each in array.strides])
    return has_plain_strides and array.dtype.isnative and array.flags.aligned


def native_copy(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.astype(array.dtype.newbyteorder("="), order="K")


def from_numpy(name: str, array: np.ndarray[Any, Any], dims: int) -> _Image:
    batch, is_single = as_batch(array, dims), array.ndim < dims + 2
    is_reversed = batch.strides[1] < 0
    if is_reversed:
        batch = batch[:, ::-1]
    if not torch_can_view(batch):
        batch = native_copy(batch)
    try:
        pixels = torch.from_numpy(batch if batch.flags.writeable else _as_writable(batch))
    except TypeError as error:
        raise ValueError(f"{name} has dtype {array.dtype}, expected integers or floats") from error
    return _Image(pixels, pixels.dtype, is_single, is_reversed)


def _from_pillow(name: str, picture: Any, takes_palettes: bool) -> _Image:
    if picture.mode in ("P", "PA") and not takes_palettes:
        mode = "RGBA" if picture.mode == "PA" or "transparency" in picture.info else "RGB"
        raise ValueError(
            f"{name} has mode {picture.mode}, whose numbers are places in a palette. For labels, "
            f'pass interpolation="nearest". For a picture, call .convert("{mode}") first'
        )
    image = from_numpy(name, np.asarray(picture), dims=2)
    return image._replace(special_mode=picture.mode if picture.mode in _SPECIAL_MODES else None)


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


def are_tensors(given: Any) -> bool:
    entries = given if isinstance(given, (list, tuple)) else [given]
    return all([isinstance(each, Tensor) for each in entries])


def read_images(given: Any, *, dims: int, takes_palettes: bool = False) -> Images:
    name = "image" if dims == 2 else "volume"
    if not isinstance(given, (list, tuple)):
        pixels, dtype, is_single, is_reversed, mode = _read(name, given, dims, takes_palettes)
        special_modes = ((0, mode),) if mode else ()
        return Images(
            [pixels], [name], dtype, is_single, (0,) if is_reversed else (), special_modes
        )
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
        special_modes=tuple(
            [(n, each.special_mode) for n, each in enumerate(images) if each.special_mode]
        ),
    )
