"""What the public functions accept, and what they say about the rest."""

import inspect

import numpy as np
import pytest
import torch

import roi_align
import roi_ops

from ..catalog import BY_NAME, every_op, some_ops, with_indices
from ..helpers import assert_matches

X = torch.ones(2, 4, 5, 6)
BOXES, INDICES, ROIS = torch.zeros(3, 4), torch.zeros(3, dtype=torch.int32), torch.zeros(3, 5)


@some_ops("legacy_align", "align", "pool", "rotated")
@pytest.mark.parametrize(
    "dtype",
    [torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int16, torch.uint8],
    ids=str,
)
@pytest.mark.python_side
def test_boxes_of_any_real_dtype(backend, op, dtype):
    x, boxes, indices = op.inputs(device=backend.device)
    boxes = boxes.abs().round().cpu()
    assert_matches(op(x, boxes.to(dtype), indices.cpu()), op.reference(x, boxes, indices))


@pytest.mark.python_side
def test_image_index_of_a_list_never_passes_through_a_half_type(backend):
    x = torch.arange(300.0, device=backend.device).view(-1, 1, 1, 1)
    boxes = [torch.tensor([[0, 0, 1, 1]], dtype=torch.bfloat16)] * 300
    assert torch.equal(roi_ops.roi_align(x, boxes, 1), x)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64], ids=str)
@pytest.mark.no_map_gradient
def test_image_index_of_a_converted_table_is_exact(backend, dtype):
    x = torch.arange(2100.0, device=backend.device).view(-1, 1, 1, 1)
    assert roi_ops.roi_align(x, torch.tensor([[2051, 0, 0, 1, 1]], dtype=dtype), 1).item() == 2051


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_fractional_index_of_a_half_type_is_an_error(dtype):
    with pytest.raises(ValueError, match=r"box 0 has index 0\.5"):
        roi_ops.crop_and_resize(X, BOXES, torch.full((3,), 0.5, dtype=dtype), 2)


@pytest.mark.parametrize("ratio", [0, -1, -3])
def test_any_sampling_ratio_below_one_is_adaptive(ratio):
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs()
    crops = roi_ops.roi_align(x, with_indices(boxes, indices), op.size, op.scale, ratio, True)
    assert_matches(crops, op.reference(x, boxes, indices))


@some_ops("crop", "legacy_crop", "legacy_align")
@pytest.mark.no_map_gradient
def test_indices_of_any_dtype_and_shape(backend, op):
    x, boxes, indices = op.inputs(device=backend.device)
    expected = op.reference(x, boxes, indices)
    integers = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.uint16]
    for dtype in (*integers, torch.float16, torch.bfloat16, torch.float32, torch.float64):
        assert_matches(op(x, boxes, indices.to(dtype)), expected)
    assert_matches(op(x, boxes, indices[:, None]), expected)
    assert_matches(op(x, boxes[1:2], indices[1]), expected[1:2])


@pytest.mark.parametrize(
    "size",
    [
        np.int64(3),
        torch.tensor(3),
        3.0,
        np.float32(3),
        torch.Size([3, 3]),
        [3, 3.0],
        (np.int32(3), torch.tensor(3.0)),
        np.array([3, 3]),
        torch.tensor([3, 3]),
    ],
    ids=repr,
)
def test_sizes_of_any_type(size):
    assert roi_ops.roi_align(X, ROIS, size, np.float32(0.5), np.int64(2)).shape == (3, 4, 3, 3)
    assert roi_ops.crop_and_resize(X, BOXES, INDICES, size).shape == (3, 4, 3, 3)
    assert roi_ops.paste_masks(X[0, :3], BOXES, size).shape == (3, 3, 3)
    if np.ndim(size) == 0:
        for module in (roi_align.CropAndResize, roi_align.RoIAlign, roi_ops.CropAndResize):
            assert module(size, size)(X, BOXES, INDICES).shape == (3, 4, 3, 3)


