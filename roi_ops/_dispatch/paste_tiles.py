"""A paste in torch ops, and its backward pass. Both read the boxes on the host.

They resample each crop with the forward op, a tile of the image at a time.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._arguments.images import native_copy
from .._arguments.pastes import Canvas, check_alpha_range
from .._core.call import Boxes, Call, Pass
from .._core.conventions import MATRIX, Fit
from .._core.options import Options
from .._geometry.filters import radius_of
from .._geometry.finish import as_result
from .._geometry.tiles import clipped, pictures_of, tiles_of_box, tiles_of_matrix
from . import blending
from .ops import crops_of, spread

Index = tuple[slice, ...]

# Elements in a tile. The first keeps its floats in a CPU's cache, the second makes few launches.
_SMALL_TILE, _LARGE_TILE = 2**18, 2**22


class Paste(NamedTuple):
    crops: Tensor
    alpha: Tensor | None  # [K or 1, *sides]
    boxes: Boxes
    options: Options

    def sources(self) -> list[Tensor]:
        return [self.crops] if self.alpha is None else [self.crops, self.alpha]

    def with_each_source(self, change: Callable[[Tensor], Tensor]) -> "Paste":
        alpha = None if self.alpha is None else change(self.alpha)
        return Paste(change(self.crops), alpha, self.boxes, self.options)


class _Place(NamedTuple):
    """Of one tile of one crop."""

    canvas: int
    window: Index  # into all of the canvas' dimensions
    picture: Index  # likewise into the crops
    coordinates: list[float]


def _places(canvases: Sequence[Canvas], given: Paste, elements: int) -> Iterator[_Place]:
    (coordinates, indices, _), options = given.boxes.apart(), given.options
    batch_size = len(canvases if options.is_image_list else canvases[0])
    live = []
    for number, (box, index) in enumerate(zip(coordinates.tolist(), indices.tolist())):
        if not (-1 <= index < batch_size and index % 1 == 0):
            raise given.boxes.fault(number, batch_size=batch_size)
        if index != -1 and all(map(math.isfinite, box)):
            canvas, entry = (int(index), 0) if options.is_image_list else (0, int(index))
            sides = canvases[canvas].shape[2:]
            live.append((clipped(box, sides) if options.clip else box, number, canvas, entry))
    _, channels, *crop_sides = given.crops.shape
    tiles_of = tiles_of_box
    if options.box_form() == MATRIX:
        reach = radius_of(options.interpolation)
        tiles_of = functools.partial(tiles_of_matrix, crop_sides=crop_sides, reach=reach)
    pictures = pictures_of([each[0] for each in live], crop_sides, options.fit)
    for (box, number, canvas, entry), picture in zip(live if channels else [], pictures):
        of_crops = slice(number, number + 1), slice(None), *picture
        for window, own in tiles_of(box, canvases[canvas].shape[2:], elements // channels):
            yield _Place(canvas, (slice(entry, entry + 1), slice(None), *window), of_crops, own)


def _read(canvas: Canvas, window: Index) -> Tensor:
    part = canvas[window]
    return part if isinstance(part, Tensor) else torch.from_numpy(native_copy(part))


def _write(canvas: Canvas, window: Index, values: Tensor) -> None:
    if isinstance(canvas, Tensor):
        canvas[window] = values
    else:
        canvas[window] = values.detach().numpy()


class _Patches:
    """What each place gets. See blending.py for the `over` and the `share` of a patch."""

    def __init__(self, canvases: Sequence[Canvas], given: Paste, tile_elements: int) -> None:
        crops, alpha, _, options = given
        is_warp, nothing = options.box_form() == MATRIX, (slice(0),)
        self.dtype = _read(canvases[0], nothing).dtype
        self.real = blending.dtype_of_sums(crops, self.dtype)
        self.options = options.but(clip=False, fit=Fit.STRETCH, is_image_list=False)
        if alpha is None and is_warp:
            alpha = crops.new_ones((), dtype=self.real).expand(1, *crops.shape[2:])
        self.alpha = alpha
        if alpha is not None:
            self.alpha = alpha.to(self.real)[:, None].expand(len(crops), 1, *crops.shape[2:])
        self.are_labels = options.copies_pixels() and crops.dtype == self.dtype == torch.int64
        self.crops = crops
        self._last_colours: tuple[Index, Tensor] | None = None

        places = list(_places(canvases, given, tile_elements))
        precision = torch.float64 if is_warp and not crops.is_mps else self.real
        table = torch.tensor([each.coordinates for each in places], dtype=precision, device="cpu")
        first_image = crops.new_zeros(1, dtype=torch.int64)
        rows = [Boxes(row[None], first_image) for row in table.to(crops.device)]
        self.places = list(zip(places, rows))

    def _call(self, operand: Tensor, place: _Place, row: Boxes, back: Pass | None = None) -> Call:
        size = tuple([each.stop - each.start for each in place.window[2:]])
        return Call([operand], row, self.options.but(size=size, dtype=operand.dtype), back)

    def _colours(self, picture: Index) -> Tensor:
        """Kept for the further tiles of a crop."""
        if self._last_colours is None or self._last_colours[0] != picture:
            colours = self.crops[picture] if self.are_labels else self.crops[picture].to(self.real)
            if self.alpha is not None and not self.are_labels:
                colours = blending.visible(colours, self.alpha[picture]) * self.alpha[picture]
            self._last_colours = picture, colours
        return self._last_colours[1]

    def over(self, place: _Place, row: Boxes) -> Tensor:
        return crops_of(self._call(self._colours(place.picture), place, row))

    def share(self, place: _Place, row: Boxes) -> Tensor | None:
        if self.alpha is None:
            return None
        return crops_of(self._call(self.alpha[place.picture], place, row))

    def spread_into(self, sums: Tensor, of_tile: Tensor, place: _Place, row: Boxes) -> None:
        back = Pass(map_shapes=[sums[place.picture].shape], maps_channels_last=[False])
        sums[place.picture] += spread(self._call(of_tile.to(self.real), place, row, back))[0]


def paste_in_tiles(canvases: Sequence[Canvas], given: Paste) -> None:
    if given.alpha is not None:
        check_alpha_range(given.alpha)
    patches = _Patches(canvases, given, _SMALL_TILE if given.crops.is_cpu else _LARGE_TILE)
    for place, row in patches.places:
        canvas = canvases[place.canvas]
        over, share = patches.over(place, row), patches.share(place, row)
        if share is not None:
            over = blending.blended(_read(canvas, place.window), over, share)
        _write(canvas, place.window, as_result(over, patches.dtype))


def _slopes_to_shares(images: Sequence[Tensor], patches: _Patches) -> Iterator[Tensor]:
    """Each depends on what lay under its tile, so this pastes again."""
    canvases = [each.clone() for each in images]
    for place, row in patches.places:
        over, share = patches.over(place, row), patches.share(place, row)
        assert share is not None
        under = canvases[place.canvas][place.window]
        yield blending.slope_to_share(under.to(share.dtype), over, share)
        under.copy_(blending.blended(under, over, share))


def take_back_in_tiles(
    gradients: Sequence[Tensor],
    images: Sequence[Tensor],
    given: Paste,
    to_crops: Tensor,
    to_alpha: Tensor | None = None,
) -> None:
    """Turns the gradients of the results into those of the images, which only `to_alpha` needs."""
    # Each tile makes a gradient of its whole crop, so it must be no smaller.
    patches = _Patches(gradients, given, max(_LARGE_TILE, math.prod(given.crops.shape[1:])))
    slopes = list(_slopes_to_shares(images, patches)) if images else []
    to_shares = torch.zeros_like(to_crops[:, :1])
    to_crops.zero_()
    for place, row in reversed(patches.places):
        arriving, share = gradients[place.canvas][place.window], patches.share(place, row)
        if slopes:
            patches.spread_into(to_shares, (arriving * slopes.pop()).sum(1, True), place, row)
        to_over, to_under = blending.gradients_of_blend(arriving, share)
        patches.spread_into(to_crops, to_over, place, row)
        arriving.copy_(to_under)
    if patches.alpha is None:
        return
    if to_alpha is not None:
        colours = blending.visible(given.crops.to(patches.real), patches.alpha)
        to_alpha.copy_((to_shares[:, 0] + (to_crops * colours).sum(1)).sum_to_size(to_alpha.shape))
    to_crops.mul_(patches.alpha)
