"""The paste as an op, and its transpose.

Their operands end with the crops, and then with the alpha if there is one, which has no channels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._arguments.pastes import check_alpha_range
from .._backends.choice import backend_for
from .._backends.native.passes import NativeBackend
from .._core.call import Call, Pass
from .._core.errors import check_count
from .._core.options import sum_dtype
from .._geometry.finish import as_result
from .blending import dtype_of_sums
from .op import Gradients, MaybeTensors, Op
from .paste_tiles import Paste, paste_in_tiles, take_back_in_tiles
from .registration import register


def _apart(call: Call) -> tuple[Sequence[Tensor], Paste]:
    """The operands before the crops, and the rest of the call."""
    *leading, last = call.operands
    if last.ndim == len(call.options.size) + 2:
        return leading, Paste(last, None, call.boxes, call.options)
    return leading[:-1], Paste(leading[-1], last, call.boxes, call.options)


def write_into(images: Sequence[Any], given: Paste) -> None:
    (crops, alpha, boxes, options), first = given, images[0]
    backend = backend_for(first)
    if not isinstance(backend, NativeBackend):
        return paste_in_tiles(images, given)
    if len(crops) == 0:
        return
    if alpha is not None:
        check_alpha_range(alpha)
    if options.copies_pixels() and (alpha is None or alpha.dtype == torch.bool):
        if crops.dtype != first.dtype:  # the kernels can then copy their bits
            crops = as_result(crops, first.dtype)
    elif alpha is not None and alpha.is_cpu:  # whose quickest kernels read no other
        alpha = alpha.to(dtype_of_sums(crops, first.dtype))
    backend.paste(Call(images, boxes, options), crops, alpha)


def _or_zeros(gradients: MaybeTensors, shapes: Sequence[Sequence[int]]) -> list[Tensor]:
    like = next(each for each in gradients if each is not None)
    return [
        like.new_zeros(shape) if each is None else each for each, shape in zip(gradients, shapes)
    ]


class _Paste(Op):
    """From the images to new ones."""

    keeps_channels_apart = False

    def allocate(self, call: Call) -> list[Tensor]:
        return [torch.empty_like(each) for each in _apart(call)[0]]

    def compute(self, call: Call) -> list[Tensor]:
        images, given = _apart(call)
        check_count("crops", len(given.crops), len(call.boxes.coordinates))
        results = [each.clone() for each in images]
        write_into(results, given)
        return results

    def to_onnx(self, call: Call) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {call.options.name} has no ONNX form")

    def save(self, call: Call, results: Sequence[Tensor]) -> Call:
        """Only the gradient to alpha depends on the images."""
        images, given = _apart(call)
        needs_images = given.alpha is not None and given.alpha.requires_grad
        kept = call.operands if needs_images else call.operands[len(images) :]
        back = Pass(
            map_shapes=[each.shape for each in images], maps_channels_last=[False] * len(images)
        )
        return Call(kept, call.boxes, call.options, back)

    def backward(
        self, saved: Call, gradients: MaybeTensors, *, to_operands: bool, to_boxes: bool
    ) -> Gradients:
        arriving = _or_zeros(gradients, saved.this_pass.map_shapes)
        back = Call([*arriving, *saved.operands], saved.boxes, saved.options, saved.this_pass)
        return Gradients(take_back(back), coordinates=None)


class _TakeBack(Op):
    """From the gradients of a paste's results, and what it saved, to those of its operands."""

    keeps_channels_apart = False

    def allocate(self, call: Call) -> list[Tensor]:
        (leading, given), shapes = _apart(call), list(call.this_pass.map_shapes)
        has_images = len(leading) > len(shapes)
        shapes.append(given.crops.shape)
        if has_images:
            shapes.append(call.operands[-1].shape)
        return [leading[0].new_empty(each, dtype=sum_dtype(leading[0].dtype)) for each in shapes]

    def compute(self, call: Call) -> list[Tensor]:
        (leading, given), count = _apart(call), len(call.this_pass.map_shapes)
        results = self.allocate(call)
        gradients = [each.copy_(arriving) for each, arriving in zip(results, leading[:count])]
        take_back_in_tiles(gradients, leading[count:], given, *results[count:])
        return results

    def save(self, call: Call, results: Sequence[Tensor]) -> Call:
        count = len(call.this_pass.map_shapes)
        return Call(call.operands[count:], call.boxes, call.options, call.this_pass)

    def backward(
        self, saved: Call, gradients: MaybeTensors, *, to_operands: bool, to_boxes: bool
    ) -> Gradients:
        """With a fixed alpha a paste is linear, so this is a paste again."""
        images, given = _apart(saved)
        if images:
            raise NotImplementedError(
                "roi_ops: a paste has no second derivative if alpha has a first"
            )
        operands = _or_zeros(gradients, [*saved.this_pass.map_shapes, given.crops.shape])
        again = Call([*operands, *saved.operands[1:]], saved.boxes, saved.options)
        return Gradients(paste_op(again), coordinates=None)


# Exported programs store these names.
paste_op = _Paste("paste", profile_suffix="")
take_back = _TakeBack("take_back", profile_suffix="_backward")
for _op in paste_op, take_back:
    register(_op)
