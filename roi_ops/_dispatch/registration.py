"""Puts an op into torch.ops, where transforms, compilers and exporters can see it.

Each op is there twice. The inner one is opaque: it has a kernel and a fake, and is what compiled
and decomposed programs hold. The outer one applies an autograd Function around it, because
`register_autograd` alone has no forward mode and does not work under torch.func.
"""

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._core.call import Boxes, Call
from .._core.errors import check_count, check_map_size
from .._core.subclasses import as_plain
from .._core.watchers import is_being_exported_to_onnx
from . import stored
from .op import Derivatives, MaybeTensors, Op, Request, RoiOp, Transformable, gradients_of, remember


def _outer_kernel(op: Op, function: type[Derivatives], *arguments: Any) -> list[Tensor]:
    call = stored.from_arguments(arguments)
    if is_being_exported_to_onnx(call.operands, call.boxes):
        return op.to_onnx(call)
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in call.operands)
    request = Request(op, call.options, call.this_pass, is_recorded=is_recorded, is_plain=False)
    return list(function.apply(request, *call.boxes, *call.operands))


def _without_subclasses(call: Call) -> Call:
    """A stored program hands over whatever it is called with."""
    coordinates, indices, levels = call.boxes.apart()
    boxes = Boxes(
        as_plain(coordinates), as_plain(indices), None if levels is None else as_plain(levels)
    )
    return Call([as_plain(each) for each in call.operands], boxes, call.options, call.this_pass)


def _inner_kernel(op: Op, *arguments: Any) -> list[Tensor]:
    call = _without_subclasses(stored.from_arguments(arguments))
    # A tangent gets this far only past `register_autograd`, which would drop it in silence.
    if any(forward_ad.unpack_dual(each).tangent is not None for each in call.operands):
        raise NotImplementedError("roi_ops: for a decomposed program, use torch.func.jvp")
    # A compiled or exported program may not have known these sizes before it ran.
    coordinates, indices, levels = call.boxes.apart()
    check_count("indices", len(indices), len(coordinates))
    if levels is not None:
        check_count("levels", len(levels), len(coordinates))
    for each in call.operands:
        check_map_size("a map", each, len(coordinates), call.options)
    return op.compute_in_profile(call)


def _inner_backward(ctx: Any, of_results: MaybeTensors) -> tuple[Any, ...]:
    to_operands, to_boxes, *to_others = ctx.needs_input_grad
    found = gradients_of(ctx, of_results, to_operands=any(to_operands), to_boxes=to_boxes)
    # The result must nest as the inputs do, and an empty list counts as a list of tensors.
    nones = [[None] * len(each) if isinstance(each, list) else None for each in to_others]
    return found.operands, found.coordinates, *nones


def _define(op: Op, outer: str, inner: str) -> torch.library.Library:
    def fake(*arguments: Any) -> list[Tensor]:
        return op.allocate(stored.from_arguments(arguments))

    def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        remember(ctx, op, stored.from_arguments(inputs), output)

    library = torch.library.Library("roi_ops", "FRAGMENT")
    library.define(outer + stored.SCHEMA)
    library.impl(outer, partial(_outer_kernel, op, RoiOp), "CompositeImplicitAutograd")

    library.define(inner + stored.SCHEMA)
    library.impl(inner, partial(_inner_kernel, op), "CompositeExplicitAutograd")
    torch.library.register_fake(f"roi_ops::{inner}", fake, lib=library)
    torch.library.register_autograd(
        f"roi_ops::{inner}", _inner_backward, setup_context=setup_context, lib=library
    )

    under_func = partial(_outer_kernel, op, Transformable)
    for name in (outer, inner):
        # A private key: without it, torch.func raises and the rest works.
        with contextlib.suppress(RuntimeError):
            library.impl(name, under_func, "FuncTorchDynamicLayerFrontMode")
    return library


def register(op: Op) -> None:
    outer, inner = f"_{op.name}", f"_{op.name}_kernel"
    # If the package is imported a second time, the first import's kernels go on serving.
    if not hasattr(torch.ops.roi_ops, outer):
        op.library = _define(op, outer, inner)
    op.outer = getattr(torch.ops.roi_ops, outer).default
    op.inner = getattr(torch.ops.roi_ops, inner).default
