"""An internal op, and its way through autograd.

Autograd sees only the tensors that are inputs by themselves. So the inputs of the Functions here
are a Request, the three tensors of Boxes, and then each operand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.call import Boxes, Call, Pass
from .._core.options import Options
from .._core.subclasses import as_plain
from .._core.watchers import is_being_exported_to_onnx, is_plain, is_profiling
from . import stored, vmap

MaybeTensors = Sequence[Tensor | None]


class Gradients(NamedTuple):
    operands: MaybeTensors  # to the leading ones; the others get none
    coordinates: Tensor | None


def needs_gradient(call: Call) -> bool:
    for each in call.operands:
        if each.requires_grad:
            return torch.is_grad_enabled()
    return call.boxes.coordinates.requires_grad and torch.is_grad_enabled()


class Op:
    """A function from a Call to a list of tensors."""

    # Whether channels are independent, so that vmap can lay its batch along them.
    keeps_channels_apart = True

    # Its two forms in torch.ops, which exist for as long as their library. See registration.py.
    outer: Any
    inner: Any
    library: torch.library.Library

    def __init__(self, name: str, profile_suffix: str) -> None:
        self.name, self.profile_suffix = name, profile_suffix

    def __call__(self, call: Call) -> list[Tensor]:
        """Takes the shortest way that autograd, torch.func, compile and export allow."""
        operands, boxes = call.operands, call.boxes
        if not is_plain((*operands, *boxes)):
            # Sizes that depend on data can be traced here, but not inside an op.
            if not is_dynamo_compiling() and is_being_exported_to_onnx(operands, boxes):
                return self.to_onnx(call)
            return self.outer(*stored.to_arguments(call))
        if not needs_gradient(call):
            return self.compute_in_profile(call)
        request = Request(self, call.options, call.this_pass, is_recorded=True, is_plain=True)
        # A gradient to the boxes is one to their coordinates alone.
        tensors = boxes.apart() if call.options.box_grad else boxes
        return list(_record(request, *tensors, *operands))

    def allocate(self, call: Call) -> list[Tensor]:
        """The results, still empty. Compilers call this with fake tensors."""
        raise NotImplementedError

    def compute(self, call: Call) -> list[Tensor]:
        raise NotImplementedError

    def compute_in_profile(self, call: Call) -> list[Tensor]:
        """`compute`, under its name if a profiler is running."""
        if not is_profiling():
            return self.compute(call)
        with torch.profiler.record_function(f"roi_ops::{call.options.name}{self.profile_suffix}"):
            return self.compute(call)

    def to_onnx(self, call: Call) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no ONNX form")

    def for_backward(self, call: Call) -> Call:
        """The call to make if autograd records it. A new one adds a result, just for `save`."""
        return call

    def save(self, call: Call, results: Sequence[Tensor]) -> Call:
        """What `backward` and `jvp` get as `saved`. Its operands are the tensors to keep."""
        return Call((), call.boxes, call.options)

    def backward(
        self, saved: Call, gradients: MaybeTensors, *, to_operands: bool, to_boxes: bool
    ) -> Gradients:
        """At least one of `gradients` is not None."""
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")

    def jvp(self, saved: Call, tangents: MaybeTensors) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")


@dataclass(slots=True)
class Request:
    """All of a call but its tensors. It is no tuple, because torch.func would take that apart."""

    op: Op
    options: Options
    this_pass: Pass
    is_recorded: bool  # by autograd, so a backward pass may follow
    is_plain: bool  # nothing else watches, so it need not go through torch.ops

    def call_with(self, tensors: Sequence[Any]) -> Call:
        coordinates, indices, levels, *operands = tensors
        return Call(operands, Boxes(coordinates, indices, levels), self.options, self.this_pass)

    def run(self, call: Call) -> list[Tensor]:
        if self.is_plain:
            return self.op.compute_in_profile(call)
        return self.op.inner(*stored.to_arguments(call))


def remember(ctx: Any, op: Op, call: Call, results: Sequence[Tensor], for_jvp: bool = True) -> None:
    saved = op.save(call, results)
    ctx.op, ctx.options, ctx.this_pass = op, saved.options, saved.this_pass
    ctx.operand_count = len(call.operands)
    tensors = *saved.boxes, *saved.operands
    ctx.save_for_backward(*tensors)
    if for_jvp:
        ctx.save_for_forward(*tensors)
    ctx.set_materialize_grads(False)


def _recall(ctx: Any) -> Call:
    saved = ctx.saved_tensors
    return Call(saved[3:], Boxes(*saved[:3]), ctx.options, ctx.this_pass)


def gradients_of(
    ctx: Any, of_results: MaybeTensors, *, to_operands: bool, to_boxes: bool
) -> Gradients:
    """With an entry for every operand."""
    kinds = set(map(type, of_results))
    if kinds == {NoneType}:
        return Gradients([None] * ctx.operand_count, coordinates=None)
    if kinds != {Tensor}:
        of_results = [each if each is None else as_plain(each) for each in of_results]
    to_boxes = to_boxes and ctx.options.box_grad
    found = ctx.op.backward(_recall(ctx), of_results, to_operands=to_operands, to_boxes=to_boxes)
    if missing := ctx.operand_count - len(found.operands):
        return Gradients([*found.operands, *[None] * missing], found.coordinates)
    return found


class Derivatives(torch.autograd.Function):
    @staticmethod
    def backward(ctx: Any, *of_results: Tensor | None) -> Any:
        _request, to_boxes, _indices, _levels, *to_operands = ctx.needs_input_grad
        found = gradients_of(ctx, of_results, to_operands=any(to_operands), to_boxes=to_boxes)
        return None, found.coordinates, None, None, *found.operands

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        _request, of_boxes, _indices, _levels, *of_operands = tangents
        if ctx.options.box_grad and of_boxes is not None:
            raise NotImplementedError("roi_ops: derivatives to boxes exist in reverse mode only")
        return tuple(ctx.op.jvp(_recall(ctx), of_operands))


class RoiOp(Derivatives):
    """For everything but torch.func. Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, request: Request, *tensors: Any) -> Any:
        asked = request.call_with(tensors)
        call = request.op.for_backward(asked) if request.is_recorded else asked
        results = request.run(call)
        remember(ctx, request.op, call, results, for_jvp=not request.is_plain)
        return tuple(results if call is asked else results[:-1])


# `RoiOp.apply` first looks for torch.func's transforms, which a plain call has ruled out.
_record = super(torch.autograd.Function, RoiOp).apply  # type: ignore[misc]


class Transformable(Derivatives):
    """torch.func needs a Function in this style, with `setup_context`. It costs more to call."""

    @staticmethod
    def forward(request: Request, *tensors: Any) -> Any:
        return tuple(request.run(request.call_with(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        request, *tensors = inputs
        remember(ctx, request.op, request.call_with(tensors), output)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], request: Request, *tensors: Any) -> Any:
        _request, *dims = in_dims
        batch = vmap.Batch(
            size=info.batch_size,
            call=request.call_with(tensors),
            box_dims=dims[:3],
            operand_dims=dims[3:],
        )
        return vmap.over_batch(request.op, batch, request.op.keeps_channels_apart)