@every_op
def test_every_op_checks_its_arguments(op):
    x, boxes, indices = op.inputs()
    long_map = x[..., :1].expand(*x.shape[:-1], 2**24 + 1)
    for arguments, message in [
        ((x[None, None], boxes, indices), r"has shape \[.*\], expected \[N, C, "),
        ((x.cfloat(), boxes, indices), "has dtype torch.complex64, expected one of float32, "),
        (
            (x, boxes[:, 1:], indices),
            r"(boxes|quads|matrices)\S* has shape \[5, .*\], expected \[K, \d",
        ),
        ((x[:0], boxes, indices), "expected a map that is not empty, as there are 5 boxes"),
        ((x[..., :0], boxes, indices), "expected a map that is not empty"),
        ((long_map, boxes, indices), "at most 2\\^24"),
        ((x, boxes, indices, (0,) * op.dims), "is 0, expected at least 1"),
        ((x, boxes, indices, (2.5,) * op.dims), "is 2.5, expected a whole number"),
        ((x, boxes, indices, (32769,) * op.dims), "is 32769, expected at most 32768"),
    ]:
        with pytest.raises(ValueError, match=message):
            op(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: roi_ops.crop_and_resize(X, BOXES, INDICES[:2], 2),
            "box_indices has 2 entries, expected 3",
        ),
        (
            lambda: roi_align.RoIAlign(2, 2)(X, BOXES, INDICES[:2]),
            "box_ind has 2 entries, expected 3",
        ),
        (
            lambda: roi_ops.crop_masks(X[0], BOXES, INDICES[:1], 2),
            "mask_indices has 1 entries, expected 3",
        ),
        (lambda: roi_ops.paste_masks(X[0], BOXES, 2), "masks has 4 entries, expected 3"),
        (lambda: roi_ops.paste_masks(X, BOXES[:2], 2), r"masks has shape \[2, 4, 5, 6\], expected"),
        (lambda: roi_ops.crop_and_resize(X, BOXES, BOXES, 2), r"box_indices has shape \[3, 4\]"),
        (
            lambda: roi_ops.crop_and_resize(X, BOXES, INDICES.bool(), 2),
            "box_indices has dtype torch.bool",
        ),
        (
            lambda: roi_ops.crop_and_resize(X, BOXES[:, None], INDICES, 2),
            r"boxes has shape \[3, 1, 4\]",
        ),
        (
            lambda: roi_ops.crop_and_resize(X, BOXES, INDICES, 2, method="cubic"),
            "method is 'cubic', expected 'bilinear' or 'nearest'",
        ),
        (
            lambda: roi_ops.roi_align(X, ROIS, 2, mode="min"),
            "mode is 'min', expected 'avg' or 'max'",
        ),
        (
            lambda: roi_ops.roi_align(X, ROIS, (2, 2, 2)),
            r"output_size is \[2, 2, 2\], expected one number or 2",
        ),
        (lambda: roi_ops.roi_align(X, ROIS, "2"), "output_size is '2', expected a whole number"),
        (
            lambda: roi_ops.roi_align(X, ROIS, 2, 1.0, 1025),
            "sampling_ratio is 1025, expected at most 1024",
        ),
        (
            lambda: roi_ops.roi_align(X, ROIS, 2, float("nan")),
            "spatial_scale is nan, expected a finite",
        ),
        (
            lambda: roi_ops.roi_pool(X, ROIS, 2, (1, 2)),
            r"spatial_scale is \(1, 2\), expected a number",
        ),
        (
            lambda: roi_ops.roi_align(X, [BOXES, ROIS], 2),
            r"boxes\[1\] has shape \[3, 5\], expected \[K, 4\]",
        ),
        (lambda: roi_ops.ps_roi_pool(X, ROIS, 3), "expected a multiple of 9 channels"),
        (
            lambda: roi_ops.multiscale_roi_align([X, X], ROIS, 2, [1]),
            "scales has 1 entries, expected 2",
        ),
        (lambda: roi_ops.multiscale_roi_align([X], ROIS, 2, [0]), "expected positive numbers"),
        (lambda: roi_ops.multiscale_roi_align([], ROIS, 2, []), "features has 0 maps"),
        (
            lambda: roi_ops.multiscale_roi_align([X, X[:1]], ROIS, 2, [1, 1]),
            r"features\[1\] has shape",
        ),
        (
            lambda: roi_ops.multiscale_roi_align([X], ROIS, 2, [1], levels=INDICES[:1]),
            "levels has 1 entries",
        ),
    ],
)
def test_error_names_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_what_is_no_tensor_is_a_type_error():
    with pytest.raises(TypeError, match="input is a ndarray, expected a tensor"):
        roi_ops.roi_align(X.numpy(), ROIS, 2)
    with pytest.raises(TypeError, match="boxes is a dict, expected a tensor, a numpy array or a"):
        roi_ops.roi_align(X, {"boxes": ROIS}, 2)


