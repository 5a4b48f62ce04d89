import pytest
import torch

import roi_ops

from .. import reference
from ..catalog import BY_NAME, random_map
from ..helpers import DTYPES, assert_matches, assert_same_function, import_torchvision


def mask_boxes(count, sides, dtype=torch.float32):
    return BY_NAME["legacy_align"].inputs(1, count, sides, dtype)[1]


def pasted_values(masks, boxes, size):
    images = []
    for mask, (x1, y1, x2, y2) in zip(masks.double().cpu(), boxes.cpu().numpy()):
        axes = [reference.paste_axis(*each) for each in zip((y1, x1), (y2, x2), mask.shape, size)]
        images.append(reference.mean_of(mask[None], axes))
    return torch.cat(images)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.no_map_gradient
def test_crop_masks_equals_torchvisions_targets(backend, dtype):
    peer = import_torchvision()
    masks, boxes = random_map((3, 50, 70), dtype), mask_boxes(6, (50, 70))
    indices = torch.tensor([2, 0, 1, 1, 2, 2])
    got = roi_ops.crop_masks(masks.to(backend.device), boxes, indices, 7, aligned=False)
    assert got.dtype == torch.float32
    assert_matches(
        got, peer.models.detection.roi_heads.project_masks_on_boxes(masks, boxes, indices, 7)
    )
    expected = peer.ops.roi_align(
        masks[:, None].float(), torch.cat([indices[:, None], boxes], 1), (4, 9), aligned=True
    )
    assert_matches(
        roi_ops.crop_masks(masks.to(backend.device), boxes, indices, (4, 9)), expected[:, 0]
    )


@pytest.mark.no_map_gradient
def test_crop_masks_has_a_row_for_every_box(backend):
    masks = torch.ones(1, 8, 8, dtype=torch.bool, device=backend.device)
    boxes = torch.tensor(
        [
            [1.0, 1, 5, 5],
            [3, 3, 3, 3],
            [50, 50, 60, 60],
            [1, 1, 5, 5],
            [torch.nan] * 4,
            [0, 0, 1e30, 1e30],
        ]
    )
    got = roi_ops.crop_masks(masks, boxes, torch.tensor([0, 0, 0, -1, 0, 0]), 1)
    assert_matches(got, torch.tensor([1, 0, 0, 0, torch.nan, 0]).view(6, 1, 1))
    assert roi_ops.crop_masks(masks[:0], boxes[:0], torch.zeros(0), 3).shape == (0, 3, 3)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_paste_values_and_gradients(backend, dtype):
    masks = random_map((4, 6, 9), dtype).to(backend.device)
    boxes = mask_boxes(4, (37, 45), dtype)
    boxes[1] = boxes[1, [2, 3, 0, 1]]
    boxes[2, 2] = boxes[2, 0]
    boxes[3, 2:] = boxes[3, :2] + 2.5
    assert_same_function(
        lambda masks: roi_ops.paste_masks(masks[:, None], boxes, (37, 45), None),
        lambda masks: pasted_values(masks, boxes, (37, 45)),
        masks.transpose(1, 2),
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("threshold", [0.5, 0.0, -1])
@pytest.mark.no_map_gradient
def test_paste_threshold(backend, dtype, threshold):
    masks, boxes = random_map((3, 7, 7), dtype), mask_boxes(3, (40, 70), dtype)
    got = roi_ops.paste_masks(masks.to(backend.device), boxes, (40, 70), threshold)
    assert got.dtype == torch.bool
    expected = pasted_values(masks, boxes, (40, 70)) >= threshold
    if threshold <= 0:
        x1, y1, x2, y2 = boxes[:, :, None, None].unbind(1)
        y, x = torch.arange(40)[:, None] + 0.5, torch.arange(70) + 0.5
        expected &= (x1 <= x) & (x < x2) & (y1 <= y) & (y < y2)
    assert torch.equal(got.cpu(), expected)


@pytest.mark.no_map_gradient
def test_paste_logits(backend):
    logits = torch.tensor([-5.0, 5], device=backend.device).view(2, 1, 1).expand(2, 28, 28)
    pasted = roi_ops.paste_masks(logits, [[10, 10, 20, 20]] * 2, (100, 100), 0.0)
    assert pasted.sum((1, 2)).tolist() == [0, 100] and pasted[1, 10:20, 10:20].all()


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.uint32, torch.int64], ids=str)
def test_paste_labels(backend, dtype):
    masks, boxes = torch.randint(2, (3, 7, 7)), mask_boxes(3, (40, 70), torch.float32)
    pasted = roi_ops.paste_masks(masks.to(dtype).to(backend.device), boxes, (40, 70), 0.4)
    assert pasted.dtype == torch.bool
    assert torch.equal(pasted.cpu(), pasted_values(masks.float(), boxes, (40, 70)) >= 0.4)


@pytest.mark.parametrize("threshold", [0.5, None])
@pytest.mark.no_map_gradient
def test_paste_odd_boxes(backend, threshold):
    boxes = torch.tensor(
        [[torch.nan, 0, 4, 4], [0, 0, torch.inf, 4], [9, 9, 20, 20], [-1e30, -1e30, 1e30, 1e30]]
    )
    masks = torch.ones(4, 3, 3, device=backend.device)
    got = roi_ops.paste_masks(masks, boxes, (5, 6), threshold)
    assert_matches(got.float(), torch.tensor([0.0, 0, 0, 1]).view(4, 1, 1).expand(4, 5, 6))
    assert roi_ops.paste_masks(masks[:0], boxes[:0], (5, 6), threshold).shape == (0, 5, 6)
