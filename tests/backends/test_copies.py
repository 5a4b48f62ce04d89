"""Crops whose cells are each one pixel, against indexing."""

import itertools

import pytest
import torch

import roi_ops

pytestmark = pytest.mark.no_map_gradient
FILLS = [7, 9, 11]
DTYPES = [torch.uint8, torch.int16, torch.float32, torch.float64, torch.int32, torch.int64]


def layouts_of(image):
    """The same pixels with channels first, with channels last, and with gaps between columns."""
    yield image
    yield image.movedim(0, -1).contiguous().movedim(-1, 0)
    yield image.repeat_interleave(2, -1)[..., ::2]


def by_indexing(image, box, size, fills):
    dims, reach = len(size), 1000
    crops = image.cpu()
    for axis, cells in enumerate(size, start=1):
        start, end = box[dims - axis], box[2 * dims - axis]
        pixels = start + (2 * torch.arange(cells) + 1) * (end - start) // (2 * cells)
        margin = torch.tensor(fills, dtype=image.dtype).view(-1, *[1] * dims)
        margin = margin.expand(*crops.shape[:axis], reach, *crops.shape[axis + 1 :])
        crops = torch.cat([margin, crops, margin], axis).index_select(axis, pixels + reach)
    return crops


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_nearest_at_any_step_in_any_layout(backend, dtype, channels):
    """The steps run from growing a row to taking pixels that no shuffle can reach."""
    image = torch.randint(20, 250, (channels, 5, 401), device=backend.device).to(dtype)
    widths = [9, 36, 37, 50, 74, 111, 148, 200, 260, 300, 401]
    boxes = [[x, -1, x + width, 5] for width in widths for x in (-5, 0, 401 - width, 404 - width)]
    size, fills = (3, 37), FILLS[:channels]
    expected = torch.stack([by_indexing(image, box, size, fills) for box in boxes])
    results = itertools.product(layouts_of(image), [dtype, torch.float32], [False, True])
    for given, wanted, channels_last in results:
        options = {"fill": fills, "dtype": wanted, "channels_last": channels_last}
        crops = roi_ops.resized_crop(given, boxes, size, interpolation="nearest", **options)
        assert torch.equal(crops.cpu(), expected.to(wanted))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32], ids=str)
@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "nearest"])
def test_cells_that_are_centred_on_voxels(backend, dtype, kind):
    scan = torch.randint(20, 250, (2, 7, 8, 70), device=backend.device).to(dtype)
    size = 2, 3, 21
    boxes = [
        [x, 2, 3, x + 21 * step, 2 + 3 * step, 3 + 2 * step] for step in (1, 3) for x in (-4, 55)
    ]
    expected = torch.stack([by_indexing(scan, box, size, FILLS[:2]) for box in boxes])
    for given in layouts_of(scan):
        options = {"interpolation": kind, "antialias": False, "fill": FILLS[:2]}
        crops = roi_ops.resized_crop_3d(given, boxes, size, **options)
        torch.testing.assert_close(crops.cpu(), expected.float())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_labels_turned_by_a_right_angle(backend, dtype, channels):
    image = torch.randint(20, 250, (channels, 40, 6), device=backend.device).to(dtype)
    fills = FILLS[:channels]
    matrix = [[0, 1, 2], [-1, 0, 4]]
    expected = by_indexing(image, [-1, -2, 5, 43], (45, 6), fills).rot90(1, (1, 2))
    for given in layouts_of(image):
        options = {"interpolation": "nearest", "fill": fills, "dtype": dtype}
        crops = roi_ops.crop_affine(given, [matrix], (6, 45), **options)
        assert torch.equal(crops[0].cpu(), expected)
