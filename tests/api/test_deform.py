"""What the catalog cannot show of deform_roi_pool: its offsets."""

import pytest
import torch

import roi_ops

from .. import reference
from ..catalog import BY_NAME, SCALE, with_indices
from ..helpers import assert_matches, with_gradient

OP = BY_NAME["align"]


def inputs(device="cpu", dtype=torch.float32):
    x, boxes, indices = OP.inputs(2, 3, dtype=dtype, device=device)
    return x, with_indices(boxes, indices), torch.randn(3, 2, *OP.size).to(x)


@pytest.mark.parametrize("ratio", [-1, 2])
@pytest.mark.no_map_gradient
def test_each_box_has_its_own_offsets(backend, ratio):
    x, rois, offsets = inputs(backend.device)
    expected = [
        reference.deformed(x[int(roi[0])].cpu().double(), roi[1:], OP.size, SCALE, ratio, each, 0.3)
        for roi, each in zip(rois.cpu().numpy(), offsets.cpu().numpy())
    ]
    crops = roi_ops.deform_roi_pool(x, rois, offsets, OP.size, SCALE, ratio, 0.3)
    assert_matches(crops, torch.stack(expected))


def test_gradient_to_the_offsets_and_none_to_the_boxes(backend):
    x, rois, offsets = inputs(backend.device, torch.float64)

    def pool(offsets):
        return roi_ops.deform_roi_pool(x, rois.requires_grad_(), offsets, OP.size, SCALE)

    assert torch.autograd.gradcheck(pool, offsets.requires_grad_(), fast_mode=True)
    assert torch.autograd.grad(pool(offsets).sum(), rois, allow_unused=True) == (None,)


@pytest.mark.no_map_gradient
def test_a_moved_bin_keeps_its_count_of_samples(backend):
    """Its ends are 2 apart only up to rounding, which would make it 3 samples."""
    x, box = torch.randn(1, 1, 30, 30), torch.tensor([3.0, 3, 17, 17])
    offsets = torch.randn(1, 2, 7, 7)
    expected = reference.deformed(x[0].double(), box.numpy(), (7, 7), 1, 2, offsets[0].numpy(), 0.1)
    assert_matches(
        roi_ops.deform_roi_pool(x.to(backend.device), [box[None]], offsets, 7)[0], expected
    )


def test_no_offsets_is_aligned_align():
    x, rois, offsets = inputs()
    for still in None, offsets * 0:
        crops = roi_ops.deform_roi_pool(x, rois, still, OP.size, SCALE)
        assert_matches(crops, OP.reference(x, rois[:, 1:], rois[:, 0].long()))


def test_what_is_not_finite_spoils_only_its_own_cells(backend):
    x, rois, offsets = inputs(backend.device)
    offsets[0, 1, 2, 3], rois[1, 3], offsets[2, 0, 0, 0] = torch.nan, torch.inf, 3e38
    crops, gradient = with_gradient(
        lambda offsets: roi_ops.deform_roi_pool(x, rois, offsets, OP.size, SCALE, 2, 9.0), offsets
    )
    spoiled = torch.zeros(crops.shape, dtype=torch.bool)
    spoiled[0, :, 2, 3] = spoiled[1] = True
    assert torch.equal(crops.isnan().cpu(), spoiled) and not crops[2, :, 0, 0].any()
    assert gradient.isfinite().all() and not gradient[spoiled].any()


def test_errors_name_the_box_and_the_offsets():
    x, rois, offsets = inputs()
    for given, message in [
        (offsets[:, :, :2], r"offsets has shape \[3, 2, 2, 4\], expected \[K, 2, 3, 4\]"),
        (offsets[:1], "offsets has 1 entries, expected 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            roi_ops.deform_roi_pool(x, rois, given, OP.size)
    rois[2, 0] = 7
    with pytest.raises(IndexError, match="box 2 has index 7"):
        roi_ops.deform_roi_pool(x, rois, offsets, OP.size)


@pytest.mark.slow
@pytest.mark.thorough
def test_compiled_gradient_to_the_offsets():
    x, rois, offsets = inputs()

    def pool(offsets):
        return roi_ops.deform_roi_pool(x, rois, offsets, OP.size, SCALE)

    compiled = torch.compile(pool, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(with_gradient(compiled, offsets), with_gradient(pool, offsets))
