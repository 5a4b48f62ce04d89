"""The way of a paste: it resamples each crop with the forward op, and blends it into its image.

Only the host can say how large each result is, so a paste reads its boxes there.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import checks, pastes
from .._arguments.call import checked_photos
from .._arguments.images import Images, are_tensors, native_copy
from .._core.call import Boxes, Call
from .._core.conventions import MATRIX
from .._core.options import COPIED_DTYPES, Options, sum_dtype
from .._core.watchers import is_making_a_program, is_plain
from .._geometry.filters import radius_of
from .._geometry.finish import as_result
from .._geometry.tiles import tiles_of_box, tiles_of_matrix
from .blending import Blends, Index, blend_into
from .dtypes import forward_into, readable
from .ops import crops_of

# Elements in a tile. The first keeps its floats in a CPU's cache. The second makes fewer launches,
# and fewer gradients of each crop.
_SMALL_TILE, _LARGE_TILE = 2**18, 2**22


class _Place(NamedTuple):
    """Of one tile of one crop."""

    box: int
    canvas: int
    window: Index  # into all of the canvas' dimensions
    size: tuple[int, ...]
    coordinates: list[float]


def _places(
    boxes: Boxes, images: Images, crop_sides: Sequence[int], options: Options, budget: int
) -> Iterator[_Place]:
    coordinates, indices, _ = boxes.apart()
    is_list = len(images.parts) > 1
    batch_size = len(images.parts if is_list else images.parts[0])
    sides = [tuple(each.shape)[2:] for each in images.parts]
    tiles_of = tiles_of_box
    if options.box_form() == MATRIX:
        reach = radius_of(options.interpolation)
        tiles_of = functools.partial(tiles_of_matrix, crop_sides=crop_sides, reach=reach)
    for number, (box, index) in enumerate(zip(coordinates.tolist(), indices.tolist())):
        if not (-1 <= index < batch_size and index % 1 == 0):
            raise boxes.fault(number, batch_size=batch_size)
        if index == -1 or not all(map(math.isfinite, box)):
            continue
        canvas, entry = (int(index), 0) if is_list else (0, int(index))
        for window, own in tiles_of(box, sides[canvas], budget):
            size = tuple([each.stop - each.start for each in window])
            yield _Place(number, canvas, (slice(entry, entry + 1), slice(None), *window), size, own)


@functools.lru_cache(maxsize=1024)
def _for_a_tile(
    options: Options, size: tuple[int, ...], dtype: torch.dtype, border: bool
) -> Options:
    return options.but(size=size, border=border, **checks.result(dtype))


class _Patches:
    """What each place gets: its values, and the share that those have in the blend."""

    def __init__(
        self,
        crops: Tensor,
        alpha: Tensor | None,
        places: Sequence[_Place],
        *,
        dtype: torch.dtype,
        options: Options,
    ) -> None:
        """`dtype` is the image's."""
        self.options, self.is_warp = options, options.box_form() == MATRIX
        self.real = torch.promote_types(sum_dtype(crops.dtype), sum_dtype(dtype))
        self.are_finite = not (crops.is_floating_point() or dtype.is_floating_point)
        if alpha is None and self.is_warp:
            alpha = crops.new_ones((), dtype=self.real).expand(1, 1, *crops.shape[2:])
        are_labels = options.copies_pixels() and not dtype.is_floating_point
        are_labels = are_labels and (alpha is None or dtype.itemsize > 2)
        self.dtype = dtype if alpha is None or are_labels else self.real
        if are_labels:  # converting them all at once takes fewer ops
            crops, self.real = as_result(crops, dtype), torch.float32
        elif self.real == torch.float64 or crops.dtype in COPIED_DTYPES:
            crops = crops.to(self.real)
        self.crops, self.alphas, self.of_values = crops.split(1), None, options
        if crops.dtype == dtype == torch.uint8 and self.dtype != dtype:
            # The blend ends in bytes, so fixed point will do, and a scale by 1 allows that.
            self.of_values = options.but(factors=(1.0,), offsets=(0.0,))
        if alpha is not None:
            if sum_dtype(alpha.dtype) != self.real:
                alpha = alpha.to(self.real)
            self.alphas = readable([alpha])[0].to(crops.device).split(1)
        precision = torch.float64 if self.is_warp and not crops.is_mps else self.real
        table = torch.tensor([each.coordinates for each in places], dtype=precision, device="cpu")
        self.rows = table.to(crops.device).split(1)
        self.first_image = crops.new_zeros(1, dtype=torch.int64)

    def values(self, nth: int, place: _Place) -> Call:
        options = _for_a_tile(self.of_values, place.size, self.dtype, border=True)
        return Call([self.crops[place.box]], Boxes(self.rows[nth], self.first_image), options)

    def share(self, nth: int, place: _Place) -> Tensor | None:
        if self.alphas is None:
            return None
        alpha = self.alphas[place.box if len(self.alphas) > 1 else 0]
        options = _for_a_tile(self.options, place.size, self.real, border=not self.is_warp)
        return crops_of(Call([alpha], Boxes(self.rows[nth], self.first_image), options))


