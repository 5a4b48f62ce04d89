"""Odd values and layouts, for every op and back end, forward and backward."""

import dataclasses
import math

import pytest
import torch

import roi_ops
from roi_ops._backends import choice

from .. import reference
from ..catalog import BY_NAME, every_engine, every_op, some_ops
from ..helpers import (
    assert_matches,
    assert_matches_reference,
    channels_last,
    run_python,
    with_gradient,
)


def strided_forms(x):
    yield channels_last(x)
    yield x.transpose(-1, -2).contiguous().transpose(-1, -2)
    yield x.transpose(0, 2).contiguous().transpose(0, 2)
    for dim in range(x.dim()):
        every_other = x.repeat_interleave(2, dim)[(slice(None),) * dim + (slice(None, None, 2),)]
        yield every_other
        yield channels_last(torch.cat([x, x], dim)).narrow(dim, x.shape[dim], x.shape[dim])


@every_engine
@pytest.mark.parametrize("channels", [3, 9])
def test_any_strides(backend, op, channels):
    x, boxes, indices = op.inputs(channels, 2, device=backend.device)
    strided = boxes.t().contiguous().t(), indices.repeat_interleave(2)[::2]
    cotangent = torch.randn_like(op(x, boxes, indices))
    crops, gradient = with_gradient(lambda x: op(x, boxes, indices), x, cotangent)
    for form, odd_cotangent in zip(strided_forms(x), strided_forms(cotangent)):
        got = with_gradient(lambda x: op(x, *strided), form, odd_cotangent)
        assert got[0].is_contiguous()
        assert_matches(got[0], crops)
        assert_matches(got[1], gradient)


@every_engine
def test_expanded_map_and_gradient(backend, op):
    x, boxes, indices = op.inputs(9, device=backend.device)
    for dim in range(x.dim()):
        expanded = x.narrow(dim, 0, 1).expand_as(x)
        assert_matches(op(expanded, boxes, indices), op.reference(expanded, boxes, indices))
    one = torch.ones(())
    _, expected = with_gradient(lambda x: op.reference(x, boxes, indices).sum(), x, one)
    assert_matches(with_gradient(lambda x: op(x, boxes, indices).sum(), x, one)[1], expected)


@some_ops("crop", "align_3d", "pool")
def test_gradient_has_the_layout_of_its_map_and_the_output_is_writable(backend, op):
    x, boxes, indices = op.inputs(device=backend.device)
    for form in (x, channels_last(x)):
        _, gradient = with_gradient(lambda x: op(x, boxes, indices).mul_(2).view(5, -1), form)
        assert gradient.stride() == form.stride()


@some_ops("align", "precise", "rotated", "ps_align", "ps_pool")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.no_map_gradient
def test_half_types_sum_in_float32(backend, op, dtype):
    x = torch.ones(1, 1, 260, 260, dtype=dtype, device=backend.device)
    boxes = op.boxes_from(torch.tensor([[2.0, 2, 258, 258]]), x.shape, degrees=0)
    assert op(x, boxes, torch.tensor([0]), (1, 1)).item() == 1


def test_half_gradients_sum_in_float32(backend):
    x = torch.ones(1, 1, 1, 1, dtype=torch.bfloat16, device=backend.device, requires_grad=True)
    roi_ops.crop_and_resize(x, torch.zeros(8, 4), torch.zeros(8), 16).sum().backward()
    assert x.grad.item() == 8 * 16 * 16


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_half_value_converts_exactly(cpu_kernels, dtype):
    values = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    for channels in (1, 8):
        pairs = torch.stack([values, values.roll(1)], 1).view(-1, channels, 1, 2)
        count = len(pairs)
        boxes = torch.tensor([[0.0, 0, 0, 1]]).expand(count, 4)
        crops = roi_ops.crop_and_resize(pairs, boxes, torch.arange(count), (1, 3))
        left, right = pairs.float().unbind(-1)
        expected = torch.stack([left, left * 0.5 + right * 0.5, right], -1).to(dtype)
        torch.testing.assert_close(crops, expected, rtol=0, atol=0, equal_nan=True)


@every_op
def test_no_boxes(backend, op):
    x, boxes, indices = op.inputs(count=0, device=backend.device)
    crops, gradient = with_gradient(lambda x: op(x, boxes, indices), x)
    assert crops.shape == (0, 3, *op.size)
    assert torch.equal(gradient, torch.zeros_like(x))


