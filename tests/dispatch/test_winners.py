"""A maximum keeps its winners for the backward pass, and not its map."""

import pytest
import torch

import roi_ops

from ..catalog import BY_NAME, some_ops
from ..helpers import assert_matches, channels_last, with_gradient
from ..programs import some_programs

maxima = some_ops("pool", "align_max", "align_3d_max")


def then_overwrite(function):
    def run(x):
        features = x * 1
        crops = function(features)
        features.neg_()
        return crops

    return run


@some_ops("pool", "align_max", "align_3d_max", "align", "crop")
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_the_map_may_change_in_place_before_backward(backend, op, layout):
    x, *rest = op.inputs(9, device=backend.device)
    _, got = with_gradient(then_overwrite(lambda x: op(x, *rest)), layout(x))
    assert_matches(got, with_gradient(lambda x: op.reference(x, *rest), x)[1])


@pytest.mark.slow
@maxima
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_compiled_maximum_does_not_keep_its_map(op, dynamic):
    torch.compiler.reset()
    x, *rest = op.inputs()
    compiled = torch.compile(lambda x: op(x, *rest), backend="aot_eager", dynamic=dynamic)
    _, got = with_gradient(then_overwrite(compiled), x)
    assert_matches(got, with_gradient(lambda x: op.reference(x, *rest), x)[1])


@pytest.mark.parametrize(("name", "numbers"), [("pool", 1), ("align_max", 2), ("align_3d_max", 3)])
def test_what_is_kept_goes_by_the_crops(name, numbers):
    op, kept = BY_NAME[name], []
    x, boxes, indices = op.inputs(64, 2, (40,) * op.dims)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.nbytes), lambda _: x):
        crops = op(x.requires_grad_(), boxes, indices)
    assert max(kept) == numbers * crops.nbytes < x.nbytes


@pytest.mark.slow
def test_winners_among_more_pixels_than_float32_counts(backend):
    if "on-host-deterministic" in backend.name:
        pytest.skip("the host would run 65,000 blocks one after another")
    x = torch.zeros(1, 1, 4100, 4101, device=backend.device)
    x[0, 0, 4098, 4097] = 1  # its number is odd, and above 2^24
    rois = torch.tensor([[0.0, 4094, 4094, 4099, 4099]])
    _, gradient = with_gradient(lambda x: roi_ops.roi_pool(x, rois, 1), x, torch.ones(1, 1, 1, 1))
    assert torch.equal(gradient, x)


@pytest.mark.slow
@some_programs("pool", "align_max")
@pytest.mark.parametrize("requires_grad", [False, True])
def test_derivatives_of_a_decomposed_maximum(program, requires_grad):
    x, *rest = program.inputs()
    example = x.clone().requires_grad_(requires_grad)
    module = torch.export.export(program, (example, *rest)).run_decompositions().module()
    op, tangent = BY_NAME[repr(program)], torch.randn_like(x)
    ours, theirs = lambda x: module(x, *rest), lambda x: op.reference(x, *rest)
    assert_matches(with_gradient(ours, x)[1], with_gradient(theirs, x)[1])
    gradient = torch.func.grad(lambda x: ours(x).sum())(x)
    assert_matches(gradient, with_gradient(lambda x: theirs(x).sum(), x, torch.ones(()))[1])
    expected = torch.autograd.functional.jvp(theirs, x, tangent)[1]
    assert_matches(torch.func.jvp(ours, (x,), (tangent,))[1], expected)
    assert_matches(torch.vmap(ours)(torch.stack([tangent, x]))[1], theirs(x))
