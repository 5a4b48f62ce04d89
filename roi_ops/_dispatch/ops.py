"""The four ops behind every function that crops, and their derivatives.

`forward` is linear in the maps and `spread` is its transpose, so each is the other's derivative. A
maximum is linear too, once its winners are fixed. Its derivatives take them from the forward pass.
Where that kept none (under torch.func, and in decomposed programs) they take the forward map in
their place, and find them again.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._arguments import checks
from .._backends.choice import backend_for
from .._core import tensors
from .._core.call import Boxes, Call, Pass
from .._core.conventions import Mode
from .._core.errors import check_count, wrong_shape
from .._core.options import Options, sum_dtype
from .dtypes import forward_into, readable
from .op import Gradients, MaybeTensors, Op
from .registration import register


def _with_zeros(maps: MaybeTensors, like: Tensor, backward: Pass) -> list[Tensor]:
    """Zeros in place of each missing map."""
    return [
        like.new_zeros(shape, dtype=backward.map_dtype) if each is None else each
        for each, shape in zip(maps, backward.map_shapes)
    ]


def _forward_linearly(maps: Sequence[Tensor], winners: Sequence[Tensor], saved: Call) -> Tensor:
    """`winners` is empty for a sum."""
    if not winners:
        options = saved.options.but(fills=(), offsets=(0.0,) * len(saved.options.factors))
        return forward(Call(maps, saved.boxes, options, Pass(linear=True)))[0]
    from .._geometry.taps import read_winners

    coordinates, indices, _ = saved.boxes.apart()
    if not saved.this_pass.winners:
        winners = locate(
            Call(winners, Boxes(coordinates.detach(), indices.detach()), saved.options)
        )
    return read_winners(maps[0], winners[0], indices.detach())


def _spread_as_saved(operands: Sequence[Tensor], saved: Call) -> list[Tensor]:
    return spread(Call(operands, saved.boxes, saved.options, saved.this_pass))


def _gradient_to_boxes(crops: Tensor, maps: Sequence[Tensor], saved: Call) -> Tensor:
    return box_gradient(Call([crops, *maps], saved.boxes, saved.options))[0]


def _for_the_back_end(crops: Tensor, maps: Sequence[Tensor], options: Options) -> Tensor:
    """The gradient of the crops as that of their sums, in a dtype that suits the maps."""
    if crops.dtype == maps[0].dtype and not options.factors:
        return crops
    real = sum_dtype(maps[0].dtype)
    if options.factors:
        return crops.to(real) * tensors.along_channels(options.factors, crops, real)
    return crops if sum_dtype(crops.dtype) == real else crops.to(real)


class _Forward(Op):
    """From the maps to the crops, and to the winners if the pass asks for them."""

    def allocate(self, call: Call) -> list[Tensor]:
        feature_map, box_count = call.operands[0], call.boxes.coordinates.shape[0]
        crops = tensors.empty_crops(feature_map, box_count, call.options)
        if numbers := call.this_pass.winners:
            return [crops, tensors.empty_winners(feature_map, box_count, call.options, numbers)]
        return [crops]

    def compute(self, call: Call) -> list[Tensor]:
        results = self.allocate(call)
        forward_into(results[0], call, *results[1:])
        return results

    def for_backward(self, call: Call) -> Call:
        if call.options.mode != Mode.MAX:
            return call
        numbers = tensors.numbers_in_a_winner(call.operands[0], call.options)
        return Call(call.operands, call.boxes, call.options, Pass(winners=numbers))

    def to_onnx(self, call: Call) -> list[Tensor]:
        from .._export.onnx import export_forward

        crops = export_forward(call)
        if numbers := call.this_pass.winners:  # only a backward pass reads them, and ONNX has none
            return [crops, torch.stack([torch.full_like(crops, -1)] * numbers, 2)]
        return [crops]

    def save(self, call: Call, results: Sequence[Tensor]) -> Call:
        maps, options, winners = call.operands, call.options, call.this_pass.winners
        kept: Sequence[Tensor] = ()
        if winners:
            kept = results[1:]
        elif options.mode == Mode.MAX or options.box_grad:
            kept = maps
        return Call(kept, call.boxes, options, tensors.pass_back_to(maps, options, winners))

    def backward(
        self, saved: Call, gradients: MaybeTensors, *, to_operands: bool, to_boxes: bool
    ) -> Gradients:
        crops = gradients[0]
        if crops is None:  # only the winners have one
            return Gradients(operands=(), coordinates=None)
        return Gradients(
            _spread_as_saved([crops, *self._winners(saved)], saved) if to_operands else (),
            _gradient_to_boxes(crops, saved.operands, saved) if to_boxes else None,
        )

    def jvp(self, saved: Call, tangents: MaybeTensors) -> list[Tensor]:
        like = next((each for each in tangents if each is not None), saved.boxes.coordinates)
        maps = _with_zeros(tangents, like, saved.this_pass)
        # torch turns forward mode off here, which would hide these ops from an outer jvp.
        with forward_ad._set_fwd_grad_enabled(True):
            return [_forward_linearly(maps, self._winners(saved), saved)]

    @staticmethod
    def _winners(saved: Call) -> list[Tensor]:
        return [saved.operands[0].detach()] if saved.options.mode == Mode.MAX else []


class _Spread(Op):
    """From the gradient of the crops, and a maximum's winners, to the gradients of the maps."""

    def allocate(self, call: Call) -> list[Tensor]:
        return tensors.empty_maps(call.operands[0], call.this_pass)

    def compute(self, call: Call) -> list[Tensor]:
        maps = self.allocate(call)
        crops, winners = _for_the_back_end(call.operands[0], maps, call.options), None
        if call.this_pass.winners:
            winners = call.operands[1]
        elif forward_maps := call.operands[1:]:
            of_maximum = forward.for_backward(Call(forward_maps, call.boxes, call.options))
            (winners,) = locate.compute(of_maximum)
        backend_for(crops).spread(call, crops, winners, into=maps)
        return maps

    def save(self, call: Call, results: Sequence[Tensor]) -> Call:
        return call

    def backward(
        self, saved: Call, gradients: MaybeTensors, *, to_operands: bool, to_boxes: bool
    ) -> Gradients:
        crops, *winners = saved.operands
        maps = _with_zeros(gradients, crops, saved.this_pass)
        return Gradients(
            [_forward_linearly(maps, winners, saved)] if to_operands else (),
            _gradient_to_boxes(crops, maps, saved) if to_boxes else None,
        )

    def jvp(self, saved: Call, tangents: MaybeTensors) -> list[Tensor]:
        crops, *winners = saved.operands
        tangent = crops.new_zeros(crops.shape) if tangents[0] is None else tangents[0]
        return _spread_as_saved([tangent, *winners], saved)


