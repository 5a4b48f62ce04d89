"""Integer maps, and `dtype=`."""

import math

import pytest
import torch

import roi_ops

from ..catalog import BY_NAME, FILL, every_engine, some_ops
from ..helpers import FLOATS, assert_matches, assert_matches_reference, channels_last, with_gradient

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.uint16, torch.int32, torch.int64]


@every_engine
@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_the_other_integer_maps_give_float32(backend, op, dtype):
    x, boxes, indices = op.inputs(dtype=dtype, device=backend.device)
    assert op(x, boxes, indices).dtype == torch.float32
    assert_matches_reference(op, x, boxes, indices)


@some_ops("crop", "precise")
@pytest.mark.parametrize("dtype", [torch.int16, torch.uint16, torch.int32], ids=str)
@pytest.mark.no_map_gradient
def test_box_gradient_on_an_integer_map(backend, op, dtype):
    x, boxes, indices = op.inputs(dtype=dtype, device=backend.device)
    got, expected = (
        with_gradient(lambda boxes: op(each, boxes, indices, box_grad=True), boxes)[1]
        for each in (x, x.float())
    )
    assert_matches(got, expected)


@pytest.mark.parametrize("source", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("shape", [(1, 16), (16, 1), (2, 8)], ids=str)  # scalar and vector stores
@pytest.mark.no_map_gradient
def test_an_integer_result_rounds_saturates_and_has_no_nan(backend, source, dtype, shape):
    values = [0.5, 1.5, 2.5, -0.6, 126.51, 254.5, 300, -129, 4e4, 7e4, -4e4, 2.0**31, 1e30]
    values += [math.inf, -math.inf, math.nan]
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    expected = [0 if math.isnan(v) else round(min(max(v, low), high)) for v in values]
    x = torch.tensor(values, dtype=source, device=backend.device).view(1, shape[0], 1, shape[1])
    for last in False, True:
        options = {"method": "nearest", "dtype": dtype, "channels_last": last}
        crops = roi_ops.crop_and_resize(
            x.requires_grad_(), [[0, 0, 1, 1]], 0, x.shape[2:], **options
        )
        assert (crops.dtype, crops.requires_grad) == (dtype, False)
        assert crops.flatten().tolist() == expected


@some_ops("crop", "crop_3d")
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16], ids=str)
@pytest.mark.parametrize("channels", [1, 3, 16, 37])
@pytest.mark.no_map_gradient
def test_integers_in_and_out(backend, op, dtype, channels):
    x, boxes, indices = op.inputs(channels, dtype=dtype, device=backend.device)
    size, limits = (2, 9, 17)[-op.dims :], torch.iinfo(dtype)
    expected = op.reference(x, boxes, indices, size).clamp(limits.min, limits.max)
    for each in x, channels_last(x):
        crops = op(each, boxes, indices, size, dtype=dtype, channels_last=each is not x)
        assert crops.dtype == dtype
        assert (crops.cpu().double() - expected).abs().max() <= 0.5 + 1e-6 * limits.max


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.bool], ids=str)
@pytest.mark.parametrize("layout", [torch.clone, channels_last, lambda x: x.mT.contiguous().mT])
@pytest.mark.no_map_gradient
def test_nearest_copies_labels_exactly(backend, dtype, layout):
    op = BY_NAME["crop_nearest"]
    x, boxes, indices = op.inputs(count=9, dtype=dtype)
    numbers = torch.arange(x.numel()).view(x.shape)
    found = op.reference(numbers, boxes, indices).flatten().tolist()
    fill = 0 if dtype == torch.bool else max(round(FILL), torch.iinfo(dtype).min)
    labels = x.flatten().tolist()
    expected = [fill if each == FILL else labels[int(each)] for each in found]
    odd = torch.tensor([[0.0, 0, 1, 1], [0, 0, math.nan, 1]])
    boxes, indices = torch.cat([boxes, odd]), torch.cat([indices, torch.tensor([-1, 0])])
    crops = op(layout(x).to(backend.device), boxes, indices, dtype=dtype)
    assert crops.dtype == dtype and FILL in found
    assert crops.flatten().tolist() == expected + [0] * 2 * crops[0].numel()


