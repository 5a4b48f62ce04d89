"""resized_crop against Pillow and torchvision; crop_quads against OpenCV and grid_sample."""

import numpy as np
import pytest
import torch

import roi_ops

from .. import reference
from ..catalog import BY_NAME
from ..helpers import assert_matches, assert_same_function, import_torchvision, with_gradient

KINDS = ["bilinear", "bicubic", "nearest"]
FILTERS = [*KINDS, "lanczos", "area"]  # of boxes
every_filter = pytest.mark.parametrize("kind", FILTERS)
every_kind = pytest.mark.parametrize("kind", KINDS)
every_padding = pytest.mark.parametrize("padding", ["zeros", "border"])
# Shrinking and growing, the whole image, past two borders, and all outside. Sides are odd and
# sizes even, so that no centre falls between two pixels, where Pillow's "nearest" takes either.
BOXES = [[3, 5, 44, 32], [10, 9, 15, 12], [0, 0, 53, 41], [-6, 30, 21, 49], [60, 3, 71, 8]]
SIZE = 8, 16


def photo(channels=3, low=0, high=256, sides=(41, 53)):
    return torch.randint(low, high, (*sides, channels), dtype=torch.uint8).permute(2, 0, 1)


def by_pillow(image, resize):
    images = pytest.importorskip("PIL.Image")
    planes = [
        np.array(resize(images.fromarray(plane.numpy()), images.Resampling)) for plane in image
    ]
    return torch.from_numpy(np.stack(planes))


def cropped_by_pillow(image, kind):
    return torch.stack(
        [
            by_pillow(image, lambda im, kinds: im.crop(box).resize(SIZE[::-1], kinds[kind.upper()]))
            for box in BOXES
        ]
    )


@pytest.mark.parametrize("kind", [*KINDS, "lanczos"])
@pytest.mark.no_map_gradient
def test_floats_equal_pillows(backend, kind):
    image = photo().float()
    crops = roi_ops.resized_crop(image.to(backend.device), BOXES, SIZE, interpolation=kind)
    assert_matches(crops, cropped_by_pillow(image, kind))


@every_kind
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.no_map_gradient
def test_bytes_are_within_a_level_of_pillows(backend, kind, channels):
    # Pillow's bicubic clips between its passes, which mid-range values inside the image avoid.
    image, count = (photo(channels, 40, 216), 3) if kind == "bicubic" else (photo(channels), 5)
    module = roi_ops.ResizedCrop(SIZE, interpolation=kind, dtype=torch.uint8)
    crops = module(image.to(backend.device), BOXES).cpu()
    difference = (crops.int() - cropped_by_pillow(image, kind))[:count].abs().max()
    assert crops.dtype == torch.uint8 and difference <= (kind != "nearest")


@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.no_map_gradient
def test_fractional_boxes_equal_pillows(backend, kind):
    image = photo().float()
    for box in [3.25, 5.5, 44.75, 31.125], [10.5, 9.25, 14.75, 12.5], [7.25, 7.25, 7.5, 7.75]:
        outer = [*np.floor(box[:2]), *np.ceil(box[2:])]
        within = tuple(np.subtract(box, outer[:2] * 2))
        expected = by_pillow(
            image, lambda im, kinds: im.crop(outer).resize(SIZE[::-1], kinds[kind.upper()], within)
        )
        crops = roi_ops.resized_crop(image.to(backend.device), [box], SIZE, interpolation=kind)
        assert_matches(crops[0], expected)


@pytest.mark.parametrize(
    ("kind", "antialias"),
    [("bilinear", True), ("bicubic", True), ("bilinear", False), ("nearest", True)],
)
def test_values_and_gradients_equal_torchvisions(backend, kind, antialias):
    transforms = import_torchvision().transforms
    mode = transforms.InterpolationMode("nearest-exact" if kind == "nearest" else kind)

    def theirs(x):
        crop = transforms.functional.resized_crop
        return torch.stack(
            [
                crop(x, y1, x1, y2 - y1, x2 - x1, SIZE, mode, antialias)
                for x1, y1, x2, y2 in BOXES[:4]
            ]
        )

    ours = roi_ops.ResizedCrop(SIZE, interpolation=kind, antialias=antialias)
    assert_same_function(lambda x: ours(x, BOXES[:4]), theirs, photo().double().to(backend.device))


