"""Every op against the formulas, on shapes that take each path through the engines."""

import pytest
import torch
from torch.nn import functional

import roi_ops

from ..catalog import BY_NAME, every_op, some_ops, with_indices
from ..helpers import (
    DTYPES,
    assert_matches,
    assert_matches_reference,
    assert_same_function,
    channels_last,
)


@every_op
def test_dtypes_and_layouts(backend, op):
    for dtype in DTYPES:
        for channels, layout in (
            (2, torch.clone),
            (3, channels_last),
            (9, torch.clone),
            (16, channels_last),
        ):
            x, boxes, indices = op.inputs(channels, 3, dtype=dtype, device=backend.device)
            assert_matches_reference(op, layout(x), boxes, indices)


@some_ops("align", "resized_cubic", if_thorough=("pool", "crop", "align_max", "precise"))
@pytest.mark.parametrize("channels", [1, 40])
@pytest.mark.parametrize(
    ("sides", "size", "count"),
    [
        ((9, 11), (37, 35), 2),  # more cells than a tile
        ((9, 11), (1, 300), 2),  # a row longer than a tile
        ((70, 400), (2, 1), 2),  # more taps than a CUDA block keeps; several windows backward
        ((5, 5000), (2, 3), 2),  # windows split across
        ((40, 50), (2, 2), 270),  # a shared ring; more boxes than a CUDA block has threads
    ],
)
def test_sizes_beyond_the_internal_blocks(backend, op, channels, sides, size, count):
    inputs = op.inputs(channels, count, sides, device=backend.device)
    assert_matches_reference(op, *inputs, size)


@some_ops("crop_3d", "align_3d")
@pytest.mark.parametrize("channels", [1, 9])
def test_large_volumes_of_cells(backend, op, channels):
    assert_matches_reference(op, *op.inputs(channels, 2, device=backend.device), (34, 5, 9))


@some_ops("rotated", "ps_align")
def test_large_bins(backend, op):
    inputs = op.inputs(2, 2, (60, 70), device=backend.device, size=(1, 2))
    assert_matches_reference(op, *inputs, (1, 2))


@some_ops("align", "align_3d", "crop")
def test_large_lone_boxes_on_many_channels(backend, op):
    x, _, indices = op.inputs(35, 2, (20, 45, 40)[-op.dims :], device=backend.device)
    boxes = op.boxes_from(
        torch.tensor([[1.3, 38.0], [-25, 37]]).repeat_interleave(op.dims, 1), x.shape
    )
    assert_matches_reference(op, x, boxes, indices)


def test_more_taps_than_the_plan_keeps(cpu_kernels):
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs(5, 4, (3, 3000))
    expected = op.reference(x, boxes, indices, (1, 2)).repeat(300, 1, 1, 1)
    assert_matches(op(x, boxes.repeat(300, 1), indices.repeat(300), (1, 2)), expected)


@some_ops("crop", "crop_3d", "align", "align_max", "align_3d", "multiscale", "ps_align", "rotated")
@pytest.mark.parametrize("channels", [3, 40])
@pytest.mark.no_map_gradient
def test_channels_last_output(backend, op, channels):
    inputs = op.inputs(channels, device=backend.device)
    crops = op(*inputs, channels_last=True)
    assert crops.stride() == channels_last(crops).stride()
    assert_matches(crops, op.reference(*inputs))


def _lattice(axes, sides):
    """A grid for grid_sample, from the pixel positions along each axis."""
    unit = [2 * each / (side - 1) - 1 for each, side in zip(axes, sides)]
    return torch.stack(torch.meshgrid(*unit, indexing="ij")[::-1], -1)[None]


