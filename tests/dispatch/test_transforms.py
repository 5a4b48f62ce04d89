"""Eager PyTorch: torch.func, autocast, meta tensors, tracing, checkpointing."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import roi_ops
from roi_ops._core.call import Boxes, Call
from roi_ops._core.conventions import Convention, Mode
from roi_ops._core.options import Options
from roi_ops._core.tensors import pass_back_to
from roi_ops._dispatch import ops, stored

from ..catalog import BY_NAME, every_engine, ops_with_box_grad, some_ops
from ..helpers import assert_matches, assert_same_function, channels_last, with_gradient
from ..programs import PROGRAMS, every_program


@every_program
def test_func_grad_vmap_and_jvp(program):
    x, boxes, indices = program.inputs(dtype=torch.float64)
    tangent = torch.randn_like(x)

    def run(x):
        return program(x, boxes, indices).double()

    def loss(x, boxes):
        return program(x, boxes, indices).double().square().sum()

    def eager_gradient(x, boxes):
        return with_gradient(lambda x: loss(x, boxes), x, torch.ones(()))[1]

    # For a map that is piecewise linear, a small central difference is exact but for rounding.
    # crop_masks rounds its result to float32, but is linear, so any step will do.
    step, tolerance = (1.0, 1e-5) if program.name == "crop_masks" else (1e-6, 1e-7)
    difference = (run(x + step * tangent) - run(x - step * tangent)) / (2 * step)
    torch.testing.assert_close(
        torch.func.jvp(run, (x,), (tangent,))[1], difference, rtol=0, atol=tolerance
    )

    maps, tables = torch.stack([x, tangent]), torch.stack([boxes, boxes * 0.9])
    assert_matches(
        torch.vmap(run, in_dims=2)(maps.movedim(0, 2)), torch.stack([run(x), run(tangent)])
    )
    gradient = torch.func.grad(loss)
    assert_matches(gradient(x, boxes), eager_gradient(x, boxes))
    assert_matches(torch.vmap(gradient, (0, None))(maps, boxes)[1], eager_gradient(tangent, boxes))
    assert_matches(torch.vmap(gradient)(maps, tables)[1], eager_gradient(tangent, tables[1]))


@every_engine
def test_vmap_over_an_empty_batch(op):
    x, boxes, indices = op.inputs()
    maps, tables = (each[None][:0].requires_grad_() for each in (x, boxes))
    for dims in (0, None), (None, 0), (0, 0):
        inputs = (x if dims[0] is None else maps), (boxes if dims[1] is None else tables)
        crops = torch.vmap(lambda x, boxes: op(x, boxes, indices), dims)(*inputs)
        assert crops.shape == (0, 5, 3, *op.size)
        gradient = torch.vmap(torch.func.grad(lambda x, b: op(x, b, indices).sum()), dims)(*inputs)
        assert gradient.shape == maps.shape
    assert torch.autograd.grad(crops.sum(), maps)[0].shape == maps.shape


@every_engine
def test_jacobians_and_hessian(op):
    x, boxes, indices = op.inputs(1, 2, (3, 4, 4)[-op.dims :], torch.float64)
    expected = torch.autograd.functional.jacobian(lambda x: op.reference(x, boxes, indices), x)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_matches(transform(lambda x: op(x, boxes, indices))(x), expected)
    hessian = torch.func.hessian(lambda x: op(x, boxes, indices).square().sum() / 2)(x)
    matrix = expected.reshape(-1, x.numel())
    assert_matches(hessian.reshape(x.numel(), -1), matrix.T @ matrix)


@ops_with_box_grad
def test_func_gradient_to_boxes(op):
    x, boxes, indices = op.inputs()

    def loss(boxes):
        return op(x, boxes, indices, box_grad=True).square().sum()

    got = torch.vmap(torch.func.grad(loss))(torch.stack([boxes * 0.9, boxes]))
    assert_matches(got[1], with_gradient(loss, boxes, torch.ones(()))[1])


@every_engine
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_autocast_keeps_the_maps_dtype(backend, op, dtype):
    x, boxes, indices = op.inputs(dtype=dtype, device=backend.device)
    ours = torch.autocast(backend.device, torch.bfloat16)(lambda x: op(x, boxes, indices))
    assert_same_function(ours, lambda x: op.reference(x, boxes, indices), x)


@every_program
def test_meta_tensors(program):
    x, boxes, indices = program.inputs()
    real = with_gradient(lambda x: program(x, boxes, indices), x)
    meta = with_gradient(lambda x: program(x, boxes.to("meta"), indices.to("meta")), x.to("meta"))
    for got, expected in zip(meta, real):
        assert (got.is_meta, got.shape, got.dtype) == (True, expected.shape, expected.dtype)


def assert_same_program(traced, program):
    x, boxes, indices = program.inputs(count=7)
    assert_same_function(
        lambda x: traced(x, boxes, indices), lambda x: program(x, boxes, indices), x
    )


class InliningTracer(torch.fx.Tracer):
    """Also enters modules that are made on the fly, as those of the programs are."""

    def call_module(self, module, forward, args, kwargs):
        return forward(*args, **kwargs)


@every_program
def test_fx_tracing(program):
    traced = torch.fx.GraphModule(program, InliningTracer().trace(program))
    assert_same_program(traced, program)


def test_fx_tracing_of_a_call_by_keywords():
    x, rois = torch.randn(1, 2, 5, 5), torch.tensor([[0.0, 1, 1, 3, 4]])
    traced = torch.fx.symbolic_trace(
        lambda x, rois: roi_ops.roi_pool(input=x, boxes=rois, output_size=1)
    )
    assert torch.equal(traced(x, rois), x[:, :, 1:5, 1:4].amax((2, 3), keepdim=True))


@every_program
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no torch.jit.trace")
@pytest.mark.filterwarnings("ignore:.*to a Python (list|integer)")
def test_jit_tracing(program):
    assert_same_program(torch.jit.trace(program, program.inputs()), program)


@every_program
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(program, reentrant):
    x, boxes, indices = program.inputs()
    _, expected = with_gradient(lambda x: program(x, boxes, indices).sum(), x, torch.ones(()))
    checkpoint(
        program, x.requires_grad_(), boxes, indices, use_reentrant=reentrant
    ).sum().backward()
    assert_matches(x.grad, expected)


def test_inference_mode_and_tensor_subclasses():
    class Tagged(torch.Tensor):
        pass

    op = BY_NAME["align"]
    x, boxes, indices = op.inputs()
    assert_matches(op(x.as_subclass(Tagged), boxes, indices), op.reference(x, boxes, indices))
    with torch.inference_mode():
        assert_matches(op(x, boxes, indices), op.reference(x, boxes, indices))


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["outer", "inner"])
@pytest.mark.parametrize("case", ["forward", "forward_max", "spread", "locate", "box_gradient"])
def test_opcheck(case, layer):
    x, coordinates, indices = BY_NAME["align"].inputs()
    maps, crops = [channels_last(x), x[:, :, ::2].clone()], torch.randn(5, 3, 2, 3)
    boxes = Boxes(coordinates, indices, indices.flip(0))
    options = Options(name="op", convention=Convention.ALIGNED, size=[2, 3], scales=[0.5] * 4)
    if case in ("forward_max", "locate"):
        maps, boxes = maps[:1], Boxes(coordinates, indices)
        options = options.but(mode=Mode.MAX, scales=[0.5] * 2)
    operands = {"spread": [crops], "box_gradient": [crops, *maps]}.get(case, maps)
    if case not in ("locate", "box_gradient"):
        operands = [each.detach().requires_grad_() for each in operands]
    op = getattr(getattr(ops, case.removesuffix("_max")), layer)
    call = Call(operands, boxes, options, pass_back_to(maps, options))
    results = torch.library.opcheck(op, tuple(stored.to_arguments(call)))
    assert set(results.values()) == {"SUCCESS"}


PROFILED_AS = {
    "crop": "crop_and_resize",
    "crop_3d": "crop_and_resize_3d",
    "legacy_crop": "CropAndResize",
    "legacy_align": "RoIAlign",
    "align": "roi_align",
    "align_3d": "roi_align_3d",
    "multiscale": "multiscale_roi_align",
    "pool": "roi_pool",
    "ps_pool": "ps_roi_pool",
    "ps_align": "ps_roi_align",
    "precise": "precise_roi_pool",
    "rotated": "roi_align_rotated",
    "crop_masks": "crop_masks",
    "paste_values": "paste_masks",
}


@pytest.mark.parametrize(("program", "name"), PROFILED_AS.items())
def test_a_profile_names_the_op(program, name, monkeypatch):
    program = PROGRAMS[program]
    x, boxes, indices = program.inputs()
    with torch.profiler.profile() as profile:
        program(x, boxes, indices)
        with_gradient(lambda x: program(x, boxes, indices), x)
    names = sorted(each.name for each in profile.events() if each.name.startswith("roi_ops::"))
    assert names == [f"roi_ops::{name}"] * 2 + [f"roi_ops::{name}_backward"]
    monkeypatch.delattr(torch.profiler, "record_function")  # which only a profile may pay for
    with_gradient(lambda x: program(x, boxes, indices), x)


def test_the_pyramid_chooses_levels_in_its_kernel(cpu_kernels):
    maps, rois = [torch.ones(1, 2, side, side) for side in (16, 8, 4)], torch.rand(6, 5).floor()
    with torch.profiler.profile() as profile:
        roi_ops.multiscale_roi_align(maps, rois, 2, [1 / 4, 1 / 8, 1 / 16])
    assert len([each for each in profile.events() if each.name.startswith("aten::")]) <= 2


@some_ops("align", "align_max", "pool")
def test_forward_mode_twice(op):
    x, boxes, indices = op.inputs(1, 2, (4, 4), torch.float64)

    def loss_with(function):
        return lambda x: function(x.sin(), boxes, indices).square().sum()

    twice = torch.func.jacfwd(torch.func.jacfwd(loss_with(op)))(x)
    assert_matches(twice, torch.autograd.functional.hessian(loss_with(op.reference), x))