@every_filter
@every_padding
@pytest.mark.parametrize("antialias", [True, False])
def test_every_option_follows_the_formula(backend, kind, padding, antialias):
    x, boxes, _ = BY_NAME["resized"].inputs(2, 4, device=backend.device)
    far = [[-900, -35.5, 14.5, 2000], [-30, 20, -12, 50], [4, 4, 4, 8], [9, 7, 2, 1]]
    boxes = torch.cat([boxes.cpu(), torch.tensor(far)])
    options = {"kind": kind, "antialias": antialias, "border": padding == "border"}

    def expected(x):
        crops = []
        for box in boxes.numpy():
            axes = zip(box[1::-1], box[:1:-1], x.shape[1:], (3, 7))
            crops += [
                reference.mean_of(x.double(), [reference.resized_axis(*a, **options) for a in axes])
            ]
        return torch.stack(crops)

    ours = roi_ops.ResizedCrop((3, 7), interpolation=kind, antialias=antialias, padding=padding)
    assert_same_function(lambda x: ours(x, boxes), expected, x[0])


@every_filter
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.no_map_gradient
def test_a_border_keeps_a_constant_image_constant_for_any_box(backend, kind, antialias):
    ends = [(-far, far) for far in (1e2, 1e4, 1e9, 1e30)] + [(1e8, 1e9), (-1e30, 2), (2, 1e30)]
    module = roi_ops.ResizedCrop(3, interpolation=kind, antialias=antialias, padding="border")
    crops = module(torch.ones(1, 1, 5, device=backend.device), [[a, a, b, b] for a, b in ends])
    assert_matches(crops, torch.ones_like(crops))


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.no_map_gradient
def test_area_equals_opencvs_where_it_shrinks(backend, antialias):
    cv2 = pytest.importorskip("cv2")
    image, boxes = photo().float(), [[3, 5, 44, 32], [0, 0, 48, 40], [7, 1, 24, 10]]
    hwc = image.permute(1, 2, 0).numpy()
    expected = [
        cv2.resize(hwc[y1:y2, x1:x2], SIZE[::-1], interpolation=cv2.INTER_AREA)
        for x1, y1, x2, y2 in boxes
    ]
    ours = roi_ops.ResizedCrop(SIZE, interpolation="area", antialias=antialias)
    crops = ours(image.to(backend.device), boxes).permute(0, 2, 3, 1)
    assert_matches(crops, torch.from_numpy(np.stack(expected)))


