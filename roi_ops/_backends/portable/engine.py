"""The three passes in plain PyTorch, for devices and installs that have no compiled kernels.

A plan cuts the call into pieces of a bounded size. Each piece makes its taps as tensors, and one of
the paths applies them to a slab of channels at a time.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._core.call import Call
from ..._core.conventions import Mode
from ..._core.tensors import as_held, empty_crops, indexable, zeroed_sums
from ..._geometry import finish
from ..._geometry.boxes import Placed
from ..._geometry.lattice import first_end
from ..._geometry.taps import weighs_a_pixel
from . import bags
from .maxima import spread_to_winners, write_maxima
from .paths import path_for
from .pieces import ALL_CHANNELS, Piece, Slabs, stack_parts
from .plan import Plan
from .survey import boxes_of_each_image


def _clear(crops: Tensor, boxes: Placed, call: Call) -> None:
    """Writes what a cell holds if no piece reaches it."""
    broken = call.options.non_finite_box(call.this_pass.linear) if crops.is_floating_point() else 0
    values = torch.where(boxes.non_finite, broken, 0)
    crops.copy_(values.view(-1, *[1] * (crops.dim() - 1)))


def _part_sums(piece: Piece, feature_map: Tensor, part: Sequence[slice], fill: float) -> Slabs:
    taps = piece.taps(part)
    # Only conventions with one sample in a cell have a fill.
    empty = ~weighs_a_pixel(taps).flatten(len(piece.shape)) if fill else None
    path = path_for(piece, taps)
    del taps  # which would stay for as long as this generator
    for channels in path.slabs:
        sums = path.forward(feature_map, channels)
        if empty is not None:
            sums.masked_fill_(empty, as_held(fill, sums.dtype))
        yield channels, [sums]


def _sums(piece: Piece, feature_map: Tensor, fill: float) -> Slabs:
    parts = [_part_sums(piece, feature_map, part, fill) for part in piece.parts]
    if len(parts) == 1:
        return parts[0]
    (stacked,) = stack_parts(parts)
    return [(ALL_CHANNELS, [stacked.sum(-2)])]


def _part_slopes(piece: Piece, feature_map: Tensor, crops: Tensor, part: Sequence[slice]) -> Tensor:
    """[boxes, coordinates]. Each is <crops, the cells with one axis' weights as their slopes>."""
    lattice = piece.lattice
    samples = lattice.samples(part)
    taps = lattice.taps(samples)
    totals = taps[0].weight.new_zeros((piece.shape[0], 2 * lattice.dims))
    for axis in range(lattice.dims):
        for end, slopes in enumerate(lattice.slopes(axis, samples[axis], part)):
            sloped = [*taps[:axis], slopes, *taps[axis + 1 :]]
            empty = ~weighs_a_pixel(sloped).flatten(len(piece.shape)).any(-1)
            total = totals[:, first_end(lattice.options, axis) + end * lattice.dims]
            path = path_for(piece, sloped)
            for channels in path.slabs:
                products = path.forward(feature_map, channels).mul_(piece.read(crops, channels))
                dots = products.sum(-1)
                total += dots.masked_fill_(empty, 0).flatten(1).sum(1)
    return totals


def _backward_plan(maps: Sequence[Tensor], call: Call, crops: Tensor) -> Plan:
    return Plan(maps, call.boxes, crops.shape[1], call.options, tap_size=bags.SORTED_TAP_SIZE)


class PortableBackend:
    def forward(self, call: Call, crops: Tensor, winners: Tensor | None) -> None:
        if call.options.is_image_list:
            for number, members in enumerate(boxes_of_each_image(call.boxes, len(call.operands))):
                if len(members):
                    of_image = self._crops_of(finish.of_one_image(call, number, members))
                    indexable(crops)[members] = indexable(of_image)
        elif finish.needs_finishing(call.options):
            crops.copy_(finish.finished(call, self._crops_of))
        else:
            self._resample(call, crops, winners)

    def _crops_of(self, call: Call) -> Tensor:
        crops = empty_crops(call.operands[0], len(call.boxes.coordinates), call.options)
        self.forward(call, crops, winners=None)
        return crops

    def _resample(self, call: Call, crops: Tensor, winners: Tensor | None) -> None:
        maps, options = call.operands, call.options
        plan = Plan(maps, call.boxes, crops.shape[1], options, tap_size=bags.TAP_SIZE)
        if not plan.covers_every_cell:
            _clear(crops, plan.boxes, call)
            if winners is not None:
                winners.fill_(-1)
        if options.mode == Mode.MAX:
            return write_maxima(plan, maps, crops, winners)
        fill, threshold = options.empty_cell(call.this_pass.linear), options.threshold
        for piece in plan:
            for channels, (values,) in _sums(piece, maps[piece.level], fill):
                piece.write(crops, channels, values if threshold is None else values >= threshold)

    def spread(
        self, call: Call, crops: Tensor, winners: Tensor | None, into: Sequence[Tensor]
    ) -> None:
        if call.options.is_image_list:
            for number, members in enumerate(boxes_of_each_image(call.boxes, len(into))):
                of_image = finish.of_one_image(call, number, members)
                self.spread(of_image, crops[members], winners=None, into=[into[number]])
            return
        if call.options.reversed_images:
            crops = crops.flip(1)
        with zeroed_sums(into) as sums:
            if winners is not None:
                _, indices, _ = call.boxes.apart()
                return spread_to_winners(sums[0], crops, winners, indices)
            for piece in _backward_plan(into, call, crops):
                for part in piece.parts:
                    path = path_for(piece, piece.taps(part))
                    for channels in path.slabs:
                        path.spread(sums[piece.level], channels, piece.read(crops, channels))

    def box_gradient(self, call: Call, maps: Sequence[Tensor], crops: Tensor, into: Tensor) -> None:
        into.zero_()
        for piece in _backward_plan(maps, call, crops):
            for part in piece.parts:
                into[piece.numbers] += _part_slopes(piece, maps[piece.level], crops, part)
