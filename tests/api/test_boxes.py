"""The forms in which boxes and indices come."""

import numpy as np
import pytest
import torch

import roi_align
import roi_ops

from ..catalog import BY_NAME, FILL, SCALE, some_ops, with_indices
from ..helpers import assert_matches, import_torchvision


def read_only(tensor):
    return np.broadcast_to(tensor.numpy(), tensor.shape)


FORMS = {
    "numpy": torch.Tensor.numpy,
    "lists": torch.Tensor.tolist,
    "numpy_rows": lambda each: list(each.numpy()),
    "negative_strides": lambda each: each.flip(0).numpy()[::-1],
    "big_endian": lambda each: each.numpy().astype(">f8"),
    "read_only": read_only,
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
# torch warns of a read-only array in the name of its caller, which is our code.

PIXEL_OPS = {
    "unaligned": roi_ops.roi_align,
    "pool": roi_ops.roi_pool,
    "ps_align": roi_ops.ps_roi_align,
    "ps_pool": roi_ops.ps_roi_pool,
    "precise": roi_ops.precise_roi_pool,
    "rotated": roi_ops.roi_align_rotated,
    "align_3d": lambda *args: roi_ops.roi_align_3d(*args, -1, True),
    "multiscale": lambda x, boxes, size, s: roi_ops.multiscale_roi_align([x], boxes, size, [s]),
}


@every_form
@some_ops("crop", "crop_3d", "legacy_crop", "legacy_align")
@pytest.mark.python_side
def test_boxes_and_indices_apart(backend, form, op):
    x, boxes, indices = op.inputs()
    crops = op(x.to(backend.device), form(boxes), form(indices))
    assert_matches(crops, op.reference(x, boxes, indices))
    assert op(x.to(backend.device), form(boxes[:0]), form(indices[:0])).shape[0] == 0


@every_form
@some_ops(*PIXEL_OPS)
def test_one_table_or_one_for_each_image(form, op):
    x, boxes, _ = op.inputs()
    for first in 0, 2, 5:
        indices = (torch.arange(5) >= first).long()
        for given in form(with_indices(boxes, indices)), [form(boxes[:first]), form(boxes[first:])]:
            crops = PIXEL_OPS[op.name](x, given, op.size, SCALE)
            assert_matches(crops, op.reference(x, boxes, indices))


@every_form
def test_masks_and_levels(form):
    x, boxes, indices = BY_NAME["align"].inputs(1)
    crops = roi_ops.crop_masks(x[:, 0], form(boxes * SCALE), form(indices), (3, 4))
    assert_matches(crops[:, None], BY_NAME["align"].reference(x, boxes, indices))
    pasted = roi_ops.paste_masks(torch.ones(1, 4, 4), form(torch.tensor([[1.0, 0, 3, 1]])), (1, 4))
    assert pasted.flatten().tolist() == [False, True, True, False]
    maps = [torch.full((1, 1, 30, 30), each) for each in (3.0, 4.0)]
    crops = roi_ops.multiscale_roi_align(maps, [boxes.abs()], 1, [1, 1], levels=form(indices))
    assert_matches(crops.flatten(), indices + 3)


def test_a_list_of_numbers_keeps_float64():
    ramp = torch.arange(2.0, dtype=torch.float64).view(1, 1, 1, 2)
    assert roi_ops.crop_and_resize(ramp, [[0, 0.1, 0, 0.1]], 0, 1).item() == 0.1


@some_ops("crop", "crop_3d")
@pytest.mark.python_side
def test_a_table_for_each_image_needs_no_indices(backend, op):
    x, boxes, _ = op.inputs(device=backend.device)
    expected = op.reference(x, boxes, torch.tensor([0, 0, 1, 1, 1]))
    module = (roi_ops.CropAndResize if op.dims == 2 else roi_ops.CropAndResize3d)(*op.size, FILL)
    assert_matches(op(x, [boxes[:2], boxes[2:].tolist()], None), expected)
    assert_matches(module(x, boxes.split([2, 3])), expected)
    assert module(x, []).shape == (0, 3, *op.size)


@pytest.mark.parametrize(
    ("boxes", "indices", "message"),
    [
        (torch.zeros(2, 4), None, "box_indices is None, expected indices"),
        ([[0, 0, 1, 1]], None, "box_indices is None, expected indices"),
        ([[0, 0, 1, 1], [0, 0, 1]], [0, 0], "boxes is not an array of numbers"),
        ([["0", "0", "1", "1"]], [0], "boxes is not an array of numbers"),
        ([[0, 0, 1, 1]], [None], r"box_indices\[0\] is None"),
        ([0, 0, 1, 1], [0], r"boxes has shape \[4\], expected \[K, 4\]"),
    ],
)
def test_what_is_no_table_is_named(boxes, indices, message):
    with pytest.raises(ValueError, match=message):
        roi_ops.crop_and_resize(torch.ones(1, 1, 3, 3), boxes, indices, 2)


def bounding_boxes(values, source, wanted):
    """torchvision converts them."""
    torchvision, tv_tensors = import_torchvision(), pytest.importorskip("torchvision.tv_tensors")
    if not hasattr(tv_tensors.BoundingBoxFormat, wanted):
        pytest.skip(f"this torchvision has no format {wanted}")
    values = torchvision.ops.box_convert(values, source, wanted.lower())
    return tv_tensors.BoundingBoxes(values, format=wanted, canvas_size=(18, 22))


@pytest.mark.parametrize("kind", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_upright_bounding_boxes_are_read_by_their_format(kind, dtype):
    x, indices = torch.randn(1, 12, 9, 11), torch.zeros(2, dtype=torch.int64)
    corners = torch.tensor([[4.0, 4, 12, 12], [2, 6, 16, 10]])
    boxes = bounding_boxes(corners, "xyxy", kind).to(dtype)
    for name, function in PIXEL_OPS.items():
        op = BY_NAME[name]
        for given in ([boxes], boxes) if op.dims == 2 else ():
            expected = op.reference(x, op.boxes_from(corners * SCALE, x.shape, 0.0), indices)
            assert_matches(function(x, given, op.size, SCALE), expected)
    legacy = BY_NAME["legacy_align"]
    assert_matches(legacy(x, boxes, indices), legacy.reference(x, corners, indices))
    for call in (
        lambda boxes: roi_ops.crop_masks(x[0], boxes, indices, 3),
        lambda boxes: roi_ops.paste_masks(x[0, :2], boxes, 20),
        lambda boxes: roi_ops.resized_crop(x[0], boxes, 3),
    ):
        assert torch.equal(call(boxes), call(corners))
    assert_matches(
        roi_ops.crop_quads(x[0], boxes, 8)[0],
        torch.nn.functional.pad(x[0, :, 4:, 4:], (0, 1, 0, 3)),
    )


@pytest.mark.parametrize("kind", ["CXCYWHR", "XYWHR", "XYXYXYXY"])
def test_rotated_bounding_boxes_fit_the_rotated_ops_alone(kind):
    op = BY_NAME["rotated_ratio_2"]
    x, values, indices = op.inputs(dtype=torch.float64)
    boxes = bounding_boxes(values, "cxcywhr", kind)
    crops = roi_ops.roi_align_rotated(x, [boxes], op.size, SCALE, 2)
    # torchvision converts in float32.
    assert_matches(crops, op.reference(x, values, indices * 0), torch.float32)
    corners = bounding_boxes(values, "cxcywhr", "XYXYXYXY").as_subclass(torch.Tensor)
    expected = BY_NAME["quad"].reference(x, corners, indices * 0)
    assert_matches(roi_ops.crop_quads(x[0], boxes, op.size), expected, torch.float32)
    for given in boxes, [boxes]:
        with pytest.raises(ValueError, match=rf"{kind}, .* roi_align_rotated and crop_quads take"):
            roi_ops.roi_align(x[:1], given, 2)


def test_bounding_boxes_that_cannot_fit():
    x, boxes = torch.ones(2, 1, 4, 4), bounding_boxes(torch.ones(1, 4), "xyxy", "XYXY")
    for call, message in [
        (lambda: roi_ops.crop_and_resize(x, boxes, [0], 2), "takes normalised boxes; roi_align"),
        (lambda: roi_align.CropAndResize(2, 2)(x, boxes, [0]), "takes normalised boxes"),
        (lambda: roi_ops.roi_align_3d(x[None], [boxes], 2), "takes 3-D boxes"),
        (lambda: roi_ops.roi_align(x, boxes, 2), "expected a list with one for each image"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_tensors_in_a_nested_list_keep_their_digits_and_gradients():
    ramp = torch.arange(9.0, dtype=torch.float64).expand(1, 1, 2, 9)
    x = torch.tensor(0.5 + 2**-40, dtype=torch.float64, requires_grad=True)
    crops = roi_ops.crop_and_resize(ramp, [[0, x, 1, x]], [0], 1, box_grad=True)
    crops.backward()
    assert crops.item() == 4 + 2**-37 and x.grad == 8
    with pytest.raises(ValueError, match="boxes is not an array of numbers: its rows differ"):
        roi_ops.crop_and_resize(ramp, [[0, x, 1, x], [x]], [0, 0], 1)


@pytest.mark.parametrize("empty", [[], torch.tensor([])], ids=["list", "tensor"])
def test_an_empty_vector_is_no_boxes(empty):
    x = torch.ones(1, 3, 4, 4)
    for crops in (
        roi_ops.roi_align(x, empty, 2),
        roi_ops.roi_align(x, [empty], 2),
        roi_ops.crop_and_resize(x, empty, empty, 2),
        roi_ops.crop_quads(x[0], empty, 2),
        roi_ops.crop_affine(x[0], empty, 2),
    ):
        assert crops.shape == (0, 3, 2, 2)


def test_boxes_as_pandas_and_face_detectors_give_them():
    frame, table = torch.rand(3, 20, 20), [[1, 2.5, 9, 12], [0, 0, 20, 20]]
    expected = roi_ops.resized_crop(frame, torch.tensor(table), 4)
    of_objects = np.array(table, object)
    assert torch.equal(roi_ops.resized_crop(frame, of_objects, 4), expected)
    for tables in [None, of_objects, None], np.array([None, of_objects, None], object):
        assert torch.equal(roi_ops.resized_crop([frame * 0, frame, frame * 0], tables, 4), expected)
    assert roi_ops.resized_crop(frame, None, 4).shape == (0, 3, 4, 4)
    assert roi_ops.roi_align(frame[None], [None], 4).shape == (0, 3, 4, 4)
    with pytest.raises(ValueError, match=r"boxes\[0\]\[3\] is None"):
        roi_ops.resized_crop(frame, np.array([[0, 0, "9", None]], object), 4)


def test_quads_as_opencvs_contours():
    frame, quads = torch.rand(3, 20, 20), np.int32([[[1, 1], [15, 2], [16, 12], [2, 13]]])
    contours = quads[:, :, None]
    expected = roi_ops.crop_quads(frame, quads, 4)
    for image, given in (frame, contours), (frame, list(contours)), ([frame], [contours]):
        assert torch.equal(roi_ops.crop_quads(image, given, 4), expected)
    assert roi_ops.fitted_boxes(contours, 4, "corner").tolist() == [[0, 0, 4, 3]]


def test_an_image_without_matrices_puts_nothing_on_the_cpu():
    images, matrices = torch.ones(2, 3, 9, 9, device="meta"), torch.ones(1, 2, 3, device="meta")
    assert roi_ops.crop_affine(images, [matrices, []], 8).is_meta
