"""Makes an op work with autograd, torch.func, torch.compile and torch.export. Written once.

Each op is registered twice. The inner one is opaque: it has a kernel and a fake, and is what
compiled and decomposed programs hold. The outer one applies an autograd.Function around it, because
`register_autograd` alone has no forward mode and does not work under torch.func.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._core.options import MAX_MAP_SIDE, SCHEMA, Boxes, Options, from_schema
from .eager import is_being_exported_to_onnx, is_plain, is_profiling

MaybeTensors = Sequence[Tensor | None]


@dataclass(frozen=True)
class Saved:
    """What an op's derivatives are computed from."""

    operands: Sequence[Tensor]
    boxes: Boxes
    options: Options


class Op:
    """A function of (operands, boxes, options) that returns a list of tensors."""

    # Whether channels are independent, so that vmap can lay its batch along them.
    keeps_channels_apart = True

    def __init__(self, name: str, suffix: str) -> None:
        self.name, self.suffix, names = name, suffix, (f"_{name}", f"_{name}_kernel")
        # If the package is imported a second time, the first import's kernels go on serving.
        if not hasattr(torch.ops.roi_ops, names[0]):
            self.library = _register(self, *names)
        self.outer, self.inner = (getattr(torch.ops.roi_ops, each).default for each in names)

    def allocate(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        raise NotImplementedError

    def compute(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        raise NotImplementedError

    def to_onnx(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no ONNX form")

    def for_backward(self, operands: Sequence[Tensor], options: Options) -> Options:
        """Options for a call that autograd records. If new, they add a last result to `save`."""
        return options

    def save(
        self, operands: Sequence[Tensor], boxes: Boxes, options: Options, results: Sequence[Tensor]
    ) -> Saved:
        return Saved((), boxes, options)

    def backward(
        self, saved: Saved, gradients: MaybeTensors, to_operands: bool, to_boxes: bool
    ) -> tuple[MaybeTensors, Tensor | None]:
        """The gradients to the leading operands and to the boxes. One of `gradients` is given."""
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")

    def jvp(self, saved: Saved, tangents: MaybeTensors) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")

    def run(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        if not is_profiling():
            return self.compute(operands, boxes, options)
        with torch.profiler.record_function(f"roi_ops::{options.name}{self.suffix}"):
            return self.compute(operands, boxes, options)

    def __call__(self, operands: Sequence[Tensor], boxes: Boxes, options: Options) -> list[Tensor]:
        if not is_plain((*operands, *boxes)):
            # Sizes that depend on data can be traced here, but not inside an op.
            if not torch.compiler.is_dynamo_compiling() and is_being_exported_to_onnx(
                operands, boxes
            ):
                return self.to_onnx(operands, boxes, options)
            return self.outer(list(operands), *boxes.apart(), *options.for_schema())
        for tensor in (*operands, boxes.coordinates):
            if tensor.requires_grad and torch.is_grad_enabled():
                inputs = boxes.apart() if options.box_grad else boxes
                return list(RoiOp.apply(_Call(self, options, True, True), *inputs, *operands))
        return (self.run if is_profiling() else self.compute)(operands, boxes, options)


@dataclass(frozen=True)
class _Call:
    """Not a tuple, which torch.func would take apart."""

    op: Op
    options: Options
    recorded: bool = False  # by autograd
    plain: bool = False


def _split(values: Sequence[Any]) -> tuple[Sequence[Any], Boxes]:
    """Operands and boxes, or anything known of each, from a Function's order: the boxes first."""
    return values[3:], Boxes(*values[:3])


def _unpack(arguments: Sequence[Any]) -> tuple[Sequence[Any], Boxes, Options]:
    """The same from the order of SCHEMA."""
    return arguments[0], Boxes(*arguments[1:4]), from_schema(arguments[4:])


def _forward(call: _Call, *tensors: Any) -> tuple[Tensor, ...]:
    operands, boxes = _split(tensors)
    if call.plain:
        return tuple(call.op.run(operands, boxes, call.options))
    return tuple(call.op.inner(list(operands), *boxes, *call.options.for_schema()))


def _remember(
    ctx: Any,
    op: Op,
    operands: Sequence[Tensor],
    boxes: Boxes,
    options: Options,
    results: Sequence[Tensor],
) -> None:
    saved = op.save(operands, boxes, options, results)
    ctx.op, ctx.options, ctx.operand_count = op, saved.options, len(operands)
    ctx.save_for_backward(*saved.boxes, *saved.operands)
    ctx.save_for_forward(*saved.boxes, *saved.operands)
    ctx.set_materialize_grads(False)


def _recall(ctx: Any) -> Saved:
    return Saved(*_split(ctx.saved_tensors), ctx.options)


def _backward(
    ctx: Any, gradients: MaybeTensors, operand_needs: Sequence[bool], box_needs: Boxes
) -> tuple[list[Tensor | None], Tensor | None]:
    operands, boxes = (), None
    if any(gradient is not None for gradient in gradients):
        to_boxes = bool(box_needs.coordinates) and ctx.options.box_grad
        operands, boxes = ctx.op.backward(_recall(ctx), gradients, any(operand_needs), to_boxes)
    return [*operands, *[None] * (ctx.operand_count - len(operands))], boxes


class _Derivatives(torch.autograd.Function):
    """Inputs: a _Call, the three tensors of Boxes, then the operands."""

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        operands, boxes = _backward(ctx, gradients, *_split(ctx.needs_input_grad[1:]))
        return None, boxes, None, None, *operands

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        operands, boxes = _split(tangents[1:])
        if ctx.options.box_grad and boxes.coordinates is not None:
            raise NotImplementedError("roi_ops: derivatives to boxes exist in reverse mode only")
        return tuple(ctx.op.jvp(_recall(ctx), operands))


class RoiOp(_Derivatives):
    """The cheaper style, for everything but torch.func. Users see its name in `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> Any:
        op, (operands, boxes) = call.op, _split(tensors)
        options = op.for_backward(operands, call.options) if call.recorded else call.options
        as_asked = options is call.options
        results = _forward(call if as_asked else _Call(op, options, True, call.plain), *tensors)
        _remember(ctx, op, operands, boxes, options, results)
        return results if as_asked else results[:-1]


class _TransformableFunction(_Derivatives):
    forward = staticmethod(_forward)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _remember(ctx, inputs[0].op, *_split(inputs[1:]), inputs[0].options, output)

    @staticmethod
    def vmap(info: Any, in_dims: Sequence[int | None], call: _Call, *tensors: Any) -> Any:
        batch, dims = info.batch_size, in_dims[1:]
        pairs = list(zip(tensors, dims))
        if batch == 0:  # one call on zeros gives the shapes, and keeps the graph
            zeros = [each if dim is None else each.sum(dim).to(each.dtype) for each, dim in pairs]
            return tuple(each[None][:0] for each in call.op(*_split(zeros), call.options)), 0
        if call.op.keeps_channels_apart and all(dim is None for dim in _split(dims)[1]):
            return _vmap_along_channels(batch, call, _split(pairs)[0], _split(tensors)[1]), 1
        slices = (
            [t if dim is None else t.select(dim, i) for t, dim in pairs] for i in range(batch)
        )
        results = [call.op(*_split(each), call.options) for each in slices]
        return tuple(torch.stack(outputs) for outputs in zip(*results)), 0


def _vmap_along_channels(
    batch: int, call: _Call, pairs: Sequence[tuple[Tensor, int | None]], boxes: Boxes
) -> tuple[Tensor, ...]:
    operands = [
        t.unsqueeze(1).expand(-1, batch, *t.shape[1:]) if dim is None else t.movedim(dim, 1)
        for t, dim in pairs
    ]
    rank = len(call.options.size) + 2
    shapes = [n * batch if i % rank == 1 else n for i, n in enumerate(call.options.map_shapes)]
    options = call.options._replace(map_shapes=shapes)
    outputs = call.op([each.flatten(1, 2) for each in operands], boxes, options)
    return tuple(each.unflatten(1, (batch, each.shape[1] // batch)) for each in outputs)


def _check_sizes(operands: Sequence[Tensor], boxes: Boxes) -> None:
    """Those that a compiled or exported program may not know until it runs."""
    count = len(boxes.coordinates)
    for name, each in ("indices", boxes.indices), ("levels", boxes.levels):
        if each is not None and len(each) != count:
            raise ValueError(
                f"{name} has {len(each)} entries, expected {count}: one for each of boxes"
            )
    for each in operands:
        if max(each.shape[2:]) > MAX_MAP_SIDE or (count and 0 in each.shape[2:]):
            raise ValueError(f"a map has shape {list(each.shape)}, expected sides of 1 to 2^24")


def _register(op: Op, outer: str, inner: str) -> torch.library.Library:
    def applying(function: type[_Derivatives]) -> Any:
        def kernel(*arguments: Any) -> list[Tensor]:
            operands, boxes, options = _unpack(arguments)
            if is_being_exported_to_onnx(operands, boxes):
                return op.to_onnx(operands, boxes, options)
            recorded = torch.is_grad_enabled() and any(each.requires_grad for each in operands)
            return list(function.apply(_Call(op, options, recorded), *boxes, *operands))

        return kernel

    def inner_kernel(*arguments: Any) -> list[Tensor]:
        operands, boxes, options = _unpack(arguments)
        # A tangent gets this far only past `register_autograd`, which would drop it in silence.
        if any(forward_ad.unpack_dual(each).tangent is not None for each in operands):
            raise NotImplementedError("roi_ops: for a decomposed program, use torch.func.jvp")
        _check_sizes(operands, boxes)
        return op.run(operands, boxes, options)

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        _remember(ctx, op, *_unpack(inputs), output)

    def backward(ctx: Any, gradients: MaybeTensors) -> tuple[Any, ...]:
        needs = ctx.needs_input_grad
        # The result must nest as the inputs do, and an empty list counts as a list of tensors.
        rest = [[None] * len(need) if isinstance(need, list) else None for need in needs[2:]]
        return *_backward(ctx, gradients, needs[0], Boxes(*needs[1:4])), *rest

    library = torch.library.Library("roi_ops", "FRAGMENT")
    library.define(outer + SCHEMA)
    library.define(inner + SCHEMA)
    library.impl(outer, applying(RoiOp), "CompositeImplicitAutograd")
    library.impl(inner, inner_kernel, "CompositeExplicitAutograd")
    torch.library.register_fake(
        f"roi_ops::{inner}", lambda *args: op.allocate(*_unpack(args)), lib=library
    )
    torch.library.register_autograd(
        f"roi_ops::{inner}", backward, setup_context=setup_context, lib=library
    )
    for name in (outer, inner):
        # A private key: without it, torch.func raises and the rest works.
        with contextlib.suppress(RuntimeError):
            library.impl(name, applying(_TransformableFunction), "FuncTorchDynamicLayerFrontMode")
    return library
