"""clip, fit, fill, mean and std against their formulas, and the ops that came with them."""

import math

import numpy as np
import pytest
import torch

import roi_ops

from .. import reference
from ..helpers import assert_matches, assert_same_function, channels_last, with_gradient
from .test_photos import BOXES, QUADS, every_kind, every_padding, photo

SIZE = 9, 20
# Fractional, flat, tall, without area, and reversed.
MORE_BOXES = [*BOXES, [2.3, 7.6, 50.1, 9.2], [20.2, -3.5, 22.9, 44.1], [4, 4, 4, 8], [9, 7, 2, 1]]
MORE_QUADS = [*QUADS, [[1, 1], [9, 1], [3, 3], [1, 9]]]
OPTIONS = [
    {"fit": "center"},
    {"fit": "corner", "fill": [1.5, -20, 114]},
    {"fill": 7, "mean": [0.1, 0.2, 0.3], "std": 0.25},
    {"mean": 0.5},
    {"std": [0.5, -1, 0.1], "fit": "center", "fill": 114},
]


def expected_of(image, boxes, size=SIZE, **options):
    real = np.float64 if image.dtype == torch.float64 else np.float32
    return torch.stack([reference.photo(image, real(box), size, **options) for box in boxes])


@every_kind
@every_padding
@pytest.mark.parametrize("options", [*OPTIONS, {"clip": True, "fit": "center", "fill": 9}], ids=str)
def test_boxes(backend, kind, padding, options):
    options = options | {"interpolation": kind, "padding": padding}
    assert_same_function(
        lambda x: roi_ops.ResizedCrop(SIZE, **options)(x, MORE_BOXES),
        lambda x: expected_of(x, MORE_BOXES, **options),
        photo().double().to(backend.device),
    )


@pytest.mark.parametrize(("kind", "ratio"), [("bilinear", 1), ("bicubic", 2), ("nearest", 1)])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_quads(backend, kind, ratio, options):
    options = options | {"interpolation": kind, "sampling_ratio": ratio}
    assert_same_function(
        lambda x: roi_ops.CropQuads(SIZE, **options)(x, MORE_QUADS),
        lambda x: expected_of(x, MORE_QUADS, **options),
        photo().double().to(backend.device),
    )


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("source", [torch.uint8, torch.int16, torch.float16], ids=str)
def test_only_bytes_are_divided_by_255_and_the_result_has_its_dtype(backend, source):
    image, options = photo().to(source), {"fill": 3.5, "mean": 1, "std": 0.25}
    expected = expected_of(image, BOXES, **options)
    for dtype in None, torch.bfloat16:
        crops = roi_ops.resized_crop(image.to(backend.device), BOXES, SIZE, dtype=dtype, **options)
        assert crops.dtype == (dtype or (source if source.is_floating_point else torch.float32))
        if source == torch.uint8 and dtype is None:  # fixed point keeps a quarter of a level
            assert (crops.cpu() - expected).abs().max() <= 0.25 / 255 / options["std"]
        else:
            assert_matches(crops, expected)


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=str)
@pytest.mark.parametrize("function", [roi_ops.resized_crop, roi_ops.crop_quads])
def test_unused_boxes_are_fill_and_non_finite_ones_are_nan(backend, function, dtype):
    box = [2, 2, 9, 9] if function is roi_ops.resized_crop else [2, 2, 9, 2, 9, 9, 2, 9]
    rois = torch.tensor([[-1.0, *box], [0, *box], [0, *box], [0, *box]])
    rois[2, 1], rois[3, -1] = math.nan, math.inf
    images = torch.full((1, 2, 20, 20), 51, dtype=torch.uint8, device=backend.device)
    options = {"fill": [102, 255], "fit": "center", "dtype": dtype}
    options |= {"clip": True} if function is roi_ops.resized_crop else {}
    options |= {"std": 1 / 255} if dtype.is_floating_point else {}
    crops = function(images, rois, 2, **options)
    broken = [math.nan if dtype.is_floating_point else 0] * 2
    expected = torch.tensor([[102, 255], [51, 51], broken, broken])[..., None, None]
    assert_matches(crops, expected.expand(4, 2, 2, 2), torch.float32)


