"""Bins of millions of pixels, boxes that span many windows of the gradient, and very many boxes."""

import pytest
import torch
from torch.nn import functional

import roi_ops

from ..catalog import BY_NAME, some_ops
from ..helpers import assert_matches, assert_matches_reference, channels_last, with_gradient

FIRST = torch.zeros(1, dtype=torch.int64)


def assert_mean_of_ones(backend, op, sides, inset=0):
    x = torch.ones(1, device=backend.device).expand(1, 1, *sides)
    ends = torch.tensor(sides[::-1], dtype=torch.float32)
    corners = torch.cat([ends * inset, ends * (1 - inset)])[None]
    crops = op(x, op.boxes_from(corners, sides, 30.0), FIRST, (1,) * op.dims)
    assert abs(crops.item() - 1) <= 2e-5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sides", "inset"),
    [
        ("align_3d", (1500, 1500, 3), 0),
        ("align", (1, 3_000_000), 0),
        ("align", (3_000_000, 1), 0),
        ("align", (3000, 3000), 0),
        ("precise", (3, 700_000), 0.34),
        ("ps_pool", (2, 700_000), 0),
        ("resized_cubic", (700_000, 2), 0),
        ("rotated", (2600, 2600), 0.2),
    ],
    ids=str,
)
def test_the_mean_of_millions_of_ones(backend, name, sides, inset):
    if "reversed" in backend.name or "deterministic" in backend.name:
        pytest.skip("the same forward pass as its plain twin")
    assert_mean_of_ones(backend, BY_NAME[name], sides, inset)


def test_the_mean_of_ones_at_every_length_around_a_long_run(backend):
    for side in range(200, 300, 7 if backend.emulated else 1):
        assert_mean_of_ones(backend, BY_NAME["align"], (side, side))


@some_ops("align", "precise", "resized", "ps_align", "ps_pool")
@pytest.mark.parametrize("channels", [3, 35])
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_long_bins_beside_short_ones(cpu_kernels, op, channels, layout):
    for sides in (4, 4500), (1300, 6):
        x, boxes, indices = op.inputs(channels, 6, sides, size=(2, 2))
        boxes[::2, 2:] = boxes[::2, :2] + 9
        assert_matches_reference(op, layout(x), boxes, indices, (2, 2))


@pytest.mark.parametrize("channels", [1, 5])
def test_a_volume_whose_depth_is_not_folded(cpu_kernels, channels):
    op, sides = BY_NAME["align_3d"], (300, 260, 3)
    x = torch.randn(1, channels, *sides, dtype=torch.float64)
    boxes = op.boxes_from(torch.tensor([[0.3, 2.2, 1.1, 2.8, 251.3, 297.6]]).double(), sides)
    assert_matches_reference(op, x, boxes, FIRST, (2, 3, 2))

    def crops(boxes):
        return op(x, boxes, FIRST, (2, 3, 2), box_grad=True)

    assert torch.autograd.gradcheck(
        crops, boxes.requires_grad_(), eps=1e-8, atol=1e-7, fast_mode=True
    )


@some_ops("rotated", "quad", "quad_cubic", "align", "crop", "resized")
@pytest.mark.parametrize(
    ("sides", "size"),
    [((330, 340), (2, 3)), ((300, 310), (40, 50)), ((9, 9000), (2, 700))],
    ids=str,
)
def test_backward_over_many_windows_is_the_transpose(backend, op, sides, size):
    if backend.emulated and ("reversed" in backend.name or size != (2, 3)):
        pytest.skip("too slow on the host")
    x, boxes, indices = op.inputs(5, 2, sides, torch.float64, backend.device)
    offset = op(x * 0, boxes, indices, size)
    cotangent = torch.randn_like(offset)
    crops, gradient = with_gradient(lambda x: op(x, boxes, indices, size), x, cotangent)
    assert_matches((gradient * x).sum(), ((crops - offset) * cotangent).sum())


@some_ops("pool", "align_max")
def test_maxima_over_many_windows(cpu_kernels, op):
    for sides, size in ((3, 9000), (1, 40)), ((2600, 40), (30, 1)):
        assert_matches_reference(op, *op.inputs(2, 2, sides), size)


@some_ops("ps_pool", "ps_align")
@pytest.mark.parametrize("size", [(3, 11), (7, 7), (1, 2)], ids=str)
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_position_sensitive_boxes_that_share_rows(cpu_kernels, op, size, layout):
    x, boxes, indices = op.inputs(3, 60, size=size)
    assert_matches_reference(op, layout(x), boxes, indices, size)


@some_ops("ps_pool", "align")
def test_more_boxes_than_one_plan_keeps(cpu_kernels, op):
    x, boxes, indices = op.inputs(1, 7)
    cotangent, copies = torch.randn(7, 1, *op.size), 21_000
    many = boxes.repeat(copies, 1), indices.repeat(copies)
    expected = with_gradient(lambda x: op.reference(x, boxes, indices), x.double(), cotangent)
    got = with_gradient(
        lambda x: op(x, many[0].double(), many[1]),
        x.double(),
        cotangent.repeat(copies, 1, 1, 1) / 2**14,
    )
    assert_matches(got[0], expected[0].repeat(copies, 1, 1, 1), torch.float32)
    assert_matches(got[1], expected[1] * copies / 2**14, torch.float32)
    many[1][-1] = 5
    with pytest.raises(IndexError, match=f"box {7 * copies - 1} has index 5"):
        op(x, *many)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_crops_that_outgrow_the_caches(cpu_kernels, dtype):
    x = torch.randn(1, 67, 6, 7).to(dtype)
    crops = roi_ops.crop_and_resize(x, [[0, 0, 1, 1]] * 1000, [0] * 1000, (16, 16))
    expected = functional.interpolate(x.double(), 16, mode="bilinear", align_corners=True)
    assert_matches(crops[:1], expected)
    assert torch.equal(crops, crops[:1].expand_as(crops))


@pytest.mark.backends("cpu", "cuda-on-host")
@pytest.mark.parametrize("centre", [20.0, -4e5])
def test_the_gradient_of_a_huge_rotated_box_is_the_transpose(backend, centre):
    """Many windows of the gradient each search for their own samples."""
    torch.set_num_threads(2)
    x = torch.rand(1, 8, 90, 40, device=backend.device, requires_grad=True)
    crops = roi_ops.roi_align_rotated(x, [[0, centre, 45, 3e6, 3e6, 30]], 3) * 1e12
    (gradient,) = torch.autograd.grad(crops.sum(), x)
    assert crops.sum().item() == pytest.approx(8 * 91 * 41 / 2, rel=0.05)  # the map's area, halved
    assert (gradient * x).sum().item() == pytest.approx(crops.sum().item(), rel=1e-5)


def test_a_maximum_has_a_limit_on_its_samples():
    volume, box = torch.ones(1, 1, 2, 2, 2), [[0, 0, 0, 0, 2, 2, 2]]
    with pytest.raises(ValueError, match=r"sampling_ratio is 102, .* 2\^20 samples"):
        roi_ops.roi_align_3d(volume, box, 1, sampling_ratio=102, mode="max")
    assert roi_ops.roi_align_3d(volume, box, 1, sampling_ratio=101, mode="max") == pytest.approx(1)
