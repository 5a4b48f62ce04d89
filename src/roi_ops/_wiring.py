"""Makes an op work with autograd, torch.func, torch.compile and torch.export. Written once.

Each op is registered twice. The inner one is opaque: it has a kernel and a fake, and is what
compiled and decomposed programs hold. The outer one applies an autograd.Function around it, because
`register_autograd` alone has no forward mode and does not work under torch.func.
"""

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _eager
from ._options import SCHEMA, Boxes, Options

MaybeTensors = Sequence[Tensor | None]

_LIBRARY = torch.library.Library("roi_ops", "DEF")


@dataclass(frozen=True)
class Saved:
    """What an op's derivatives are computed from."""

    operands: Sequence[Tensor]
    boxes: Boxes
    options: Options


class Op:
    """A function of (operands, boxes, options) that returns a list of tensors."""

    # Whether channels are independent, so that vmap can lay its batch along them.
    folds_batch_into_channels = False

    def __init__(self, name: str) -> None:
        self.name = name
        self.outer, self.inner = _register(self)

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        raise NotImplementedError

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        raise NotImplementedError

    def to_onnx(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no ONNX form")

    def save(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> Saved:
        return Saved((), boxes, options)

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        """The gradients to the leading operands and to the boxes. One of `gradients` is given."""
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")

    def __call__(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        if not _eager.is_plain((*operands, *boxes)):
            # Sizes that depend on data can be traced here, but not inside an op.
            if not torch.compiler.is_dynamo_compiling() and _exporting_to_onnx():
                return self.to_onnx(operands, boxes, options)
            return self.outer(list(operands), *boxes, *options)
        if torch.is_grad_enabled():
            for tensor in (*operands, boxes.coordinates):
                if tensor.requires_grad:
                    return list(_Function.apply(_Call(self, options, True), *boxes, *operands))
        return self.compute(operands, boxes, options)


@dataclass(frozen=True)
class _Call:
    """Not a tuple, which torch.func would take apart."""

    op: Op
    options: Options
    plain: bool = False


def _unpack(arguments: Sequence[Any]) -> tuple[Sequence[Tensor], Boxes, Options]:
    return arguments[0], Boxes(*arguments[1:4]), Options(*arguments[4:])


def _forward(call: _Call, *tensors: Any) -> tuple[Tensor, ...]:
    if call.plain:
        return tuple(call.op.compute(tensors[3:], Boxes(*tensors[:3]), call.options))
    return tuple(call.op.inner(list(tensors[3:]), *tensors[:3], *call.options))


def _remember(ctx: Any, op: Op, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> None:
    saved = op.save(operands, boxes, options)
    ctx.op, ctx.options, ctx.operand_count = op, saved.options, len(operands)
    ctx.save_for_backward(*saved.boxes, *saved.operands)
    ctx.save_for_forward(*saved.boxes, *saved.operands)
    ctx.set_materialize_grads(False)


def _recall(ctx: Any) -> Saved:
    tensors = ctx.saved_tensors
    return Saved(tensors[3:], Boxes(*tensors[:3]), ctx.options)


def _backward(
    ctx: Any, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
) -> tuple[list[Tensor | None], Tensor | None]:
    operands, boxes = (), None
    if any(gradient is not None for gradient in gradients):
        to_boxes = to_boxes and ctx.options.box_grad
        operands, boxes = ctx.op.backward(_recall(ctx), gradients, to_operands, to_boxes)
    return [*operands, *[None] * (ctx.operand_count - len(operands))], boxes


class _Derivatives(torch.autograd.Function):
    """Inputs: a _Call, the three tensors of Boxes, then the operands."""

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        needs = ctx.needs_input_grad
        operands, boxes = _backward(ctx, gradients, any(needs[4:]), needs[1])
        return None, boxes, None, None, *operands

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        if ctx.options.box_grad and tangents[1] is not None:
            raise NotImplementedError("roi_ops: derivatives to boxes exist in reverse mode only")
        return tuple(ctx.op.jvp(_recall(ctx), tangents[4:]))


class _Function(_Derivatives):
    """The cheaper style, for everything but torch.func."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> Any:
        _remember(ctx, call.op, tensors[3:], Boxes(*tensors[:3]), call.options)
        return _forward(call, *tensors)


class _TransformableFunction(_Derivatives):
    forward = staticmethod(_forward)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _remember(ctx, inputs[0].op, inputs[4:], Boxes(*inputs[1:4]), inputs[0].options)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], call: _Call, *tensors: Any) -> Any:
        dims = in_dims[1:]
        if call.op.folds_batch_into_channels and all(dim is None for dim in dims[:3]):
            return _vmap_along_channels(info.batch_size, dims[3:], call, *tensors), 1
        results = []
        for i in range(info.batch_size):
            one = [each if dim is None else each.select(dim, i) for each, dim in zip(tensors, dims)]
            results.append(call.op(one[3:], Boxes(*one[:3]), call.options))
        return tuple(torch.stack(outputs) for outputs in zip(*results)), 0


def _vmap_along_channels(
    batch: int, dims: Sequence[int | None], call: _Call, *tensors: Any
) -> tuple[Tensor, ...]:
    operands = [
        each.unsqueeze(1).expand(-1, batch, *each.shape[1:])
        if dim is None
        else each.movedim(dim, 1)
        for each, dim in zip(tensors[3:], dims)
    ]
    rank = len(call.options.size) + 2
    shapes = [n * batch if i % rank == 1 else n for i, n in enumerate(call.options.map_shapes)]
    options = call.options._replace(map_shapes=shapes)
    outputs = call.op([each.flatten(1, 2) for each in operands], Boxes(*tensors[:3]), options)
    return tuple(each.unflatten(1, (batch, each.shape[1] // batch)) for each in outputs)


def _exporting_to_onnx() -> bool:
    onnx = sys.modules.get("torch.onnx")  # too slow to import, and no export runs without it
    return onnx is not None and onnx.is_in_onnx_export()


def _register(op: Op) -> tuple[Any, Any]:
    outer, inner = f"_{op.name}", f"_{op.name}_kernel"

    def applying(function: type[_Derivatives]) -> Any:
        def kernel(*arguments: Any) -> list[Tensor]:
            operands, boxes, options = _unpack(arguments)
            if _exporting_to_onnx():
                return op.to_onnx(operands, boxes, options)
            return list(function.apply(_Call(op, options), *boxes, *operands))

        return kernel

    def inner_kernel(*arguments: Any) -> list[Tensor]:
        operands, boxes, options = _unpack(arguments)
        # A tangent gets this far only past `register_autograd`, which would drop it in silence.
        if any(forward_ad.unpack_dual(each).tangent is not None for each in operands):
            raise NotImplementedError("roi_ops: for a decomposed program, use torch.func.jvp")
        return op.compute(operands, boxes, options)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        _remember(ctx, op, *_unpack(inputs))

    def backward(ctx: Any, gradients: MaybeTensors) -> tuple[Any, ...]:
        needs = ctx.needs_input_grad
        # The result must nest as the inputs do, and an empty list counts as a list of tensors.
        rest = [[None] * len(need) if isinstance(need, list) else None for need in needs[2:]]
        return *_backward(ctx, gradients, any(needs[0]), needs[1]), *rest

    _LIBRARY.define(outer + SCHEMA)
    _LIBRARY.define(inner + SCHEMA)
    _LIBRARY.impl(outer, applying(_Function), "CompositeImplicitAutograd")
    _LIBRARY.impl(inner, inner_kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(
        f"roi_ops::{inner}", lambda *args: op.allocate(*_unpack(args)), lib=_LIBRARY
    )
    torch.library.register_autograd(
        f"roi_ops::{inner}", backward, setup_context=setup_context, lib=_LIBRARY
    )
    for name in (outer, inner):
        # A private key: without it, torch.func raises and the rest works.
        with contextlib.suppress(RuntimeError):
            _LIBRARY.impl(name, applying(_TransformableFunction), "FuncTorchDynamicLayerFrontMode")
    return getattr(torch.ops.roi_ops, outer).default, getattr(torch.ops.roi_ops, inner).default
