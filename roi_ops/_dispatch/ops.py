"""The four ops behind every public function, and their derivatives.

`forward` is linear in the maps and `spread` is its transpose, so each is the other's derivative. A
maximum is linear too, once its winners are fixed. Its derivatives take them from the forward pass;
where `options.winners` is 0 (under torch.func, and in decomposed programs) they take the forward
map in their place, and find them again.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._backends.choice import backend_for
from .._core import tensors
from .._core.conventions import Mode
from .._core.options import Boxes, Options
from .wiring import MaybeTensors, Op, Saved


def _with_zeros(maps: MaybeTensors, like: Tensor, options: Options) -> list[Tensor]:
    shapes = tensors.map_shapes(options)
    return [
        like.new_zeros(shape, dtype=options.map_dtype) if each is None else each
        for each, shape in zip(maps, shapes)
    ]


def _forward_linearly(maps: Sequence[Tensor], winners: Sequence[Tensor], saved: Saved) -> Tensor:
    if winners:
        from .._geometry.taps import read_winners

        coordinates, indices, _ = saved.boxes.apart()
        if not saved.options.winners:
            winners = locate(winners, Boxes(coordinates.detach(), indices.detach()), saved.options)
        return read_winners(maps[0], winners[0], indices.detach())
    return forward(maps, saved.boxes, saved.options._replace(linear=True))[0]


def _copy_in_pieces(labels: Tensor, crops: Tensor, boxes: Boxes, options: Options) -> None:
    """For a convention whose cells are single pixels."""
    fill = torch.tensor(options.fill, dtype=torch.float64, device="cpu")
    whole = labels, crops, tensors.rounded_to(fill, crops.dtype)
    for source, target, bits in zip(*map(tensors.pieces_of, whole)):
        own = options._replace(fill=float(bits), dtype=target.dtype)
        backend_for(crops).forward([source], target, None, boxes, own)


class _Forward(Op):
    """Maps to crops, and to the winners if the options ask for them."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        arguments = operands[0], boxes.coordinates.shape[0], options
        crops = tensors.empty_crops(*arguments)
        return [crops, tensors.empty_winners(*arguments)] if options.winners else [crops]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        results = self.allocate(operands, boxes, options)
        winners = results[1] if options.winners else None
        if options.dtype is not None and options.dtype in tensors.COPIED_DTYPES:
            _copy_in_pieces(operands[0], results[0], boxes, options)
            return results
        backend_for(results[0]).forward(operands, results[0], winners, boxes, options)
        return results

    def for_backward(self, operands: Sequence[Tensor], options: Options) -> Options:
        if options.mode != Mode.MAX:
            return options
        return options._replace(winners=tensors.numbers_in_a_winner(operands[0], options))

    def to_onnx(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        from .onnx import export_forward

        return [export_forward(operands, boxes, options)]

    def save(
        self, operands: Sequence[Tensor], boxes: Boxes, options: Options, results: Sequence[Tensor]
    ) -> Saved:
        needs_maps = options.mode == Mode.MAX or options.box_grad
        kept = results[1:] if options.winners else operands if needs_maps else ()
        return Saved(kept, boxes, tensors.with_map_layouts(operands, options))

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        crops = [each for each in gradients[:1] if each is not None]
        arguments = saved.boxes, saved.options
        return (
            spread([*crops, *self._winners(saved)], *arguments) if to_operands else (),
            box_gradient([*crops, *saved.operands], *arguments)[0] if to_boxes else None,
        )

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        like = next((each for each in tangents if each is not None), saved.boxes.coordinates)
        maps = _with_zeros(tangents, like, saved.options)
        return [_forward_linearly(maps, self._winners(saved), saved)]

    @staticmethod
    def _winners(saved: Saved) -> list[Tensor]:
        return [saved.operands[0].detach()] if saved.options.mode == Mode.MAX else []


class _Spread(Op):
    """The gradient of the crops, and a maximum's winners, to the gradients of the maps."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return tensors.empty_maps(operands[0], options)

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        maps = self.allocate(operands, boxes, options)
        crops, winners = operands[0], operands[1] if len(operands) > 1 else None
        if winners is not None and not options.winners:
            kept = forward.for_backward([winners], options)
            winners = forward.compute([winners], boxes, kept)[1]
        backend_for(crops).spread(maps, crops, winners, boxes, options)
        return maps

    def save(
        self, operands: Sequence[Tensor], boxes: Boxes, options: Options, results: Sequence[Tensor]
    ) -> Saved:
        return Saved(operands, boxes, options)

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        crops, *winners = saved.operands
        maps = _with_zeros(gradients, crops, saved.options)
        return (
            [_forward_linearly(maps, winners, saved)] if to_operands else (),
            box_gradient([crops, *maps], saved.boxes, saved.options)[0] if to_boxes else None,
        )

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        crops, *winners = saved.operands
        tangent = crops.new_zeros(crops.shape) if tangents[0] is None else tangents[0]
        return spread([tangent, *winners], saved.boxes, saved.options)


class _Locate(Op):
    """Maps to the position of each maximum: [boxes, channels, axes, *size], or -1 for none."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [tensors.empty_winners(operands[0], boxes.coordinates.shape[0], options)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        (winners,) = self.allocate(operands, boxes, options)
        crops = tensors.empty_crops(operands[0], len(winners), options)
        backend_for(winners).forward(operands, crops, winners, boxes, options)
        return [winners]


class _BoxGradient(Op):
    """The gradient of the crops, and the maps, to the gradient of the boxes."""

    keeps_channels_apart = False

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [boxes.coordinates.new_empty(boxes.coordinates.shape)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        (result,) = self.allocate(operands, boxes, options)
        backend_for(result).box_gradient(operands[1:], operands[0], result, boxes, options)
        return [result]


# Exported programs store the first names. In a profile, the second follow the public function's.
forward = _Forward("sample", "")
spread = _Spread("spread", "_backward")
locate = _Locate("locate", "_locate")
box_gradient = _BoxGradient("box_gradient", "_backward_to_boxes")
