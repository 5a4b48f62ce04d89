"""The four ops behind every public function, and their derivatives.

`forward` is linear in the maps and `spread` is its transpose, so each is the other's derivative. A
maximum is linear too, once the forward map has fixed which samples win.
"""

from collections.abc import Sequence

from torch import Tensor

from .._backends.choice import backend_for
from .._core import tensors
from .._core.conventions import Mode
from .._core.options import Boxes, Options
from .wiring import MaybeTensors, Op, Saved


def _with_zeros(maps: MaybeTensors, like: Tensor, options: Options) -> list[Tensor]:
    shapes = tensors.map_shapes(options)
    return [like.new_zeros(shape) if each is None else each for each, shape in zip(maps, shapes)]


def _forward_linearly(
    maps: Sequence[Tensor], forward_map: Sequence[Tensor], saved: Saved
) -> Tensor:
    if forward_map:
        from .._geometry.taps import read_winners

        coordinates, indices, _ = saved.boxes.apart()
        (winners,) = locate(
            forward_map, Boxes(coordinates.detach(), indices.detach()), saved.options
        )
        return read_winners(maps[0], winners, indices.detach())
    return forward(maps, saved.boxes, saved.options._replace(linear=True))[0]


class _Forward(Op):
    """Maps to crops."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [tensors.empty_crops(operands[0], boxes.coordinates.shape[0], options)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        crops = tensors.empty_crops(operands[0], boxes.coordinates.shape[0], options)
        backend_for(crops).forward(operands, crops, boxes, options)
        return [crops]

    def to_onnx(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        from .onnx import export_forward

        return [export_forward(operands, boxes, options)]

    def save(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> Saved:
        needs_maps = options.mode == Mode.MAX or options.box_grad
        return Saved(
            operands if needs_maps else (), boxes, tensors.with_map_layouts(operands, options)
        )

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        crops = [each for each in gradients if each is not None]
        arguments = saved.boxes, saved.options
        return (
            spread([*crops, *self._forward_map(saved)], *arguments) if to_operands else (),
            box_gradient([*crops, *saved.operands], *arguments)[0] if to_boxes else None,
        )

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        like = next((each for each in tangents if each is not None), saved.boxes.coordinates)
        maps = _with_zeros(tangents, like, saved.options)
        return [_forward_linearly(maps, self._forward_map(saved), saved)]

    @staticmethod
    def _forward_map(saved: Saved) -> list[Tensor]:
        return [saved.operands[0].detach()] if saved.options.mode == Mode.MAX else []


class _Spread(Op):
    """The gradient of the crops, and a maximum's forward map, to the gradients of the maps."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return tensors.empty_maps(operands[0], options)

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        maps = self.allocate(operands, boxes, options)
        forward_map = operands[1] if len(operands) > 1 else None
        backend_for(operands[0]).spread(maps, operands[0], forward_map, boxes, options)
        return maps

    def save(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> Saved:
        return Saved(operands, boxes, options)

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        crops, *forward_map = saved.operands
        maps = _with_zeros(gradients, crops, saved.options)
        return (
            [_forward_linearly(maps, forward_map, saved)] if to_operands else (),
            box_gradient([crops, *maps], saved.boxes, saved.options)[0] if to_boxes else None,
        )

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        crops, *forward_map = saved.operands
        tangent = crops.new_zeros(crops.shape) if tangents[0] is None else tangents[0]
        return spread([tangent, *forward_map], saved.boxes, saved.options)


class _Locate(Op):
    """Maps to the position of each maximum: [boxes, channels, axes, *size], or -1 for none."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [tensors.empty_winners(operands[0], boxes.coordinates.shape[0], options)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        (winners,) = self.allocate(operands, boxes, options)
        backend_for(winners).locate(operands[0], winners, boxes, options)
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
