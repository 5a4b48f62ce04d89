"""The CPU's fixed-point paths: within a quarter of a level of the formulas, in any layout."""

import numpy as np
import pytest
import torch

import roi_ops

from ...helpers import if_thorough
from ..test_photo_options import MORE_BOXES, MORE_QUADS, expected_of
from ..test_photos import every_padding, photo

IN_LEVELS = {"std": 1 / 255}  # normalises, so it may use fixed point, but leaves a level as it is


def is_fixed_point(levels):
    """It gives multiples of 1/64 of a level, which float sums do not."""
    return levels.numel() > 0 and ((levels * 64 - (levels * 64).round()).abs() < 0.01).all()


def layouts_of(image):
    """Interleaved, planar, with the channels backwards, and part of a larger RGBA image."""
    hwc = image.permute(1, 2, 0).contiguous().numpy()
    yield hwc
    yield image.contiguous()
    yield np.ascontiguousarray(hwc[..., ::-1])[..., ::-1]
    yield np.pad(hwc, [(1, 2), (3, 1), (0, 4 - len(image))])[1:-2, 3:-1, : len(image)]


def assert_follows_the_formula(function, image, boxes, size, **options):
    expected = expected_of(image, boxes, size, **options)
    first = function(image, boxes, size, **IN_LEVELS, **options)
    assert (first - expected).abs().max() <= 0.25
    for each in layouts_of(image):
        for last in False, True:
            levels = function(each, boxes, size, channels_last=last, **IN_LEVELS, **options)
            assert torch.equal(levels, first)
            crops = function(each, boxes, size, channels_last=last, dtype=torch.uint8, **options)
            assert (crops - levels.clamp(0, 255)).abs().max() <= 0.5001
    assert is_fixed_point(first)


@every_padding
@pytest.mark.parametrize("channels", [1, 3, *if_thorough(2, 4)])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "lanczos", "area"])
def test_boxes(cpu_kernels, kind, antialias, padding, channels):
    options = {"interpolation": kind, "antialias": antialias, "padding": padding}
    options["fill"] = [114, 0, 255, 7][:channels]
    smallest = (4, 3) if kind == "lanczos" else (3, 2)  # whose filters still fit
    for size, more in (smallest, {}), ((35, 19), {"fit": "center"}), ((17, 300), {"clip": True}):
        image = photo(channels)
        assert_follows_the_formula(roi_ops.resized_crop, image, MORE_BOXES, size, **options, **more)


@every_padding
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("fill", [0, [114, 0, 255, 7]], ids=str)
def test_quads(cpu_kernels, padding, channels, fill):
    options = {"padding": padding, "fill": fill and fill[:channels]}
    at_the_last_byte = [[40, 30], [53, 30], [53, 41], [40, 41]]
    for size, fit in ((3, 2), "stretch"), ((35, 19), "center"), ((17, 300), "stretch"):
        quads = [*MORE_QUADS, at_the_last_byte]
        assert_follows_the_formula(
            roi_ops.crop_quads, photo(channels), quads, size, fit=fit, **options
        )


@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "lanczos", "area"])
@pytest.mark.parametrize("step", [1.9, 2, 3.9, 4, 7.3, 31.9])
def test_wide_filters_on_black_and_white(cpu_kernels, kind, step):
    """Each width of weights at both its ends, on the image that rounding suits least."""
    side = int(40 * (min(step, 21.3) if kind == "lanczos" else step))
    image = photo(1, 0, 2, (side, side)) * 255
    boxes, options = [[0, 0, side, side]], {"interpolation": kind}
    assert_follows_the_formula(roi_ops.resized_crop, image, boxes, (40, 40), **options)


@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_lines_that_begin_and_end_far_beyond_the_image(cpu_kernels, padding):
    corners = np.array([[-60.0, -25], [110, -5], [120, 70], [-50, 45]])
    quads = [np.roll(corners, turns, axis=0).tolist() for turns in range(4)]
    options = {"padding": padding, "fill": [200, 0, 77]}
    assert_follows_the_formula(roi_ops.crop_quads, photo(), quads, (13, 301), **options)


def test_more_rows_than_a_job_has(cpu_kernels):
    assert_follows_the_formula(roi_ops.resized_crop, photo(), MORE_BOXES[:4], (600, 5))


