"""The four ops behind every public function, and their derivatives.

`sample` is linear in the maps and `spread` is its transpose, so each is the other's derivative. A
maximum is linear too, once a guide map has fixed which samples win.
"""

from collections.abc import Sequence

from torch import Tensor

from . import _tensors
from ._backends import backend_for
from ._options import Boxes, Mode, Options
from ._wiring import MaybeTensors, Op, Saved


def _with_zeros(maps: MaybeTensors, like: Tensor, options: Options) -> list[Tensor]:
    shapes = _tensors.map_shapes(options)
    return [like.new_zeros(shape) if each is None else each for each, shape in zip(maps, shapes)]


def _sample_linearly(maps: Sequence[Tensor], guide: Sequence[Tensor], saved: Saved) -> Tensor:
    if guide:
        from ._geometry.taps import read_winners

        boxes = Boxes(saved.boxes.coordinates.detach(), saved.boxes.indices.detach())
        return read_winners(maps[0], locate(guide, boxes, saved.options)[0], boxes.indices)
    return sample(maps, saved.boxes, saved.options._replace(linear=True))[0]


class _Sample(Op):
    """Maps to crops."""

    folds_batch_into_channels = True

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [_tensors.empty_crops(operands[0], boxes.coordinates.shape[0], options)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        outputs = self.allocate(operands, boxes, options)
        backend_for(outputs[0]).sample(operands, outputs[0], None, boxes, options)
        return outputs

    def to_onnx(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        from ._onnx import export_sample

        return [export_sample(operands, boxes, options)]

    def save(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> Saved:
        needs_maps = options.mode == Mode.MAX or options.box_grad
        return Saved(operands if needs_maps else (), boxes, _tensors.describing(operands, options))

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        crops = [each for each in gradients if each is not None]
        arguments = saved.boxes, saved.options
        return (
            spread([*crops, *self._guide(saved)], *arguments) if to_operands else (),
            box_gradient([*crops, *saved.operands], *arguments)[0] if to_boxes else None,
        )

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        like = next((each for each in tangents if each is not None), saved.boxes.coordinates)
        maps = _with_zeros(tangents, like, saved.options)
        return [_sample_linearly(maps, self._guide(saved), saved)]

    @staticmethod
    def _guide(saved: Saved) -> list[Tensor]:
        return [saved.operands[0].detach()] if saved.options.mode == Mode.MAX else []


class _Spread(Op):
    """The gradient of the crops, and for a maximum its guide, to the gradients of the maps."""

    folds_batch_into_channels = True

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return _tensors.empty_maps(operands[0], options)

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        maps = self.allocate(operands, boxes, options)
        guide = operands[1] if len(operands) > 1 else None
        backend_for(operands[0]).spread(maps, operands[0], guide, boxes, options)
        return maps

    def save(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> Saved:
        return Saved(operands, boxes, options)

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        crops, *guide = saved.operands
        maps = _with_zeros(gradients, crops, saved.options)
        return (
            [_sample_linearly(maps, guide, saved)] if to_operands else (),
            box_gradient([crops, *maps], saved.boxes, saved.options)[0] if to_boxes else None,
        )

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        crops, *guide = saved.operands
        tangent = crops.new_zeros(crops.shape) if tangents[0] is None else tangents[0]
        return spread([tangent, *guide], saved.boxes, saved.options)


class _Locate(Op):
    """Maps to the position of each maximum: [boxes, channels, axes, *size], or -1 for none."""

    folds_batch_into_channels = True

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [_tensors.empty_winners(operands[0], boxes.coordinates.shape[0], options)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [_tensors.find_winners(backend_for(operands[0]).sample, operands[0], boxes, options)]


class _BoxGradient(Op):
    """The gradient of the crops, and the maps, to the gradient of the boxes."""

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        return [boxes.coordinates.new_empty(boxes.coordinates.shape)]

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        (result,) = self.allocate(operands, boxes, options)
        backend_for(result).box_gradient(operands[1:], operands[0], result, boxes, options)
        return [result]


sample = _Sample("sample")
spread = _Spread("spread")
locate = _Locate("locate")
box_gradient = _BoxGradient("box_gradient")
