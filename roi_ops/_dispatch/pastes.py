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
from .._arguments.images import Images, native_copy
from .._core.call import Boxes, Call
from .._core.conventions import MATRIX
from .._core.options import COPIED_DTYPES, Options, sum_dtype
from .._core.watchers import is_making_a_program, is_plain
from .._geometry.filters import radius_of
from .._geometry.finish import as_result
from .._geometry.tiles import tiles_of_box, tiles_of_matrix
from .blending import Blends, Index, blend_into, premultiplied
from .dtypes import forward_into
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
def _for_a_tile(options: Options, size: tuple[int, ...], dtype: torch.dtype) -> Options:
    return options.but(size=size, **checks.result(dtype))


class _Patches:
    """What each place gets. See blending.py for the `over` and the `share` of a patch."""

    def __init__(self, sources: Sequence[Tensor], *, dtype: torch.dtype, options: Options) -> None:
        """`sources` are the crops, and their alpha if they have one. `dtype` is the image's."""
        crops, alpha = sources[0], sources[1] if len(sources) > 1 else None
        is_warp = options.box_form() == MATRIX
        self.options, self.dtype = options.but(border=not is_warp), dtype
        self.real = torch.promote_types(sum_dtype(crops.dtype), sum_dtype(dtype))
        self.are_finite = not (crops.is_floating_point() or dtype.is_floating_point)
        if alpha is None and is_warp:
            alpha = crops.new_ones((), dtype=self.real).expand(1, 1, *crops.shape[2:])
        self.are_labels = options.copies_pixels() and not dtype.is_floating_point
        self.are_labels = self.are_labels and (alpha is None or dtype.itemsize > 2)
        if self.are_labels:  # converting them all at once takes fewer ops
            crops, self.real = as_result(crops, dtype), torch.float32
        elif self.real == torch.float64 or crops.dtype in COPIED_DTYPES:
            crops = crops.to(self.real)
        self.crops = crops.split(1)
        self.alphas = None if alpha is None else alpha.to(crops.device, self.real).split(1)
        self.precision = torch.float64 if is_warp and not crops.is_mps else self.real
        self.first_image = crops.new_zeros(1, dtype=torch.int64)
        self._premultiplied: dict[int, Tensor] = {}  # of the last crop, for its further tiles

    def with_rows(self, places: Sequence[_Place]) -> Iterator[tuple[_Place, Boxes]]:
        """Each place with its coordinates, which go to the device all at once."""
        table = torch.tensor([e.coordinates for e in places], dtype=self.precision, device="cpu")
        for place, row in zip(places, table.to(self.first_image.device).split(1)):
            yield place, Boxes(row, self.first_image)

    def resampling(self, source: Tensor, place: _Place, row: Boxes, dtype: torch.dtype) -> Call:
        return Call([source], row, _for_a_tile(self.options, place.size, dtype))

    def over_and_share(self, place: _Place, row: Boxes) -> tuple[Tensor, Tensor | None]:
        def resampled(source: Tensor, dtype: torch.dtype) -> Tensor:
            return crops_of(self.resampling(source, place, row, dtype))

        crop = self.crops[place.box]
        if self.alphas is None:
            return resampled(crop, self.dtype), None
        alpha = self.alphas[place.box if len(self.alphas) > 1 else 0]
        share = resampled(alpha, self.real)
        if self.are_labels:
            return resampled(crop, self.dtype), share
        if place.box not in self._premultiplied:
            self._premultiplied = {place.box: premultiplied(crop, alpha)}
        return resampled(self._premultiplied[place.box], self.real), share


def _paste_in_turn(
    canvases: Sequence[pastes.Canvas], places: Sequence[_Place], patches: _Patches, *, is_bare: bool
) -> None:
    """`is_bare` if nothing watches, so the kernels may write to the image themselves."""
    for place, row in patches.with_rows(places):
        part = canvases[place.canvas][place.window]
        window = part if isinstance(part, Tensor) else torch.from_numpy(native_copy(part))
        if is_bare and patches.alphas is None:
            forward_into(
                window, patches.resampling(patches.crops[place.box], place, row, window.dtype)
            )
        else:
            blend_into(window, *patches.over_and_share(place, row), are_finite=patches.are_finite)
        if isinstance(part, np.ndarray):
            part[...] = window.numpy()


def _paste_recorded(canvases: Sequence[Any], places: Sequence[_Place], patches: _Patches) -> None:
    windows: list[list[Index]] = [[] for _ in canvases]
    inputs: list[list[Tensor | None]] = [[] for _ in canvases]
    for place, row in patches.with_rows(places):
        windows[place.canvas].append(place.window)
        inputs[place.canvas] += patches.over_and_share(place, row)
    for canvas, own_windows, own_inputs in zip(canvases, windows, inputs):
        if own_windows:
            Blends.apply(canvas, own_windows, *own_inputs)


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
    entries = pastes.entries_of(image)
    images = pastes.described(image, dims)
    first, found = images.parts[0], checked_photos(images, boxes, options).boxes
    crops = pastes.checked_crops(crops, first, len(found.coordinates), options)
    sources = [crops] if alpha is None else [crops, pastes.checked_alpha(alpha, crops)]
    if first.is_meta:
        return image if inplace else pastes.copy_of(image)
    has_gradient = [isinstance(each, Tensor) and each.is_floating_point() for each in entries]
    if not any(has_gradient):
        sources = [each.detach() for each in sources]
    tensors = *images.parts, *sources
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    is_unwatched = is_plain(tensors)
    elements = _SMALL_TILE if first.is_cpu and not is_recorded else _LARGE_TILE
    budget = elements // max(first.shape[1], 1)
    places = list(_places(found, images, crops.shape[2:], options, budget))

    if inplace:
        sources = [pastes.apart_from(entries, each) for each in sources]
    else:
        image = pastes.copy_of(image, batched_like=() if is_unwatched else sources)
        images = pastes.described(image, dims)
    canvases = pastes.canvases_of(image, images, dims)
    if inplace or is_recorded:
        # Writing no pixels raises whatever torch has against this write, before there is any. It
        # also tells autograd of the change, and gives crops that cover nothing their zero gradient.
        nothing = pastes.zero_from(sources, first.device) if is_recorded else 0
        for each, is_followed in zip(images.parts, has_gradient):
            each[:0] = nothing if is_followed else 0
    for is_followed in True, False:  # a list may hold both tensors and arrays
        own = [each for each in places if has_gradient[each.canvas] == is_followed]
        if not (own and first.shape[1]):
            continue
        given = sources if is_followed else [each.detach() for each in sources]
        patches = _Patches(given, dtype=first.dtype, options=options)
        if is_followed and is_recorded and is_unwatched:
            _paste_recorded(canvases, own, patches)
        else:
            _paste_in_turn(canvases, own, patches, is_bare=is_unwatched)
    return image
