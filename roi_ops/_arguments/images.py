"""Brings a photo op's image, in whatever form it comes, into tensors that share its memory."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np
import torch
from torch import Tensor

from .._core.errors import wrong, wrong_shape
from . import checks

if TYPE_CHECKING:
    AnyImage = Any  # Pillow is no dependency, so its class cannot be named
else:  # as for PixelBoxes
    AnyImage = Union[Tensor, list[Tensor]]  # noqa: UP007

_SIDES = {2: "H, W", 3: "D, H, W"}
_CHANNELS_SECOND = {2: (0, 3, 1, 2), 3: (0, 4, 1, 2, 3)}
_USUAL_CHANNELS = 1, 3, 4
_LEAST_SIDE = 16  # of what is surely a picture


class _Image(NamedTuple):
    pixels: Tensor  # [N, C, *sides]
    is_single: bool
    is_reversed: bool = False  # the user's first channel is its last: torch has no negative strides
    has_alpha: bool = False


class Images(NamedTuple):
    """A batch in one part, or in a part for each image."""

    parts: list[Tensor]  # each [N, C, *sides]
    names: list[str]  # of the parts, for messages
    is_single: bool  # so its boxes have no index
    reversed: tuple[int, ...]  # the numbers of such parts
    with_alpha: tuple[int, ...]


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
    """A dynamic size gives no bool. Its truth would become a condition of the program."""
    has_usual_channels = any([(channels == each) is True for each in _USUAL_CHANNELS])
    return has_usual_channels and (height >= _LEAST_SIDE) is True and (width >= _LEAST_SIDE) is True


def _from_tensor(name: str, tensor: Tensor, dims: int) -> _Image:
    shape, sides = tensor.shape, _SIDES[dims]
    if not dims <= len(shape) <= dims + 2:
        raise wrong_shape(name, tensor, f"[N, C, {sides}], [C, {sides}] or [{sides}]")
    if dims == 2 and len(shape) > 2 and _looks_like_a_picture(shape[-1], shape[-3], shape[-2]):
        order = "2, 0, 1" if len(shape) == 3 else "0, 3, 1, 2"
        cure = f"a tensor has its channels first; call .permute({order})"
        raise _in_the_other_layout(name, shape, cure, "a numpy array, with its channels last")
    missing = dims + 2 - len(shape)
    return _Image(tensor[(None,) * missing] if missing else tensor, is_single=missing > 0)


def _check_layout(name: str, array: np.ndarray[Any, Any], dims: int) -> None:
    shape, sides = array.shape, _SIDES[dims]
    if not dims <= array.ndim <= dims + 2:
        expected = f"[{sides}], [{sides}, C] or [N, {sides}, C]"
        raise ValueError(f"{name} has shape {list(shape)}, expected {expected}")
    if dims == 2:
        has_channels_first = (
            array.ndim > 2 and shape[-1] >= _LEAST_SIDE and _looks_like_a_picture(*shape[-3:])
        )
    else:
        has_channels_first = array.ndim > 3 and shape[-4] <= 4 and shape[-1] >= _LEAST_SIDE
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
    return min(array.strides) >= 0 and array.dtype.isnative and array.flags.aligned


def native_copy(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.astype(array.dtype.newbyteorder("="), order="K")


def _from_numpy(name: str, array: np.ndarray[Any, Any], dims: int) -> _Image:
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
    return _Image(pixels, is_single, is_reversed)


def _from_pillow(name: str, picture: Any, takes_palettes: bool) -> _Image:
    if picture.mode in ("P", "PA") and not takes_palettes:
        raise ValueError(
            f"{name} has mode {picture.mode}, whose numbers are places in a palette. For labels, "
            'pass interpolation="nearest". For a picture, call .convert("RGB") first'
        )
    image = _from_numpy(name, np.asarray(picture), dims=2)
    return image._replace(has_alpha=picture.mode in ("RGBA", "LA"))


def _read(name: str, given: Any, dims: int, takes_palettes: bool) -> _Image:
    if isinstance(given, Tensor):
        image = _from_tensor(name, checks.tensor(name, given), dims)
    elif isinstance(given, np.ndarray):
        _check_layout(name, given, dims)
        image = _from_numpy(name, given, dims)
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
    return image.pixels.shape[1], image.pixels.dtype, image.pixels.device


def are_tensors(given: Any) -> bool:
    entries = given if isinstance(given, (list, tuple)) else [given]
    return all([isinstance(each, Tensor) for each in entries])


def read_images(given: Any, *, dims: int, takes_palettes: bool = False) -> Images:
    name = "image" if dims == 2 else "volume"
    if not isinstance(given, (list, tuple)):
        pixels, is_single, is_reversed, has_alpha = _read(name, given, dims, takes_palettes)
        return Images(
            [pixels], [name], is_single, (0,) if is_reversed else (), (0,) if has_alpha else ()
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
        is_single=False,
        reversed=tuple([number for number, each in enumerate(images) if each.is_reversed]),
        with_alpha=tuple([number for number, each in enumerate(images) if each.has_alpha]),
    )
