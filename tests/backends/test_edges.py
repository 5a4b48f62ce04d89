"""Rounding takes no sample off the image, and gives no weight to a copied pixel's neighbour."""

import math

import numpy as np
import pytest
import torch

import roi_align
import roi_ops

from ..catalog import every_op, some_ops
from ..helpers import assert_matches, with_gradient
from .test_photos import every_kind

every_crop = some_ops("crop", "crop_nearest", "crop_3d", "legacy_crop")


@every_crop
@pytest.mark.parametrize(("length", "cells"), [(8, 14), (16, 28), (30, 8)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_boxes_that_end_on_the_edge_keep_it(backend, op, length, cells, dtype):
    ones = torch.ones(1, 1, *[2] * (op.dims - 1), length, dtype=dtype, device=backend.device)
    inner = torch.cat([torch.rand(40, op.dims, dtype=dtype), torch.zeros(1, op.dims)])
    to_the_end, to_the_start = (
        torch.cat([inner, inner * 0 + 1], 1),
        torch.cat([inner, inner * 0], 1),
    )
    boxes, size = torch.cat([to_the_end, to_the_start]), (*[1] * (op.dims - 1), cells)
    crops, gradient = with_gradient(
        lambda x: op(x, boxes, torch.zeros(82), size).sum(), ones, torch.ones(())
    )
    assert_matches(crops, torch.tensor(82 * cells))
    assert_matches(gradient.sum(), torch.tensor(82 * cells))


@some_ops("crop", "crop_nearest", "crop_3d", "legacy_crop", "legacy_align", "legacy_align_corners")
@pytest.mark.no_map_gradient
def test_an_overhanging_patch_of_whole_pixels_is_a_padded_slice(backend, op):
    length, cells = 53, 24
    row = torch.rand(length)
    x = row.expand(1, 1, *[3] * (op.dims - 1), length).to(backend.device)
    firsts = torch.arange(-cells + 2, length - 1).float()
    low, high = torch.ones(2, len(firsts), op.dims)
    low[:, 0], high[:, 0] = firsts, firsts + (cells if op.name == "legacy_align" else cells - 1)
    if op.form == "normalised":
        lasts = torch.tensor([length - 1, 2, 2][: op.dims])
        low, high = (low / lasts).flip(1), (high / lasts).flip(1)
    crops = op(x, torch.cat([low, high], 1), firsts * 0, (*[1] * (op.dims - 1), cells))
    padded = torch.nn.functional.pad(row, (cells, cells), value=op.fill)
    expected = torch.stack([padded[cells + int(first) :][:cells] for first in firsts])
    assert_matches(crops.flatten(1), expected)


@pytest.mark.no_map_gradient
def test_a_sample_that_is_really_outside_is_filled(backend):
    ones = torch.ones(1, 1, 1, 101, device=backend.device)
    boxes = torch.tensor([[0, -1e-5, 0, 1 + 1e-5], [0, 1.0002, 0, 1e4]])
    assert not roi_align.CropAndResize(1, 2)(ones, boxes, torch.zeros(2)).any()


def test_a_sample_moved_onto_the_edge_has_the_edges_slope(backend):
    ramp = torch.arange(8.0, device=backend.device).expand(1, 1, 8, 8)
    boxes = torch.tensor([[0, 0, 1, 1 + 2**-23]], requires_grad=True)
    roi_ops.crop_and_resize(ramp, boxes, [0], (1, 2), box_grad=True)[..., 1].sum().backward()
    assert_matches(boxes.grad, torch.tensor([[0, 0, 0, 7.0]]))


def quarter_turn(side):
    """With the rounding that OpenCV's getRotationMatrix2D has."""
    cosine, sine, centre = math.cos(math.pi / 2), math.sin(math.pi / 2), (side - 1) / 2
    return [
        [cosine, sine, (1 - cosine - sine) * centre],
        [-sine, cosine, (1 + sine - cosine) * centre],
    ]


@every_kind
@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("channels", [1, 9])
def test_a_warp_of_whole_pixels_is_a_copy(backend, kind, dtype, channels):
    side = 23
    depth = torch.rand(channels, side, side, dtype=dtype)
    depth[torch.rand_like(depth) < 0.25] = math.nan
    shifted = torch.nn.functional.pad(depth, (3, -3, -2, 2), value=-7)
    matrices = [
        np.eye(2, 3),
        [[1, 0, 3], [0, 1, -2]],
        [[-1, 0, side - 1], [0, 1, 0]],
        quarter_turn(side),
    ]
    expected = torch.stack([depth, shifted, depth.flip(2), depth.rot90(1, (1, 2))])
    image = depth.to(backend.device)
    crops = roi_ops.crop_affine(image, np.array(matrices), side, interpolation=kind, fill=-7)
    torch.testing.assert_close(crops.cpu(), expected, rtol=0, atol=0, equal_nan=True)
    part = roi_ops.crop_quads(image, [[2, 1, 21, 1, 21, 14, 2, 14]], (13, 19), interpolation=kind)
    torch.testing.assert_close(part[0].cpu(), depth[:, 1:14, 2:21], rtol=0, atol=0, equal_nan=True)


@every_op
@pytest.mark.no_map_gradient
@pytest.mark.parametrize("channels", [1, 9])
def test_true_is_one_whichever_byte_holds_it(backend, op, channels):
    mask, boxes, indices = op.inputs(channels, dtype=torch.bool)
    as_pillow_stores_it = (mask.byte() * 255).to(backend.device).view(torch.bool)
    assert_matches(op(as_pillow_stores_it, boxes, indices), op.reference(mask, boxes, indices))


def test_true_is_one_in_masks_and_in_the_gradient_to_boxes(backend):
    mask = torch.tensor([[[0, 255]]], dtype=torch.uint8, device=backend.device).view(torch.bool)
    assert roi_ops.crop_masks(mask, [[0, 0, 2, 1]], [0], 1).item() == 0.5
    assert roi_ops.paste_masks(mask, [[0, 0, 2, 1]], (1, 2), None).tolist() == [[[0, 1]]]
    for dtype in torch.uint8, torch.bool, torch.int64:
        copy = roi_ops.resized_crop(
            mask, [[0, 0, 2, 1]], (1, 2), interpolation="nearest", dtype=dtype
        )
        assert copy.view(torch.uint8 if dtype == torch.bool else dtype).flatten().tolist() == [0, 1]
    boxes = torch.tensor([[0, 0.25, 0, 0.75]], requires_grad=True)
    roi_ops.crop_and_resize(mask[None], boxes, [0], 1, box_grad=True).sum().backward()
    assert boxes.grad.tolist() == [[0, 0.5, 0, 0.5]]