def test_mmcvs_order_of_arguments_names_the_keyword():
    for call in (
        lambda: roi_ops.roi_align(X, ROIS, 2, 1.0, 0, "max"),
        lambda: roi_ops.RoIAlign(2, 1.0, 0, "max"),
    ):
        with pytest.raises(ValueError, match=r"aligned is 'max', expected True or False.* mode="):
            call()


@pytest.mark.parametrize("name", [name for name in roi_ops.__all__ if name.islower()])
def test_no_flag_takes_a_string(name):
    function = getattr(roi_ops, name)
    parameters = inspect.signature(function).parameters
    given = {"masks": X[0], "features": [X], "scales": [1], "output_size": 2, "crop_size": 2}
    required = [given.get(key, X) for key, each in parameters.items() if each.default is each.empty]
    for flag in (key for key, each in parameters.items() if isinstance(each.default, bool)):
        with pytest.raises(ValueError, match=f"{flag} is 'False', expected True or False"):
            function(*required, **{flag: "False"})
    with pytest.raises(ValueError, match="transform_fpcoor is 'no'"):
        roi_align.RoIAlign(2, 2, 0, "no")


def test_the_limits_themselves_are_accepted(cpu_kernels):
    x = torch.ones(1, 1, 1, 1).expand(1, 1, 2, 2**24)
    rois = torch.tensor([[0, 2**24 - 9.0, 0, 2**24 - 2, 1]])
    assert_matches(roi_ops.roi_align(x, rois, (1, 32768)), torch.ones(1, 1, 1, 32768))
    op = BY_NAME["align"]
    assert_matches(roi_ops.roi_align(x, rois, op.size, 1, 1024), torch.ones(1, 1, *op.size))


def test_messages_name_the_real_cause():
    photo, box = torch.ones(3, 9, 9), [[0, 0, 5, 5]]
    with pytest.raises(ValueError, match=r"antialias is 'no', expected True or False$"):
        roi_ops.resized_crop(photo, box, 2, antialias="no")
    with pytest.raises(ValueError, match=r"\[1, 5\], expected \[K, 4\] .* without the image index"):
        roi_ops.fitted_boxes([[0, 0, 0, 5, 5]], 2, "center")
    with pytest.raises(TypeError, match=r"x is a list, expected a dict .* multiscale_roi_align"):
        roi_ops.MultiScaleRoIAlign(["a"], 2, 2)([photo[None]], [box], [(9, 9)])
    for name, value in ("fill", 1e300), ("mean", 1e300), ("std", 1e-300):
        with pytest.raises(ValueError, match=f"{name} is .* do not overflow torch.float32"):
            roi_ops.resized_crop(photo, box, 2, **{name: value})
    assert roi_ops.resized_crop(photo.double(), [[9, 9, 11, 11]], 1, fill=1e300).eq(1e300).all()


@pytest.mark.no_map_gradient
def test_an_extrapolation_value_beyond_float32_is_infinite(backend):
    ones = torch.ones(1, 1, 3, 3, device=backend.device)
    crops = roi_ops.crop_and_resize(ones, [[2, 2, 3, 3]], [0], 1, extrapolation_value=-1e300)
    assert crops.item() == -torch.inf


@pytest.mark.parametrize("dtype", [torch.int16, torch.uint16, torch.int32], ids=str)
def test_wide_integers_keep_their_units(dtype):
    image, box = torch.full((1, 4, 4), 1000).to(dtype), [[0, 0, 4, 4]]
    with pytest.raises(ValueError, match=r"mean is \[0\.5\], .* multiply mean and std by"):
        roi_ops.resized_crop(image, box, 1, mean=0.5, std=0.5)
    assert roi_ops.resized_crop(image, box, 1, mean=500, std=250).item() == pytest.approx(2)
    assert roi_ops.resized_crop(image, box, 1, std=0.5).item() == 2000


def test_options_that_change_in_place_are_read_again():
    image, box = torch.ones(1, 4, 4), [[0, 0, 4, 4]]
    for mean in [0.5], np.array([0.5]), torch.tensor([0.5]):
        assert roi_ops.resized_crop(image, box, 1, mean=mean).item() == pytest.approx(0.5)
        mean[0] = 0.25
        assert roi_ops.resized_crop(image, box, 1, mean=mean).item() == pytest.approx(0.75)