@pytest.mark.no_map_gradient
def test_a_bool_result_is_set_from_one_half(backend):
    below = torch.tensor(0.5).nextafter(torch.tensor(0.0)).item()
    x = torch.tensor([[[[-3, 0, below, 0.5, 1, 7]]]], device=backend.device)
    crops = roi_ops.crop_and_resize(
        x, [[0, 0, 1, 1]], 0, (1, 6), method="nearest", dtype=torch.bool
    )
    assert crops.flatten().tolist() == [False, False, False, True, True, True]


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
@pytest.mark.no_map_gradient
def test_several_nearest_samples_are_averaged_and_not_copied(backend, dtype):
    labels = torch.tensor([[[-100, 20], [40, 100]]], dtype=dtype, device=backend.device)
    options = {"interpolation": "nearest", "sampling_ratio": 2, "dtype": dtype}
    assert roi_ops.crop_quads(labels, [[0, 0, 2, 0, 2, 2, 0, 2]], 1, **options).item() == 15


def test_nearest_between_integer_dtypes_saturates_and_loses_no_digit():
    labels = torch.tensor([2**30 + 1, -(2**40)]).view(1, 1, 1, 2)
    crops = roi_ops.CropAndResize(1, 2, method="nearest", dtype=torch.int32)(
        labels, [[[0, 0, 1, 1]]]
    )
    assert crops.flatten().tolist() == [2**30 + 1, -(2**31)]


@pytest.mark.parametrize("source", [torch.int8, torch.int32], ids=str)
@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (torch.int64, [-7, 2**40 + 1, 0, 0, 0, 0]),
        (torch.uint16, [0, 65535, 0, 0, 0, 0]),
        (torch.bool, [0, 1, 0, 0, 0, 0]),
        (torch.float32, [-7, 2**40, 0, 0, math.nan, math.nan]),
    ],
)
def test_labels_get_a_fill_that_their_own_dtype_cannot_hold(source, dtype, expected):
    labels = torch.full((1, 1, 2, 2), -7, dtype=source)
    boxes, indices = [[0, 0, 0, 2], [0, 0, 0, 2], [0, 0, math.nan, 2]], [0, -1, 0]
    options = {"method": "nearest", "extrapolation_value": 2**40 + 1, "dtype": dtype}
    crops = roi_ops.crop_and_resize(labels, boxes, indices, (1, 2), **options)
    assert crops.dtype == dtype
    assert crops.flatten().tolist() == pytest.approx(expected, abs=0, nan_ok=True)


@some_ops("crop", "crop_nearest", "crop_3d", "resized", "quad", "resized_3d")
@pytest.mark.parametrize("source", [torch.float32, torch.uint8, torch.int32], ids=str)
@pytest.mark.python_side
def test_every_dtype_of_result_takes_either_layout(backend, op, source):
    x, boxes, indices = op.inputs(dtype=source, device=backend.device)
    for dtype in *INTEGERS, *FLOATS, torch.bool:
        assert op(channels_last(x), boxes, indices, dtype=dtype).is_contiguous()
        crops = op(x, boxes, indices, dtype=dtype, channels_last=True)
        assert crops.movedim(1, -1).is_contiguous(), dtype


@pytest.mark.parametrize("source", [*FLOATS, torch.uint8], ids=str)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_floating_point_result_is_rounded_once(backend, source, dtype):
    op = BY_NAME["crop"]
    x, boxes, indices = op.inputs(dtype=source, device=backend.device)
    crops = op(x, boxes, indices, dtype=dtype)
    sums = torch.float64 if source == torch.float64 else torch.float32
    assert crops.dtype == dtype
    assert_matches(
        crops, op.reference(x, boxes, indices), sums if dtype == torch.float64 else dtype
    )
    if source.is_floating_point:
        gradient = with_gradient(lambda x: op(x, boxes, indices, dtype=dtype), x)[1]
        expected = with_gradient(lambda x: op.reference(x, boxes, indices), x.cpu().double())[1]
        assert gradient.dtype == source
        assert_matches(gradient, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": torch.uint8, "box_grad": True}, "expected a floating-point one with box_grad"),
        ({"dtype": torch.complex64}, "dtype is torch.complex64, expected None or one of"),
        ({"dtype": "uint8"}, "dtype is 'uint8', expected None or one of"),
    ],
)
def test_a_dtype_that_cannot_serve(options, message):
    with pytest.raises(ValueError, match=message):
        BY_NAME["crop"](*BY_NAME["crop"].inputs(), **options)