def test_3d_against_grid_sample_and_avg_pool(backend):
    x = torch.randn(1, 5, 8, 9, 10, dtype=torch.float64, device=backend.device)
    low, high, size, scales = (1.2, 0.9, 2.1), (6.3, 7.7, 8.4), (2, 3, 4), (1.0, 0.5, 0.25)
    centres = [
        a - 0.5 + (torch.arange(2 * n).double() + 0.5) * (b - a) / (2 * n)
        for a, b, n in zip(low, high, size)
    ]
    box = [end / scale for ends in (low, high) for end, scale in zip(ends[::-1], scales[::-1])]
    assert_same_function(
        lambda x: roi_ops.RoIAlign3d(size, scales, 2, True)(x, x.new_tensor([[0, *box]])),
        lambda x: functional.avg_pool3d(
            functional.grid_sample(x, _lattice(centres, x.shape[2:]), align_corners=True), 2
        ),
        x,
    )
    points = [torch.linspace(a, b, n, dtype=torch.float64) for a, b, n in zip(low, high, size)]
    box = [end / (side - 1) for ends in (low, high) for end, side in zip(ends, x.shape[2:])]
    for method in ("bilinear", "nearest"):
        assert_same_function(
            lambda x, method=method: roi_ops.CropAndResize3d(*size, method=method)(
                x, x.new_tensor([box]), torch.tensor([0])
            ),
            lambda x, method=method: functional.grid_sample(
                x, _lattice(points, x.shape[2:]), method, align_corners=True
            ),
            x,
        )


@pytest.mark.no_map_gradient
def test_precise_against_numerical_integration(backend):
    x = torch.randn(1, 2, 6, 7, dtype=torch.float64)
    low, high, size, steps = (-1.4, 0.3), (4.2, 7.6), (2, 3), 400
    points = [
        a + (torch.arange(n * steps).double() + 0.5) * (b - a) / (n * steps)
        for a, b, n in zip(low, high, size)
    ]
    expected = functional.avg_pool2d(
        functional.grid_sample(x, _lattice(points, x.shape[2:]), align_corners=True), steps
    )
    rois = x.new_tensor([[0, *low[::-1], *high[::-1]]])
    got = roi_ops.PreciseRoIPool(size)(x.to(backend.device), rois).cpu()
    # The midpoint rule errs by about the square of its step, (3 / 400) ** 2, at each kink.
    torch.testing.assert_close(got, expected, rtol=0, atol=2e-5)


@pytest.mark.no_map_gradient
def test_scale_per_axis_equals_scaled_boxes(backend):
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs(device=backend.device)
    stretched = with_indices(boxes * boxes.new_tensor([1, 4, 1, 4]), indices)
    got = roi_ops.roi_align(x, stretched, op.size, (0.125, 0.5), aligned=True)
    assert_matches(got, op.reference(x, boxes, indices))


@pytest.mark.no_map_gradient
def test_quarter_turn_is_a_rotated_align(backend):
    x = torch.randn(1, 2, 12, 12, device=backend.device)
    upright = BY_NAME["align_ratio_2"].reference(
        x, torch.tensor([[8.0, 4, 16, 20]]), torch.tensor([0]), (4, 2)
    )
    turned = roi_ops.RoIAlignRotated((2, 4), 0.5, 2)(x, torch.tensor([[0.0, 12, 12, 16, 8, 90]]))
    assert_matches(turned, upright.rot90(-1, (2, 3)))


@some_ops("pool", "align_max")
def test_first_maximum_wins_and_nan_propagates(backend, op):
    x = torch.zeros(1, 9, 4, 4, device=backend.device)
    x[0, 1, 2, 1], x[0, 2] = torch.nan, -torch.inf
    x.requires_grad_()
    crops = op(x, torch.tensor([[0.0, 0, 8, 8]]), torch.tensor([0]), (1, 1))
    assert_matches(crops.flatten(), torch.tensor([0, torch.nan, -torch.inf, *[0] * 6]))
    expected = torch.zeros(9, 4, 4)
    expected[:, 0, 0], expected[1, 0, 0], expected[1, 2, 1] = 1, 0, 1
    assert_matches(torch.autograd.grad(crops.sum(), x)[0][0], expected)
