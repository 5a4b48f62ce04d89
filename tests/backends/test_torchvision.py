"""The matrix against torchvision.ops: outputs and gradients."""

import pytest
import torch

import roi_ops

from ..catalog import BY_NAME, SCALE, with_indices
from ..helpers import (
    DTYPES,
    assert_matches,
    assert_same_function,
    channels_last,
    if_thorough,
    import_torchvision,
)

peer = import_torchvision().ops

layouts = pytest.mark.parametrize("layout", [torch.clone, channels_last], ids=["nchw", "nhwc"])


def compare(name, backend, layout, *args, **inputs):
    op = BY_NAME["ps_align" if name.startswith("ps_") else "align"]
    x, boxes, indices = op.inputs(device=backend.device, **inputs)
    rois = with_indices(boxes, indices)
    assert_same_function(
        lambda x: getattr(roi_ops, name)(x, rois, op.size, SCALE, *args),
        lambda x: getattr(peer, name)(x, rois.cpu(), op.size, SCALE, *args),
        layout(x),
    )


@layouts
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("ratio", [-1, 2, *if_thorough(1)])
def test_roi_align(backend, layout, dtype, aligned, ratio):
    for channels in (1, 3, 7, 8, 9, 16, 31, 33, 72):
        compare("roi_align", backend, layout, ratio, aligned, channels=channels, dtype=dtype)


@layouts
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_roi_pool(backend, layout, dtype):
    for channels in (1, 8, 9, 35):
        compare("roi_pool", backend, layout, channels=channels, dtype=dtype, sides=(17, 20))


@layouts
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("ratio", [-1, 2])
def test_ps_roi_align(backend, layout, dtype, ratio):
    for channels in (1, 9):
        compare("ps_roi_align", backend, layout, ratio, channels=channels, dtype=dtype)


@layouts
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ps_roi_pool_forward(backend, layout, dtype):
    """torchvision's backward is not the transpose of its forward, so gradcheck covers ours."""
    op = BY_NAME["ps_pool"]
    x, boxes, indices = op.inputs(9, dtype=dtype, device=backend.device)
    rois = with_indices(boxes, indices)
    expected = peer.ps_roi_pool(x.to(rois).cpu(), rois.cpu(), op.size, SCALE)
    assert_matches(roi_ops.ps_roi_pool(layout(x), rois, op.size, SCALE), expected)


def test_list_of_boxes(backend):
    x, boxes, _ = BY_NAME["align"].inputs(device=backend.device)
    for split in ([2, 3], [0, 5], [5]):
        tables = boxes.split(split)
        expected = peer.roi_align(x.cpu(), [each.cpu() for each in tables], 3, SCALE)
        assert_matches(roi_ops.roi_align(x, tables, 3, SCALE), expected)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RoIAlign", (2, 0.5, 2, True)),
        ("RoIPool", (2, 0.5)),
        ("PSRoIAlign", (2, 0.5, 2)),
        ("PSRoIPool", (2, 0.5)),
    ],
)
def test_modules_have_the_same_constructors_and_attributes(name, options):
    ours, theirs = getattr(roi_ops, name)(*options), getattr(peer, name)(*options)
    x, boxes, indices = BY_NAME["align"].inputs(8)
    rois = with_indices(boxes, indices)
    assert_matches(ours(input=x, rois=rois), theirs(input=x, rois=rois))
    assert vars(theirs).items() <= vars(ours).items()
    assert repr(ours).startswith(repr(theirs)[:-1])