class _Locate(Op):
    """From a map to where each maximum lies: [boxes, channels, axes, *size], or -1 for none."""

    def allocate(self, call: Call) -> list[Tensor]:
        box_count, numbers = call.boxes.coordinates.shape[0], call.this_pass.winners
        return [tensors.empty_winners(call.operands[0], box_count, call.options, numbers)]

    def compute(self, call: Call) -> list[Tensor]:
        (winners,) = self.allocate(call)
        crops = tensors.empty_crops(call.operands[0], len(winners), call.options)
        backend_for(winners).forward(call, crops, winners)
        return [winners]


class _BoxGradient(Op):
    """From the gradient of the crops, and the maps, to the gradient of the boxes."""

    keeps_channels_apart = False

    def allocate(self, call: Call) -> list[Tensor]:
        return [call.boxes.coordinates.new_empty(call.boxes.coordinates.shape)]

    def compute(self, call: Call) -> list[Tensor]:
        (result,) = self.allocate(call)
        crops, *maps = call.operands
        crops = _for_the_back_end(crops, maps, call.options)
        backend_for(result).box_gradient(call, readable(maps), crops, into=result)
        return [result]


# Exported programs store these names.
forward = _Forward("sample", profile_suffix="")
spread = _Spread("spread", profile_suffix="_backward")
locate = _Locate("locate", profile_suffix="_locate")
box_gradient = _BoxGradient("box_gradient", profile_suffix="_backward_to_boxes")
for _op in forward, spread, locate, box_gradient:
    register(_op)


def crops_of(call: Call) -> Tensor:
    maps, boxes, options = call.operands, call.boxes, call.options
    if maps[0].is_floating_point() and not tensors.crops_dtype(maps[0], options).is_floating_point:
        # Integers have no derivative.
        call = Call([each.detach() for each in maps], boxes, options)
    return forward(call)[0]


def crops_shape(call: Call) -> tuple[int, ...]:
    return call.boxes.coordinates.shape[0], call.operands[0].shape[1], *call.options.size


def checked_gradient(grads: Tensor, shape: Sequence[int]) -> Tensor:
    """For other packages' autograd Functions: `grads` must have the shape of the crops."""
    box_count, channels, *size = shape
    grads = checks.feature_map("grads", grads, len(size))
    check_count("grads", grads.shape[0], box_count)
    if grads.shape[1] != channels:
        raise wrong_shape("grads", grads, f"the map's {channels} channels")
    if list(grads.shape[2:]) != list(size):
        raise wrong_shape("grads", grads, f"the output's height and width, {size}")
    return grads


def map_gradient(call: Call, grads: Tensor, winners: Tensor | None = None) -> Tensor:
    """The backward pass of a call by itself. Of its map, it reads only the shape and the dtype."""
    (like,) = call.operands
    grads = checked_gradient(grads, crops_shape(call)).to(like.dtype)
    # Not `pass_back_to`: torch 2.4 compiles no strides in a backward.
    backward = Pass(
        winners=0 if winners is None else winners.shape[2],
        map_shapes=[like.shape],
        maps_channels_last=[False],
    )
    operands = [grads] if winners is None else [grads, winners]
    return spread(Call(operands, call.boxes, call.options, backward))[0]