@pytest.mark.no_map_gradient
def test_a_fill_of_nan_reaches_only_what_is_beyond_the_image(backend):
    depth = torch.rand(1, 41, 53, device=backend.device)
    crops = roi_ops.resized_crop(depth, [[3, 5, 44, 32], [-20, 0, 20, 9]], (9, 8), fill=math.nan)
    assert not crops[0].isnan().any()
    assert crops[1].isnan().all(1).flatten().tolist() == [True] * 5 + [False] * 3


def test_a_mask_keeps_its_dtype_with_a_fill():
    crops = roi_ops.resized_crop(
        torch.zeros(1, 2, 2).bool(), [[-2, 0, 2, 1]], (1, 4), fill=1, dtype=torch.bool
    )
    assert crops.flatten().tolist() == [True, True, False, False]


@pytest.mark.parametrize("fit", ["stretch", "center", "corner"])
@pytest.mark.backends("cpu", "portable")
def test_fitted_boxes_follow_the_formula(backend, fit):
    sides = torch.randint(1, 60, (500, 2))
    boxes = torch.cat([torch.zeros(500, 2), sides], 1).tolist()
    for given in [*MORE_BOXES, *boxes], MORE_QUADS, np.reshape(MORE_QUADS, (-1, 8)):
        places = roi_ops.fitted_boxes(given, SIZE, fit)
        assert places.dtype == torch.int64
        assert places.tolist() == [reference.fitted(each, SIZE, fit) for each in given]
    assert not roi_ops.fitted_boxes([[0, 0, math.inf, 1], [math.nan, 0, 1, 1]], 9, fit).any()
    assert roi_ops.fitted_boxes([], 9, fit).shape == (0, 4)


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64], ids=str)
def test_the_ops_fill_exactly_the_cells_that_fitted_boxes_names(backend, dtype):
    """Whole sides often put a rounding on a tie."""
    right, bottom = torch.randint(1, 40, (2, 150)).float()
    zero = torch.zeros(150)
    image = torch.ones(1, 40, 40, dtype=dtype, device=backend.device)
    for function, corners in (
        (roi_ops.resized_crop, [zero, zero, right, bottom]),
        (roi_ops.crop_quads, [zero, zero, right, zero, right, bottom, zero, bottom]),
    ):
        boxes = torch.stack(corners, 1)
        crops = function(image, boxes, SIZE, fit="center", padding="border", dtype=dtype)
        expected = torch.zeros(150, 1, *SIZE)
        for crop, (x1, y1, x2, y2) in zip(expected, roi_ops.fitted_boxes(boxes, SIZE, "center")):
            crop[:, y1:y2, x1:x2] = 1
        assert_matches(crops, expected, torch.float32)


# Turned and shrunk, mirrored, sheared past the border, and singular twice.
MATRICES = [
    [[0.31, 0.12, -2.2], [-0.1, 0.29, 1.3]],
    [[-0.5, 0, 24.3], [0, 0.5, -3.1]],
    [[1.7, 0.8, -70.2], [0.1, 1.3, 2.4]],
    [[1, 2, 3], [2, 4, 5]],
    [[0, 0, 0], [0, 0, 0]],
]


def test_a_matrix_takes_the_image_to_the_crop(backend):
    def theirs(x):
        rows, columns = torch.meshgrid(*map(torch.arange, SIZE), indexing="ij")
        cells = torch.stack([columns, rows], 2).double()
        crops = []
        for matrix in torch.tensor(MATRICES[:3], dtype=torch.float64):
            pixels = (cells - matrix[:, 2]) @ matrix[:, :2].inverse().T
            grid = (2 * pixels + 1) / torch.tensor([53, 41]) - 1
            crops += torch.nn.functional.grid_sample(x[None] - 5, grid[None], align_corners=False)
        return torch.stack(crops + [crops[0] * 0] * 2) + 5

    ours = roi_ops.CropAffine(SIZE, fill=5)
    assert_same_function(lambda x: ours(x, MATRICES), theirs, photo().double().to(backend.device))