@pytest.mark.parametrize("kind", ["lanczos", "area"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_wide_filters_on_a_volume(backend, kind, dtype):
    x = torch.randn(1, 4, 5, 150, dtype=dtype, device=backend.device)
    box = np.array([-20.5, 0.25, 1, 160, 4.5, 3.5], x.cpu().numpy().dtype)
    axes = [
        reference.resized_axis(*each, kind)
        for each in zip(box[2::-1], box[:2:-1], x.shape[1:], (3, 2, 4))
    ]
    assert_same_function(
        lambda x: roi_ops.resized_crop_3d(x, [box], (3, 2, 4), interpolation=kind)[0],
        lambda x: reference.mean_of(x.double(), axes),
        x,
    )


# Tilted, in strong perspective, mirrored, past the border, and all outside.
QUADS = [
    [[5.2, 8.1], [47.3, 3.4], [48.9, 14.2], [6.6, 19.7]],
    [[20.1, 4.3], [29.2, 5.6], [50.4, 37.9], [2.7, 33.1]],
    [[40.3, 9.2], [11.4, 7.7], [9.9, 30.6], [44.1, 28.3]],
    [[-7.3, -4.6], [61.2, 9.4], [49.8, 47.1], [-2.2, 38.9]],
    [[70.1, 3.3], [90.2, 4.4], [88.3, 21.5], [71.4, 19.6]],
]


@every_kind
@every_padding
@pytest.mark.parametrize("ratio", [1, 2])
@pytest.mark.parametrize("channels", [1, 3, 6])
def test_quads_equal_grid_sample(backend, kind, padding, ratio, channels):
    size = 5, 70  # more than a block of points
    ours = roi_ops.CropQuads(size, interpolation=kind, sampling_ratio=ratio, padding=padding)

    def theirs(x):
        return torch.stack(
            [reference.quad(x, each, size, 1, kind, ratio, padding) for each in QUADS]
        )

    image = photo(channels)
    assert_same_function(lambda x: ours(x, QUADS), theirs, image.double().to(backend.device))
    expected = theirs(image.double())
    for form in image, image.contiguous(), image.float(), image.short():
        # A position in float32 is good to 1e-5 px here, and a level changes by up to 255 a pixel.
        wrong = (ours(form.to(backend.device), QUADS).cpu() - expected).abs() > 255 * 4e-5
        assert wrong.any(1).sum() <= (kind == "nearest")  # which may be that near a tie


@every_kind
@every_padding
@pytest.mark.no_map_gradient
def test_quads_are_within_a_level_of_opencvs(backend, kind, padding):
    cv2 = pytest.importorskip("cv2")
    if int(cv2.__version__.split(".")[0]) < 5:
        pytest.skip("before version 5, OpenCV rounds positions to 1/32 px")
    image, (height, width) = photo(), (12, 40)
    target = np.float32([[0, 0], [width, 0], [width, height], [0, height]]) - 0.5
    flags = cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST
    options = {"flags": flags[KINDS.index(kind)], "borderValue": 0}
    options["borderMode"] = cv2.BORDER_CONSTANT if padding == "zeros" else cv2.BORDER_REPLICATE
    matrices = [cv2.getPerspectiveTransform(np.float32(each) - 0.5, target) for each in QUADS]
    hwc = image.permute(1, 2, 0).numpy()
    expected = np.stack([cv2.warpPerspective(hwc, m, (width, height), **options) for m in matrices])
    ours = roi_ops.CropQuads(
        (height, width), interpolation=kind, padding=padding, dtype=torch.uint8, channels_last=True
    )
    crops = ours(image.to(backend.device), QUADS).permute(0, 2, 3, 1).cpu()
    assert crops.is_contiguous()
    assert (crops.int() - torch.from_numpy(expected)).abs().max() <= (kind != "nearest")


@every_padding
def test_quads_that_are_not_convex_give_zeros(backend, padding):
    quads = [
        [1, 1, 9, 1, 1, 9, 9, 9],  # crossed
        [1, 1, 9, 1, 3, 3, 1, 9],  # dented
        [1, 1, 5, 1, 9, 1, 1, 9],  # a triangle
        [1, 1, 9, 1, 9, 1, 1, 1],  # a line
        [4] * 8,
    ]
    image = torch.ones(2, 12, 12, device=backend.device)
    crops, gradient = with_gradient(
        lambda x: roi_ops.crop_quads(x, quads, 3, padding=padding), image
    )
    assert not crops.any() and not gradient.any()


@every_kind
@pytest.mark.no_map_gradient
def test_a_nan_beside_the_pixels_of_an_upright_quad_stays_out(backend, kind):
    image = torch.full((2, 20, 20), torch.nan, device=backend.device)
    image[:, 4:12, 2:18] = torch.randn(2, 8, 16)
    crops = roi_ops.crop_quads(image, [[2, 4, 18, 4, 18, 12, 2, 12]], (8, 16), interpolation=kind)
    assert torch.equal(crops[0], image[:, 4:12, 2:18])


@pytest.mark.no_map_gradient
def test_nearest_copies_labels(backend):
    labels = torch.randint(2**62, (1, 12, 12), device=backend.device)
    options = {"interpolation": "nearest", "dtype": torch.int64}
    for crops in (
        roi_ops.resized_crop(labels, [[2, 3, 11, 9]], (2, 3), **options),
        roi_ops.crop_quads(labels, [[2, 3, 11, 3, 11, 9, 2, 9]], (2, 3), **options),
    ):
        assert torch.equal(crops[0], labels[:, 4:9:3, 3:11:3])


def upright_quad(x1, y1, x2, y2):
    return [x1, y1, x2, y1, x2, y2, x1, y2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.no_map_gradient
def test_a_centre_on_a_border_takes_the_next_pixel(backend, dtype):
    ramp = torch.arange(700, dtype=dtype, device=backend.device).expand(1, 8, -1)
    starts, extents = torch.randint(100, (40,)), torch.randint(1, 150, (40,)) * 4
    for cells in 7, 22, 49, 150:
        extents[:4] = torch.arange(1, 5) * cells
        centres = (2 * torch.arange(cells) + 1) * extents[:, None]
        expected = (starts[:, None] + centres // (2 * cells)).to(dtype)
        boxes = [[a, 2, a + n, 4] for a, n in zip(starts.tolist(), extents.tolist())]
        quads = [upright_quad(*box) for box in boxes]
        for op, given in (roi_ops.resized_crop, boxes), (roi_ops.crop_quads, quads):
            crops = op(ramp, given, (1, cells), interpolation="nearest")
            assert torch.equal(crops.cpu().flatten(1), expected)
        boxes = [[y1, x1, y2, x2] for x1, y1, x2, y2 in boxes]
        quads = [upright_quad(*box) for box in boxes]
        for op, given in (roi_ops.resized_crop, boxes), (roi_ops.crop_quads, quads):
            crops = op(ramp.mT, given, (cells, 1), interpolation="nearest")
            assert torch.equal(crops.cpu().flatten(1), expected)


@pytest.mark.no_map_gradient
def test_nearest_is_exact_on_a_long_side(backend):
    ramp = torch.arange(30_000.0, device=backend.device).view(1, 1, -1)
    crops = roi_ops.resized_crop(ramp, [[1001, 0, 29_001, 1]], (1, 6000), interpolation="nearest")
    expected = 1001 + (2 * torch.arange(6000) + 1) * 28_000 // 12_000
    assert torch.equal(crops.cpu().flatten().long(), expected)


@pytest.mark.parametrize("channels", [3, 9])
@every_padding
def test_many_samples_in_cells_that_span_many_windows(backend, channels, padding):
    x = torch.randn(channels, 60, 50, dtype=torch.float64, device=backend.device)
    quad = [-9, 3, 46, -4, 55, 58, 2, 66]
    torch.set_num_threads(2)  # which cuts the gradient into more windows
    assert_same_function(
        lambda x: roi_ops.crop_quads(x, [quad], (2, 3), sampling_ratio=37, padding=padding)[0],
        lambda x: reference.quad(x, quad, (2, 3), scale=1, ratio=37, padding=padding),
        x,
    )


def test_interpolation_as_a_member_of_an_enum():
    modes = import_torchvision().transforms.InterpolationMode
    pillows, image = pytest.importorskip("PIL.Image").Resampling, photo().float()
    members = [(name, enum[name.upper()]) for name in KINDS for enum in (modes, pillows)]
    for name, member in *members, ("nearest", modes.NEAREST_EXACT):
        expected = cropped_by_pillow(image, name)
        assert_matches(roi_ops.resized_crop(image, BOXES, SIZE, interpolation=member), expected)
        for module in roi_ops.ResizedCrop, roi_ops.CropQuads, roi_ops.CropAffine:
            assert module(SIZE, interpolation=member).interpolation == name
    for member in modes.LANCZOS, pillows.LANCZOS:
        crops = roi_ops.resized_crop(image, BOXES, SIZE, interpolation=member)
        assert_matches(crops, cropped_by_pillow(image, "lanczos"))
    with pytest.raises(ValueError, match="interpolation is 'box', expected 'bilinear' or"):
        roi_ops.resized_crop(image, BOXES, SIZE, interpolation=pillows.BOX)


def test_the_forms_of_quads():
    images, quads = torch.randn(2, 3, 41, 53).double(), torch.tensor(QUADS, dtype=torch.float64)
    expected = BY_NAME["quad"].reference(images, quads, torch.tensor([0, 0, 1, 1, 1]))
    for given in [quads[:2], quads[2:].flatten(1)], [QUADS[:2], quads[2:].numpy()]:
        assert_matches(roi_ops.crop_quads(images, given, (3, 4)), expected)
    assert roi_ops.crop_quads(images[0], [], 2).shape == (0, 3, 2, 2)


@pytest.mark.parametrize(
    ("boxes", "options", "message"),
    [
        (QUADS, {"sampling_ratio": -1}, "sampling_ratio is -1, expected at least 1"),
        (QUADS, {"padding": "reflect"}, "padding is 'reflect', expected 'zeros' or 'border'"),
        (QUADS, {"interpolation": "area"}, "interpolation is 'area', .* in crop_quads"),
        (QUADS, {"interpolation": "lanczos"}, "interpolation is 'lanczos', .* in crop_quads"),
        (BOXES, {}, r"quads has shape \[5, 4\], expected \[K, 8\]"),
    ],
)
def test_errors_name_the_argument(boxes, options, message):
    with pytest.raises(ValueError, match=message):
        roi_ops.crop_quads(photo(), boxes, 2, **options)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 2, 3, 0)], ids=["planar", "channels_last"])
def test_a_volume_that_shrinks_along_every_axis(cpu_kernels, channels, order):
    """A cell weighs too many rows for one run, so its slices are blended first."""
    x = torch.randn(channels, 70, 90, 50).permute(order).contiguous()
    x = x.permute(*(order.index(axis) for axis in range(4)))
    box, size = np.float32([-3, 2.5, -6, 48, 95, 66]), (7, 11, 9)
    axes = [
        reference.resized_axis(*each, "bicubic")
        for each in zip(box[2::-1], box[:2:-1], x.shape[1:], size)
    ]
    crops = roi_ops.resized_crop_3d(x, [box], size, interpolation="bicubic")
    assert_matches(crops[0], reference.mean_of(x.double(), axes).float())