def _paste_in_turn(
    canvases: Sequence[pastes.Canvas], places: Sequence[_Place], patches: _Patches, *, is_bare: bool
) -> None:
    """`is_bare` if nothing watches, so the kernels may write to the image themselves."""
    for nth, place in enumerate(places):
        part = canvases[place.canvas][place.window]
        window = part if isinstance(part, Tensor) else torch.from_numpy(native_copy(part))
        values, share = patches.values(nth, place), patches.share(nth, place)
        if is_bare and share is None:
            forward_into(window, values)
        else:
            blend_into(window, crops_of(values), share, are_finite=patches.are_finite)
        if isinstance(part, np.ndarray):
            part[...] = window.numpy()


def _paste_recorded(canvases: Sequence[Any], places: Sequence[_Place], patches: _Patches) -> None:
    windows: list[list[Index]] = [[] for _ in canvases]
    inputs: list[list[Tensor | None]] = [[] for _ in canvases]
    for nth, place in enumerate(places):
        windows[place.canvas].append(place.window)
        inputs[place.canvas] += crops_of(patches.values(nth, place)), patches.share(nth, place)
    for canvas, own_windows, own_inputs in zip(canvases, windows, inputs):
        if own_windows:
            Blends.apply(canvas, own_windows, *own_inputs)


def _apart_from(images: Images, source: Tensor) -> Tensor:
    """A copy if it lies in an image's memory, where an earlier crop could overwrite it."""

    def memory_of(tensor: Tensor) -> range:
        storage = tensor.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())

    if not is_plain([source, *images.parts]):
        return source.clone()
    own = memory_of(source)
    overlaps = any(own.start < e.stop and e.start < own.stop for e in map(memory_of, images.parts))
    return source.clone() if overlaps else source


def paste(image: Any, crops: Any, boxes: Any, *, alpha: Any, inplace: Any, options: Options) -> Any:
    if is_dynamo_compiling():
        return torch.compiler.disable(paste)(
            image, crops, boxes, alpha=alpha, inplace=inplace, options=options
        )
    if is_making_a_program():
        raise NotImplementedError(
            f"roi_ops: {options.name} reads its boxes on the host, which a trace or an export "
            "cannot follow; call it outside the model"
        )
    dims, inplace = len(options.size), checks.flag("inplace", inplace)
    images = pastes.described(image, dims)
    first, found = images.parts[0], checked_photos(images, boxes, options).boxes
    crops = pastes.checked_crops(crops, first, box_count=len(found.coordinates))
    sources = [crops] if alpha is None else [crops, pastes.checked_alpha(alpha, crops)]
    if first.is_meta:
        return image if inplace else pastes.copy_of(image)
    if not (first.is_floating_point() and are_tensors(image)):  # so it has no gradient
        sources = [each.detach() for each in sources]
    tensors = *images.parts, *sources
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    is_unwatched = is_plain(tensors)
    elements = _SMALL_TILE if first.is_cpu and not is_recorded else _LARGE_TILE
    budget = elements // max(first.shape[1], 1)
    places = list(_places(found, images, crops.shape[2:], options, budget))

    if inplace:
        sources = [_apart_from(images, each) for each in sources]
    else:
        image = pastes.copy_of(image)
        images = pastes.described(image, dims)
    canvases = pastes.canvases_of(image, images, dims)
    if inplace or is_recorded:
        # Writing no pixels raises whatever torch has against this write, before there is any. It
        # also tells autograd of the change, and gives crops that cover nothing their zero gradient.
        nothing = sum(each[:0].sum().to(first.device) for each in sources) if is_recorded else 0
        for each in images.parts:
            each[:0] = nothing
    if places and first.shape[1]:
        alpha = None if alpha is None else sources[1]
        patches = _Patches(sources[0], alpha, places, dtype=first.dtype, options=options)
        if is_recorded and is_unwatched:
            _paste_recorded(canvases, places, patches)
        else:
            _paste_in_turn(canvases, places, patches, is_bare=is_unwatched)
    return image