def test_odd_matrices():
    image, eye = torch.ones(1, 9, 9), torch.eye(2, 3)
    tiny, huge, broken = eye * 1e-38, eye * 1e30, eye * math.nan
    crops = roi_ops.crop_affine(image, torch.stack([tiny, huge, broken, eye]), 2, fill=7)
    assert crops[:2].isfinite().all() and crops[2].isnan().all() and (crops[3] == 1).all()
    assert roi_ops.crop_affine(image, [], 2).shape == (0, 1, 2, 2)
    assert roi_ops.crop_affine(image[None], [], 2).shape == (0, 1, 2, 2)
    images = [image, image[:, :5] * 2, image * 3]
    crops = roi_ops.crop_affine(images, [eye[None], [], np.stack([eye, eye])], 2)
    assert crops.mean((1, 2, 3)).tolist() == [1, 3, 3]
    assert roi_ops.crop_affine(image[None], eye[None], 2).eq(1).all()
    with pytest.raises(ValueError, match=r"matrices has shape \[3, 3\], expected \[K, 2, 3\]"):
        roi_ops.crop_affine(image, np.eye(3), 2)
    with pytest.raises(ValueError, match="matrices is one array, expected a list with"):
        roi_ops.crop_affine(images, eye[None], 2)


@pytest.mark.backends("cpu", "portable")
def test_affine_from_boxes(backend):
    # A tall box, whose height decides; a wide one; a point; and one that is not finite.
    boxes = [[10.0, 20, 30, 100], [0, 0, 120, 10], [5, 5, 5, 5], [0, 0, math.nan, 1]]
    matrices = roi_ops.affine_from_boxes(torch.tensor(boxes), (200, 150), margin=1.25)
    expected = [[[2, 0, 75 - 40], [0, 2, 100 - 120]], [[1, 0, 75 - 60], [0, 1, 100 - 5]]]
    assert matrices.dtype == torch.float32
    assert_matches(matrices[:2], torch.tensor(expected))
    assert not matrices[2].any() and matrices[3].isnan().any()
    assert roi_ops.affine_from_boxes(np.float64(boxes), 8).dtype == torch.float64
    with pytest.raises(ValueError, match="margin is 0, expected a positive number"):
        roi_ops.affine_from_boxes(boxes, 8, margin=0)


@pytest.mark.no_map_gradient
@every_kind
def test_whole_voxels_are_copied_and_padded(backend, kind):
    scan = torch.randint(-1024, 3000, (2, 7, 9, 11), dtype=torch.int16)
    labels = torch.randint(2**62, scan.shape)
    corners = torch.randint(-5, 9, (40, 3))
    boxes, size = torch.cat([corners, corners + torch.tensor([6, 5, 4])], 1), (4, 5, 6)
    cases = [(scan, -1024, torch.int16), (scan, -1024, torch.float32)]
    for volume, fill, dtype in cases + [(labels, 2**40 + 1, torch.int64)] * (kind == "nearest"):
        options = {"interpolation": kind, "fill": fill, "dtype": dtype}
        crops = roi_ops.resized_crop_3d(volume.to(backend.device), boxes, size, **options)
        padded = torch.nn.functional.pad(volume - fill, [9] * 6) + fill
        expected = [
            padded[:, z : z + 4, y : y + 5, x : x + 6] for x, y, z in (corners + 9).tolist()
        ]
        assert crops.dtype == dtype
        assert torch.equal(crops.cpu(), torch.stack(expected).to(dtype))