@pytest.mark.parametrize("shape", [(2, 3, 4, 4), (0, 3, 4, 4), (2, 0, 4, 4), (2, 3, 0, 4)])
def test_empty_list_of_boxes(backend, shape):
    x = torch.ones(shape, device=backend.device)
    crops, gradient = with_gradient(lambda x: roi_ops.roi_align(x, [], 2), x)
    assert crops.shape == (0, shape[1], 2, 2)
    assert torch.equal(gradient, torch.zeros_like(x))


def assert_box_is_left_out(op, x, boxes, indices, value):
    """Box 1 gives `value` and passes nothing back, even from a NaN gradient."""
    others = [0, 2]
    cotangent = torch.randn_like(op(x, boxes, indices))
    cotangent[1] = torch.nan
    crops, gradient = with_gradient(lambda x: op(x, boxes, indices), x, cotangent)
    expected = with_gradient(
        lambda x: op.reference(x, boxes[others], indices[others]), x, cotangent[others]
    )
    assert_matches(crops[1], torch.full_like(crops[1], value))
    assert_matches(crops[others], expected[0])
    assert_matches(gradient, expected[1])
    if op.box_grad:
        _, gradient = with_gradient(lambda b: op(x, b, indices, box_grad=True), boxes, cotangent)
        assert gradient.isfinite().all()
        assert not gradient[1].any()


@every_op
def test_index_minus_one_is_padding(backend, op):
    x, boxes, indices = op.inputs(count=3, device=backend.device)
    indices[1] = -1
    assert_box_is_left_out(op, x, boxes, indices, 0)
    boxes[1] = torch.nan
    assert_box_is_left_out(op, x, boxes, indices, 0)


@every_op
def test_non_finite_coordinate(backend, op):
    for column, value in ((0, torch.nan), (-1, torch.inf), (2, -torch.inf)):
        x, boxes, indices = op.inputs(count=3, device=backend.device)
        boxes[1, column] = value
        assert_box_is_left_out(op, x, boxes, indices, torch.nan)


@every_engine
@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (2, IndexError, "box 1 has index 2, but the batch size is 2"),
        (-2, IndexError, "box 1 has index -2, but the batch size is 2"),
        (2**40, IndexError, "box 1 has index 1099511627776, but the batch size is 2"),
        (0.5, ValueError, "box 1 has index 0.5, expected a whole number"),
        (math.nan, ValueError, "box 1 has index nan, expected a whole number"),
    ],
)
def test_bad_index(backend, op, index, error, message):
    if backend.device == "cuda":
        pytest.skip("a device assertion ends the process's use of the GPU; see test_gpu.py")
    if backend.emulated:
        error, message = RuntimeError, "device-side assert"
    x, boxes, _ = op.inputs(count=2)
    with pytest.raises(error, match=message):
        op(x, boxes, torch.tensor([0, index]))


@every_op
def test_huge_boxes_give_finite_values(backend, op):
    x, _, _ = op.inputs(2, device=backend.device)
    ends = [
        pair
        for far in (1e4, 1e9, 1e30, 8e37)
        for pair in ((-far, far), (1, far), (-far, 3), (far, -far), (far, far), (far / 2, far))
    ]
    corners = torch.tensor(ends).repeat_interleave(op.dims, 1)
    boxes, indices = op.boxes_from(corners, x.shape), torch.zeros(len(ends))
    crops, gradient = with_gradient(lambda x: op(x, boxes, indices), x)
    assert crops.isfinite().all()
    assert gradient.isfinite().all()
    if op.box_grad:
        assert with_gradient(lambda b: op(x, b, indices, box_grad=True), boxes)[1].isfinite().all()


def assert_each_box_matches_at_its_own_size(op, x, boxes, indices):
    """A huge box's values and gradient are tiny, and would pass within a tolerance of 1e-5."""
    for box, index in zip(boxes.split(1), indices.split(1)):
        ours = with_gradient(lambda x: op(x, box, index), x)
        for got, expected in zip(ours, with_gradient(lambda x: op.reference(x, box, index), x)):
            largest = expected.abs().max().item() or 1e-30
            assert_matches(got / largest, expected / largest)


@some_ops(
    "align",
    "unaligned",
    "align_max",
    "pool",
    "precise",
    "ps_align",
    "ps_pool",
    "resized",
    "resized_cubic",
)
def test_box_far_larger_than_the_map_follows_the_formula(backend, op):
    x, _, _ = op.inputs(1, device=backend.device)
    boxes = op.boxes_from(torch.tensor([[-1e3, -40.3, 33, 1e3], [2, -90, 150, 4]]), x.shape)
    assert_each_box_matches_at_its_own_size(op, x, boxes, torch.tensor([0, 1]))