@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "lanczos", "area"])
@pytest.mark.parametrize("level", [1, 127, 255])
def test_a_constant_image_stays_constant(cpu_kernels, kind, level):
    image = torch.full((3, 300, 400), level, dtype=torch.uint8)
    boxes = torch.rand(25, 4) * 200 + torch.tensor([-100, -100, 101, 101])
    for size in 19 if kind == "lanczos" else 13, 70, 250:
        crops = roi_ops.resized_crop(image, boxes, size, interpolation=kind, fill=level, mean=0.3)
        warped = roi_ops.crop_quads(image, MORE_QUADS, size, fill=level, mean=0.3)
        lowest, highest = torch.cat([crops, warped]).aminmax()
        assert lowest == highest == pytest.approx(level / 255 - 0.3)


def test_the_same_bits_at_any_thread_count(cpu_kernels):
    image = photo()
    for function, boxes in (roi_ops.resized_crop, MORE_BOXES), (roi_ops.crop_quads, MORE_QUADS):
        results = []
        for threads in 1, 2, 7:
            torch.set_num_threads(threads)
            results.append(function(image, boxes, (150, 130), fit="center", **IN_LEVELS))
        assert is_fixed_point(results[0])
        assert all(torch.equal(each, results[0]) for each in results)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_half_type_is_the_float32_result_rounded(cpu_kernels, dtype):
    image, options = photo(), {"mean": [0.4, 0.5, 0.6], "std": 0.2, "fit": "corner"}
    wide = roi_ops.resized_crop(image, MORE_BOXES, 20, **options)
    assert torch.equal(
        roi_ops.resized_crop(image, MORE_BOXES, 20, dtype=dtype, **options), wide.to(dtype)
    )


@pytest.mark.parametrize(
    ("image", "box", "options"),
    [
        (photo(sides=(41, 15)), [1, 1, 9, 9], {}),
        (photo(sides=(1, 53)), [1, 0, 9, 1], {}),
        (photo(sides=(53, 41)).mT, [1, 1, 9, 9], {}),
        (photo()[:, :1].expand(-1, 9, -1), [1, 1, 9, 9], {}),
        (photo(5), [1, 1, 9, 9], {}),
        (photo(), [-300, 1, 9, 9], {}),
        (photo(), [2**21, 1, 2**21 + 9, 9], {"padding": "border"}),
        (photo(), [1, 1, 10, 10], {"interpolation": "nearest"}),
        (photo(), [-3, 1, 9, 9], {"fill": 0.5}),
        (photo(), [-3, 1, 9, 9], {"fill": 256}),
        (photo(), [-3, 1, 9, 9], {"fill": -1}),
    ],
)
def test_what_does_not_suit_it_keeps_float_sums(cpu_kernels, image, box, options):
    crops = roi_ops.resized_crop(image, [box], (4, 4), **IN_LEVELS, **options)
    assert (crops - expected_of(image, [box], (4, 4), **options)).abs().max() < 255e-5


def test_plain_floats_keep_float_sums(cpu_kernels):
    image = photo()
    crops = roi_ops.resized_crop(image, MORE_BOXES, 4)
    assert (crops - expected_of(image, MORE_BOXES, (4, 4))).abs().max() < 255e-5


@pytest.mark.parametrize("result", [IN_LEVELS, {"dtype": torch.uint8}], ids=str)
def test_a_box_that_does_not_suit_it_leaves_the_bits_of_the_others(cpu_kernels, result):
    image, narrow, box = photo(), photo(sides=(41, 15)), [2.3, 7.6, 50.1, 39.2]
    options = {"fit": "center", "fill": 114.5, **result}
    alone = roi_ops.resized_crop(image, [box], 7, **options)
    assert is_fixed_point(alone)
    for unsuited in [0, 0, 1e6, 1e6], [2**21, 1, 2**21 + 9, 9], [-3, 1, 9, 9]:
        assert torch.equal(roi_ops.resized_crop(image, [unsuited, box], 7, **options)[1:], alone)
    crops = roi_ops.resized_crop([narrow, image], [[box], [box]], 7, **options)
    assert torch.equal(crops[1:], alone)


def test_huge_and_tiny_boxes(cpu_kernels):
    image = torch.full((3, 20, 30), 9, dtype=torch.uint8)
    options = {"padding": "border", "dtype": torch.uint8}
    ends = [(-1e5, 1e5), (-1e30, 2), (2, 1e30), (1e5, 1e5 + 1), (-1e6, -9e5), (4 - 1e-6, 4)]
    for a, b in ends:
        assert (
            roi_ops.resized_crop(image, [[a, a, b, b]], 3, antialias=False, **options).eq(9).all()
        )
        crops = roi_ops.crop_quads(image, [[a, a, b, a, b, b, a, b]], 3, fill=9, **options)
        assert crops.eq(9).all()