@pytest.mark.parametrize("options", [{}, {"fill": 2, "mean": 0.5}], ids=str)
@pytest.mark.parametrize("last", [False, True])
def test_the_layouts_of_the_crops_and_the_gradient(options, last):
    image = channels_last(torch.rand(1, 3, 9, 9))
    crops, gradient = with_gradient(
        lambda x: roi_ops.resized_crop(x, [BOXES], SIZE, channels_last=last, **options), image
    )
    assert crops.stride() == (channels_last(crops) if last else crops.contiguous()).stride()
    assert gradient.stride()[1:] == image.stride()[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit": "centre"}, "fit is 'centre', expected 'stretch' or 'center' or 'corner'"),
        ({"fill": [1, 2]}, "fill is .*, expected one number, or one for each of the 3 channels"),
        ({"fill": "red"}, "fill is 'red', expected a number"),
        ({"mean": [123.7, 116.3, 103.5]}, "mean is .* at most 1.* divide mean by 255"),
        ({"std": 58}, "std is .* at most 1.* divide std by 255"),
        ({"std": [1, 0, 1]}, "std is .*, expected numbers other than 0"),
        ({"mean": math.nan}, "mean is .*, expected finite numbers"),
        ({"mean": 0.5, "dtype": torch.uint8}, "expected a floating-point one with mean or std"),
    ],
)
def test_errors_name_the_option(options, message):
    with pytest.raises(ValueError, match=message):
        roi_ops.resized_crop(photo(), BOXES, 2, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
@pytest.mark.no_map_gradient
def test_clipping_does_not_make_an_infinite_box_finite(backend, dtype):
    image = torch.ones(3, 20, 20, dtype=dtype, device=backend.device)
    boxes = [[0, 0, torch.inf, 9], [0, 0, 1e30, 9]]
    infinite, huge = roi_ops.resized_crop(image, boxes, 2, clip=True, mean=0)
    assert infinite.isnan().all() and huge.isfinite().all()


@pytest.mark.parametrize("function", [roi_ops.resized_crop, roi_ops.crop_quads])
@pytest.mark.parametrize(("channels", "last"), [(5, False), (8, True), (37, False), (37, True)])
def test_a_fill_and_a_mean_for_each_of_many_channels(backend, function, channels, last):
    boxes = MORE_BOXES if function is roi_ops.resized_crop else MORE_QUADS
    options = {name: (torch.rand(channels) + 0.5).tolist() for name in ("fill", "mean", "std")}
    image = torch.rand(1, channels, 41, 53, dtype=torch.float64)
    assert_same_function(
        lambda x: function(x[0], boxes, (4, 5), fit="center", channels_last=last, **options),
        lambda x: expected_of(x[0], boxes, (4, 5), fit="center", **options),
        (channels_last(image) if last else image).to(backend.device),
    )


@pytest.mark.parametrize("function", [roi_ops.resized_crop, roi_ops.crop_quads])
def test_a_list_of_more_images_than_one_launch_holds(backend, function):
    box = [-2, 1, 7, 9] if function is roi_ops.resized_crop else [-2, 1, 7, 0, 8, 9, 0, 7]
    indices, options = [34, 0, 16, 15, 17, 34, 3], {"fill": [1, 2], "mean": 0.5, "std": [2, 4]}
    options |= {"clip": True} if function is roi_ops.resized_crop else {}
    rois = torch.tensor([[index, *box] for index in [*indices, -1]])

    def images_of(x):
        return [each[:, : 5 + number % 4, : 9 - number % 3] for number, each in enumerate(x)]

    def theirs(x):
        crops = [expected_of(images_of(x)[index], [box], (3, 4), **options) for index in indices]
        return torch.cat([*crops, expected_of(x[0], [[0] * len(box)], (3, 4), **options)])

    x = torch.rand(35, 2, 9, 9, dtype=torch.float64, device=backend.device)
    assert_same_function(lambda x: function(images_of(x), rois, (3, 4), **options), theirs, x)


@every_kind
@pytest.mark.no_map_gradient
@pytest.mark.backends("cpu", "portable", "cuda-on-host")
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_channels_that_run_backwards(backend, kind, dtype):
    image, options = photo(), {"interpolation": kind, "fill": [1, 2, 3]}
    bgr = image.flip(0).permute(1, 2, 0).numpy().astype(dtype, order="C")
    for function, boxes in (roi_ops.resized_crop, MORE_BOXES), (roi_ops.crop_quads, MORE_QUADS):
        crops = function(bgr[..., ::-1], boxes, SIZE, **options)
        assert_matches(crops, expected_of(image, boxes, SIZE, **options))


@pytest.mark.backends("cpu")
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_the_default_device_changes_no_bit(backend, device):
    images, options = [photo(), photo()], {"fit": "center", "fill": 114, "mean": 0.5}
    expected = roi_ops.resized_crop(images, [BOXES, BOXES], SIZE, **options)
    with torch.device(device):
        crops = roi_ops.resized_crop(images, [BOXES, BOXES], SIZE, **options)
    assert torch.equal(crops, expected)