def test_rotated_box_far_larger_than_the_map_follows_the_formula(backend):
    op = BY_NAME["rotated"]
    x, _, _ = op.inputs(1, device=backend.device)
    boxes = torch.tensor(
        [[9.0, 11, 170, 130, 33], [-50, 60, 200, 150, -75], [5.3, 5.3, 190, 90, 180]]
    )
    assert_each_box_matches_at_its_own_size(op, x, boxes, torch.tensor([0, 1, 0]))


@every_op
@pytest.mark.parametrize("side", [1, 6])
def test_zero_area_and_reversed_boxes(backend, op, side):
    x, _, _ = op.inputs(sides=(side,) * op.dims, device=backend.device)
    ends = torch.tensor([[0.0, 0], [0.3, 0.3], [0.9, 0.1], [0, 1], [1, 1]]) * side
    boxes = op.boxes_from(ends.repeat_interleave(op.dims, 1), x.shape)
    assert_matches_reference(op, x, boxes, torch.zeros(5, dtype=torch.int64))


@every_op
@pytest.mark.parametrize("channels", [1, 9])
def test_nan_in_a_pixel_without_weight_stays_out(backend, op, channels):
    x, boxes, indices = op.inputs(channels, 2, (5, 17, 17)[-op.dims :], device=backend.device)
    if op.form == "normalised":  # samples on whole pixels, whose neighbours weigh nothing
        boxes[0] = torch.tensor([0.0] * op.dims + [0.75] * op.dims)
    # Any candidate of a maximum could win, so all that their mean would weigh count.
    linear = dataclasses.replace(op, reduce=reference.mean_of) if op.takes_max else op
    cotangent = torch.rand(op(x, boxes, indices).shape) + 1
    _, weights = with_gradient(lambda x: linear.reference(x, boxes, indices), x.double(), cotangent)
    weighed = weights != 0
    holed = x.masked_fill(~weighed, torch.nan)
    for form in (holed, channels_last(holed)):
        assert_matches(op(form, boxes, indices), op.reference(x, boxes, indices))


@pytest.mark.slow
@some_ops("crop", "align", "pool")
def test_map_of_more_than_2_31_elements(backend, op):
    # Never written but for its last corner, so on the CPU it takes almost no memory.
    torch.use_deterministic_algorithms(False)
    big = torch.empty(3, 1, 2**15, 2**15 + 64, dtype=torch.uint8, device=backend.device)
    big[2, 0, -64:, -64:] = 7
    ends = torch.tensor(
        [[big.shape[3] - 30.0, big.shape[2] - 30, big.shape[3] - 9, big.shape[2] - 9]]
    )
    crops = op(big, op.boxes_from(ends, big.shape), torch.tensor([2]))
    assert_matches(crops, torch.full_like(crops, 7))


@pytest.mark.slow
@pytest.mark.thorough
def test_output_and_gradient_of_more_than_2_31_elements(backend):
    if backend.name in ("portable", "generic") or backend.emulated:
        pytest.skip("too slow here; the other back ends share its indexing or use PyTorch's")
    torch.use_deterministic_algorithms(backend.name == "cuda-deterministic")
    side = 2**15
    masks = torch.ones(3, 1, 1, device=backend.device)
    boxes = torch.tensor([[side - 8.0, side - 8, side, side]]).expand(3, 4)
    pasted = roi_ops.paste_masks(masks, boxes, side, threshold=0.3)
    assert pasted[2, -8:, -8:].all()
    assert pasted[2, -100:].sum() == pasted[0, -100:].sum() < 100
    del pasted
    x = torch.ones((), dtype=torch.bfloat16, device=backend.device).expand(1, 9, 2**14, 2**14)
    rois = torch.tensor([[0, 2**14 - 1.0, 2**14 - 1, 2**14, 2**14]])
    _, gradient = with_gradient(
        lambda x: roi_ops.roi_align(x, rois, 1, aligned=True).sum(), x, torch.ones(())
    )
    assert gradient[0, :, -1, -1].tolist() == [1] * 9
    assert gradient[0, -1, -100:].sum() == 1


@pytest.mark.slow
def test_nothing_is_printed():
    # Without kernels, only asking for the portable back end spares its warning.
    has_kernels = choice.why_portable(torch.device("cpu")) is None
    result = run_python(
        """
        import contextlib, torch, roi_align
        crop, x = roi_align.CropAndResize(2, 2), torch.ones(1, 1, 4, 4)
        crop(x, torch.full((1, 4), torch.nan), torch.tensor([0]))
        with contextlib.suppress(IndexError):
            crop(x, torch.zeros(1, 4), torch.tensor([5]))
        """,
        ROI_OPS_BACKEND="" if has_kernels else "portable",
    )
    assert result.stdout + result.stderr == ""
