import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import roi_ops
from roi_ops._backends import choice
from roi_ops._backends.portable.engine import PortableBackend

from ..catalog import BY_NAME, every_op, ops_with_box_grad, some_ops
from ..helpers import DTYPES, assert_matches, channels_last, with_gradient


def check_options(backend):
    # Atomic adds on a GPU come in any order.
    return {"fast_mode": True, "nondet_tol": 1e-12 if backend.name == "cuda" else 0.0}


@every_op
def test_first_and_second_derivatives_to_the_map(backend, op):
    x, boxes, indices = op.inputs(2, 3, dtype=torch.float64, device=backend.device)
    x.requires_grad_()
    options = check_options(backend)
    assert gradcheck(lambda x: op(x, boxes, indices), x, check_forward_ad=True, **options)
    assert gradgradcheck(
        lambda x: op(x, boxes, indices) ** 2, x, check_fwd_over_rev=True, **options
    )


@ops_with_box_grad
@pytest.mark.no_map_gradient
def test_box_gradcheck(backend, op):
    x, boxes, indices = op.inputs(5, 3, dtype=torch.float64, device=backend.device)
    weights = torch.randn_like(op(x, boxes, indices))
    boxes.requires_grad_()
    assert gradcheck(lambda boxes: (op(x, boxes, indices, box_grad=True) * weights).sum(), boxes)


def test_gradient_of_an_unaligned_box_under_a_pixel_wide(backend):
    """Such a side is raised to one pixel, so it moves with its first end and ignores its second."""
    ramp = torch.arange(9.0, device=backend.device)
    x = (3 * ramp + 7 * ramp[:, None])[None, None]
    rois = torch.tensor([[0, 2.2, 1.3, 2.6, 5.1], [0, 1.2, 3.3, 6.1, 3.4]], requires_grad=True)
    roi_ops.roi_align(x, rois, 2, box_grad=True).mean((1, 2, 3)).sum().backward()
    assert_matches(rois.grad, torch.tensor([[0, 3, 3.5, 0, 3.5], [0, 1.5, 7, 1.5, 0]]))


def assert_box_gradient_is_right(op, x, boxes, indices, size=None):
    """The portable back end against the reference's differences, and the others against that."""
    cotangent = torch.randint(-64, 65, op(x, boxes, indices, size).shape) / 32

    def gradient(x, boxes, indices):
        return with_gradient(lambda b: op(x, b, indices, size, box_grad=True), boxes, cotangent)[1]

    def loss(boxes):
        return (op.reference(x, boxes, indices, size) * cotangent).flatten(1).sum(1)

    got = gradient(x, boxes, indices)
    if isinstance(choice.backend_for(x), PortableBackend):
        steps = 1e-7 * torch.eye(boxes.shape[1], dtype=torch.float64)
        slopes = [(loss(boxes + step) - loss(boxes - step)) / 2e-7 for step in steps]
        # A difference keeps half the digits of float64.
        return assert_matches(got, torch.stack(slopes, 1), torch.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(choice.chosen, torch.device("cpu"), PortableBackend())
        assert_matches(got, gradient(x.cpu().to(boxes.dtype), boxes.cpu(), indices.cpu()))


@some_ops(
    "crop",
    "align",
    "multiscale",
    if_thorough=("crop_3d", "align_ratio_2", "unaligned", "align_3d", "precise"),
)
@pytest.mark.no_map_gradient
def test_box_gradient_of_every_dtype_and_layout(backend, op):
    for dtype in DTYPES:
        for channels, layout, count in (
            (1, torch.clone, 2),
            (3, channels_last, 2),
            (41, torch.clone, 9),
            (41, channels_last, 3),
        ):
            x, boxes, indices = op.inputs(channels, count, dtype=dtype, device=backend.device)
            assert_box_gradient_is_right(op, layout(x), boxes, indices)


@ops_with_box_grad
@pytest.mark.parametrize("channels", [2, 9])
@pytest.mark.parametrize(
    ("sides", "size"),
    [((3, 30, 50), (2, 37, 3)), ((3, 5, 50), (1, 2, 300)), ((3, 5, 900), (2, 2, 2))],
    ids=["tall", "wide", "sparse"],
)
@pytest.mark.no_map_gradient
def test_box_gradient_beyond_the_internal_blocks(backend, op, channels, sides, size):
    inputs = op.inputs(channels, 2, sides[-op.dims :], torch.float64, backend.device)
    assert_box_gradient_is_right(op, *inputs, size[-op.dims :])


def test_on_a_pixel_centre_the_slope_is_to_the_next_pixel_or_the_previous_at_the_last(backend):
    x = torch.tensor([0.0, 1, 3, 7, 15], device=backend.device).expand(1, 1, 5, 5)
    boxes = torch.tensor([[0.0, 0.25, 1, 1]], requires_grad=True)
    roi_ops.crop_and_resize(x, boxes, torch.tensor([0]), (1, 2), box_grad=True).sum().backward()
    assert boxes.grad.tolist() == [[0, (3 - 1) * 4, 0, (15 - 7) * 4]]


@every_op
def test_boxes_get_no_gradient_unless_asked(op):
    x, boxes, indices = op.inputs()
    op(x.requires_grad_(), boxes.requires_grad_(), indices).sum().backward()
    assert boxes.grad is None


def test_box_gradient_reaches_a_list_of_boxes_in_their_own_dtype():
    op = BY_NAME["align"]
    x, boxes, _ = op.inputs()
    tables = [each.double().requires_grad_() for each in boxes.split([2, 3])]
    roi_ops.roi_align(x, tables, op.size, op.scale, aligned=True, box_grad=True).sum().backward()
    indices = torch.tensor([0, 0, 1, 1, 1])
    _, expected = with_gradient(
        lambda b: op(x, b, indices, box_grad=True).sum(), boxes, torch.ones(())
    )
    assert torch.equal(torch.cat([each.grad for each in tables]), expected.double())


@ops_with_box_grad
def test_map_gradient_is_differentiable_to_the_boxes(op):
    x, boxes, indices = op.inputs(2, 2, dtype=torch.float64)

    def map_gradient(boxes):
        crops = op(x.requires_grad_(), boxes, indices, box_grad=True)
        return torch.autograd.grad(crops.square().sum(), x, create_graph=True)[0]

    assert gradcheck(map_gradient, boxes.requires_grad_(), fast_mode=True)


@ops_with_box_grad
def test_missing_derivatives_raise(op):
    x, boxes, indices = op.inputs()
    crops = op(x.requires_grad_(), boxes.requires_grad_(), indices, box_grad=True)
    (gradient,) = torch.autograd.grad(crops.sum(), boxes, create_graph=True)
    for leaf in (x, boxes):
        with pytest.raises(NotImplementedError, match="box_gradient has no derivative"):
            torch.autograd.grad(gradient.sum(), leaf, retain_graph=True)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="reverse mode only"):
        op(x, forward_ad.make_dual(boxes, torch.ones_like(boxes)), indices, box_grad=True)


@pytest.mark.parametrize("name", ["crop_nearest", "align_max"])
def test_box_grad_is_refused_where_there_is_none(name):
    op = BY_NAME[name]
    with pytest.raises(ValueError, match="box_grad=True"):
        op(*op.inputs(), box_grad=True)


@some_ops("align", "crop", "rotated")
def test_a_non_finite_box_has_a_zero_tangent(backend, op):
    x, boxes, indices = op.inputs(device=backend.device)
    boxes[1, 0] = torch.nan
    _, tangent = torch.func.jvp(lambda x: op(x, boxes, indices), (x,), (torch.ones_like(x),))
    assert not tangent[1].any()
