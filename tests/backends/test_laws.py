"""The five laws of docs/conventions.md, on seeded random input that is hostile but ordinary."""

import math
import random

import numpy as np
import pytest
import torch

import roi_align
import roi_ops

from ..helpers import assert_matches, channels_last
from .test_photos import FILTERS, KINDS

WIDE_INTEGERS = torch.int32, torch.uint32, torch.int64


@pytest.fixture
def draws(request, backend):
    """A generator for each case. Every back end gets its own cases."""
    count = request.config.getoption("--cases") // (4 if backend.emulated else 1)
    return [random.Random(f"{request.node.name} {number}") for number in range(count)]


def ends_within(draw, length):
    """As labels give them: often at an edge, sometimes tiny, and rounded to six decimals."""
    side = draw.choice([draw.random(), draw.random() / 20, 1, 2e-6])
    centre = draw.choice([side / 2, 1 - side / 2, draw.uniform(side / 2, 1 - side / 2)])
    centre, side = round(centre, 6), max(round(side, 6), 2e-6)
    return (centre - side / 2) * length, (centre + side / 2) * length


def box_within(draw, sides):
    lows, highs = zip(*(ends_within(draw, length) for length in reversed(sides)))
    return [*lows, *highs]


def sides_for(draw, dims, most=120):
    return [draw.randint(5, most if dims == 2 else 12) for _ in range(dims)]


# 1. A constant image gives its constant.


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dims", [2, 3])
def test_a_resized_crop_of_a_constant_is_that_constant(backend, draws, dims):
    crop = roi_ops.resized_crop if dims == 2 else roi_ops.resized_crop_3d
    for draw in draws:
        sides, size = sides_for(draw, dims), sides_for(draw, dims, most=40)
        dtype = draw.choice([torch.uint8, torch.int16, torch.float32, torch.float64])
        image = torch.full((draw.choice([1, 3]), *sides), 200, dtype=dtype, device=backend.device)
        options = {
            "interpolation": draw.choice(FILTERS),
            "antialias": draw.random() < 0.7,
            "padding": draw.choice(["zeros", "border"]),
            "fill": draw.choice([0, -1024]),
            "dtype": draw.choice([None, dtype]),
        }
        crops = crop(image, [box_within(draw, sides) for _ in range(3)], size, **options)
        assert_matches(crops.float(), torch.full(crops.shape, 200))


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dims", [2, 3])
def test_a_crop_of_a_constant_is_that_constant(backend, draws, dims):
    """Normalised boxes pass through pixels and back in float32, as a detector's do."""
    crop = roi_ops.crop_and_resize if dims == 2 else roi_ops.crop_and_resize_3d
    for draw in draws:
        sides, size = sides_for(draw, dims), sides_for(draw, dims, most=40)
        image = torch.full((1, 2, *sides), 200.0, device=backend.device)
        last = torch.tensor(sides * 2) - 1.0
        ends = torch.tensor([box_within(draw, [1] * dims) for _ in range(3)]).clamp(0, 1)
        boxes, indices = ends * last * (1 / last), torch.zeros(3).int()
        results = [crop(image, boxes, indices, size, method=e) for e in ("bilinear", "nearest")]
        if dims == 2:
            results.append(roi_align.CropAndResize(*size)(image, boxes, indices))
        for crops in results:
            assert_matches(crops, torch.full(crops.shape, 200))


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8], ids=str)
def test_a_rim_fades_in_as_the_box_leaves_the_image(backend, kind, dtype):
    image = torch.full((1, 100, 100), 200, dtype=dtype, device=backend.device)
    overhangs = 1e-5, 1e-3, 0.01, 0.1, 1
    for boxes in [[80, 0, 100 + e, 20] for e in overhangs], [[0, -e, 20, 20] for e in overhangs]:
        crops = roi_ops.resized_crop(image, boxes, 224, interpolation=kind, dtype=dtype)
        for darkest, overhang in zip(crops.amin((1, 2, 3)).tolist(), overhangs):
            assert darkest >= 200 * (1 - 2 * overhang) - 0.51
        assert crops[0].min() > 199.99 and crops[-1].min() < 1


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("kind", FILTERS)
def test_a_box_of_any_length_has_its_border(backend, kind):
    ones = torch.ones(1, 9, 9, device=backend.device)
    boxes = [[-3e38, -3e38, 3e38, 3e38], [2, -3.4e38, 3.4e38, 4], [-1e38, -1e38, 1e38, 1e38]]
    for size in 1, 5:
        crops = roi_ops.resized_crop(ones, boxes, size, interpolation=kind, padding="border")
        assert_matches(crops, torch.ones_like(crops))


# 2. A paste of a constant lies between that and the image, and what has no alpha never shows.


def paste_and_places(draw, name, sides, count):
    if name == "paste_affine":
        angles = [draw.choice([0, draw.uniform(-3, 3)]) for _ in range(count)]
        rows = [(math.cos(each), math.sin(each), 2 ** draw.uniform(-2, 2)) for each in angles]
        return [[[c * k, s * k, -k], [-s * k, c * k, k]] for c, s, k in rows]
    return [
        [each + draw.choice([0, -2, 0.3]) for each in box_within(draw, sides)] for _ in range(count)
    ]


PASTES = {"paste_crops": (2, FILTERS), "paste_crops_3d": (3, FILTERS), "paste_affine": (2, KINDS)}


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("name", PASTES)
def test_a_pasted_constant_lies_between_itself_and_the_image(backend, draws, name):
    dims, filters = PASTES[name]
    for draw in draws:
        sides, size = sides_for(draw, dims, most=30), sides_for(draw, dims, most=12)
        dtype = draw.choice([torch.uint8, torch.int16, torch.int32, torch.float32])
        under, over = draw.choice([(255, 255), (100, 200), (200, 3)])
        alpha = draw.choice(
            [torch.rand(2, 1, *size) < 0.5, torch.rand(2, 1, *size).round(decimals=1)]
        )
        hidden = draw.choice([0, 255, *[torch.nan, torch.inf] * dtype.is_floating_point])
        crops = torch.full((2, 2, *size), over, dtype=dtype).masked_fill(alpha == 0, hidden)
        result = getattr(roi_ops, name)(
            torch.full((2, *sides), under, dtype=dtype, device=backend.device),
            crops,
            paste_and_places(draw, name, sides, count=2),
            alpha=alpha,
            interpolation=draw.choice(filters),
        )
        low, high = sorted((under, over))
        assert_matches(result.float(), result.float().nan_to_num().clamp(low, high))


# 3. Labels stay labels.


def labels_of(draw, shape, dtype):
    """Neighbouring numbers at the far end of the dtype, which float32 cannot tell apart."""
    limits = torch.iinfo(dtype)
    first = draw.choice([limits.max - 9, limits.min, min(2**24 + 1, limits.max - 9)])
    return (torch.randint(9, shape) + first).to(dtype)


def assert_are_among(got, *sources):
    known = {value for each in sources for value in torch.as_tensor(each).flatten().tolist()}
    assert set(got.flatten().tolist()) <= known


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", [*WIDE_INTEGERS, torch.int8, torch.uint16], ids=str)
def test_nearest_gives_only_the_labels_and_the_fill(backend, draws, dtype):
    default = {torch.int32: torch.int32, torch.uint32: torch.int64, torch.int64: torch.int64}
    options = {"interpolation": "nearest", "fill": 7}
    for draw in draws[::4]:
        labels = labels_of(draw, (draw.randint(1, 2), 6, 9, 11), dtype).to(backend.device)
        x1, y1, x2, y2 = box = [draw.uniform(-3, 4), -1, draw.uniform(6, 14), draw.uniform(5, 9)]
        for crops in (
            roi_ops.resized_crop(labels[:, 0], box, (7, 5), fit="center", **options),
            roi_ops.resized_crop_3d(labels, [x1, y1, 0, x2, y2, 7], 4, **options),
            roi_ops.crop_quads(labels[:, 0], [x1, y1, x2, 1, x2, y2, 0, y2], 6, **options),
            roi_ops.crop_affine(labels[:, 0], [[0.7, 0.2, 1], [-0.2, 0.7, 1]], 8, **options),
        ):
            assert crops.dtype == default.get(dtype, torch.float32)
            assert_are_among(crops, labels, 7)
        normalised = [[y1 / 9, x1 / 11, 1, 1]]
        crops = roi_ops.crop_and_resize(labels, normalised, [0], 5, method="nearest", dtype=dtype)
        assert_are_among(crops, labels, 0)


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", WIDE_INTEGERS, ids=str)
def test_whole_pixels_are_copied_with_every_digit(backend, draws, dtype):
    """Whatever the filter, and also beside a box that does blend."""
    for draw in draws[::4]:
        labels = labels_of(draw, (1, 6, 9, 11), dtype)
        x, y, image = draw.randint(0, 5), draw.randint(0, 4), labels.to(backend.device)
        expected = labels[..., y : y + 4, x : x + 5].tolist()
        options = {"interpolation": draw.choice(KINDS), "dtype": dtype}
        count = draw.randint(1, 2)
        boxes = [[x, y, x + 5, y + 4], [0.5, 0, 9, 9]][:count]
        matrices = [[[1, 0, -x], [0, 1, -y]], [[0.7, 0, 0], [0, 1, 0]]][:count]
        for crops in (
            roi_ops.resized_crop(image[0], boxes, (4, 5), **options),
            roi_ops.resized_crop(
                [image[0, :, 3:], image[0]], [None, boxes], (4, 5), clip=True, **options
            ),
            roi_ops.crop_affine(image[0], matrices, (4, 5), **options),
        ):
            assert crops[:1].tolist() == expected
        cubes = [[x, y, 0, x + 5, y + 4, 6], [0.5, 0, 0, 9, 9, 9]][:count]
        assert roi_ops.resized_crop_3d(image, cubes, (6, 4, 5), **options)[0].tolist() == expected


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("name", PASTES)
def test_pasted_labels_stay_labels(backend, draws, name):
    dims, _ = PASTES[name]
    for draw in draws[::2]:
        sides, size = sides_for(draw, dims, most=30), sides_for(draw, dims, most=12)
        dtype = draw.choice([*WIDE_INTEGERS, torch.uint8, torch.int16])
        image, crops = labels_of(draw, (1, *sides), dtype), labels_of(draw, (2, 1, *size), dtype)
        alpha = draw.choice([None, torch.rand(2, *size) < 0.5])
        places = paste_and_places(draw, name, sides, count=2)
        paste, given = getattr(roi_ops, name), image.to(backend.device)
        assert_are_among(
            paste(given, crops, places, alpha=alpha, interpolation="nearest"), image, crops
        )


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16], ids=str)
def test_half_crops_into_integers(backend, half):
    crops = torch.tensor([[[[5, 40960, -40960]]]], dtype=half)
    for dtype in torch.int16, torch.int32, torch.int64:
        image, limits = torch.zeros(1, 3, dtype=dtype, device=backend.device), torch.iinfo(dtype)
        result = roi_ops.paste_crops(image, crops, [0, 0, 3, 1], interpolation="nearest")
        assert result.tolist() == [[5, min(40960, limits.max), max(-40960, limits.min)]]


@pytest.mark.no_map_gradient
@pytest.mark.parametrize(("cells", "pixels"), [(8002, 4001), (30_000, 10_000), (9001, 6002)])
def test_nearest_pastes_the_cell_under_each_centre(backend, cells, pixels):
    image = torch.zeros(1, pixels, dtype=torch.int32, device=backend.device)
    crop = torch.arange(cells, dtype=torch.int32).view(1, 1, 1, -1)
    result = roi_ops.paste_crops(image, crop, [0, 0, pixels, 1], interpolation="nearest")
    assert result[0].tolist() == [(2 * x + 1) * cells // (2 * pixels) for x in range(pixels)]


@pytest.mark.parametrize("fill", [0.5, math.nan, 2**31])
def test_a_fill_that_labels_cannot_hold_is_refused(fill):
    labels, options = torch.zeros(4, 4).int(), {"interpolation": "nearest", "fill": fill}
    with pytest.raises(ValueError, match=r"fill is .* pass a dtype"):
        roi_ops.resized_crop(labels, [-1, 0, 0, 1], 1, **options)
    crop = roi_ops.resized_crop(labels, [-1, 0, 0, 1], 1, dtype=torch.float32, **options)
    assert crop.item() == pytest.approx(fill, nan_ok=True)


# 4. A result does not depend on earlier calls, on strides, or on the kind of its boxes.


def array_views(array):
    """The same [H, W, C] numbers."""
    yield array
    yield np.asfortranarray(array)
    for axis in range(3):
        yield np.flip(np.flip(array, axis).copy(), axis)
        yield np.repeat(array, 2, axis)[(slice(None),) * axis + (slice(None, None, 2),)]
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    yield records["value"]
    yield np.broadcast_to(array, array.shape)  # read-only


@pytest.mark.no_map_gradient
@pytest.mark.backends("cpu", "portable", "cuda-on-host")  # an array is on the CPU
def test_strides_and_kinds_of_boxes_change_nothing(backend, draws):
    for draw in draws[::5]:
        shape = draw.choice([1, 20]), draw.choice([1, 23]), draw.choice([1, 3])
        array = (torch.rand(shape) * 255).to(draw.choice([torch.uint8, torch.float32])).numpy()
        tensor, box = torch.from_numpy(array).movedim(2, 0), box_within(draw, shape[:2])
        quad, matrix = [box[i] for i in (0, 1, 2, 1, 2, 3, 0, 3)], [[0.7, 0.1, 1], [0, 0.9, 0]]
        for crop, place in (
            (roi_ops.resized_crop, box),
            (roi_ops.crop_quads, quad),
            (roi_ops.crop_affine, matrix),
        ):
            options = {"output_size": 4, "interpolation": draw.choice(KINDS), "fill": 9}
            expected, table = crop(tensor.contiguous(), [place], **options), np.array([place])
            kinds = (
                [place],
                table,
                table[::-1],
                torch.from_numpy(table),
                [torch.from_numpy(table[0])],
            )
            for number, image in enumerate([*array_views(array), channels_last(tensor[None])[0]]):
                for given in table, kinds[number % len(kinds)]:
                    assert_matches(crop(image, given, **options), expected)
        crops = torch.rand(1, shape[2], 3, 3) * 255
        expected = roi_ops.paste_crops(tensor, crops, [box]).movedim(0, 2)
        for image in array_views(array):
            assert np.allclose(
                roi_ops.paste_crops(image, crops, np.array([box])), expected, atol=1e-3
            )


def test_a_number_is_no_filter_whatever_came_before():
    resampling = pytest.importorskip("PIL.Image").Resampling
    image, box = torch.zeros(4, 4), [0, 0, 4, 4]
    for call in (
        lambda kind: roi_ops.resized_crop(image, box, 2, interpolation=kind),
        lambda kind: roi_ops.crop_affine(image, torch.eye(2, 3), 2, interpolation=kind),
        lambda kind: roi_ops.paste_crops(image, image[None, None], box, interpolation=kind),
        lambda kind: roi_ops.ResizedCrop(2, interpolation=kind),
    ):
        for member in resampling.NEAREST, resampling.BILINEAR, resampling.BICUBIC:
            call(member)
            for number in int(member), np.int64(member):
                with pytest.raises(ValueError, match="Pillow and OpenCV number their filters"):
                    call(number)


# 5. The cost follows the pixels that the boxes touch.


@pytest.mark.no_map_gradient
@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int16, torch.float32, *WIDE_INTEGERS], ids=str
)
def test_a_small_box_never_visits_the_rest_of_its_image(backend, dtype):
    """A copy of this image, or a pass over it, would take terabytes."""
    if dtype in WIDE_INTEGERS and backend.device != "cpu":
        pytest.skip("on a GPU, wide integers are converted whole unless the filter is nearest")
    image = torch.full((), 7, dtype=dtype, device=backend.device).expand(1, 2**21, 2**21)
    for kind in KINDS:
        for crops in (
            roi_ops.resized_crop(image, [5000, 9000, 5006, 9004], (4, 6), interpolation=kind),
            roi_ops.crop_affine(image, [[1, 0, -5000], [0, 1, -9000]], 4, interpolation=kind),
        ):
            assert_matches(crops.float(), torch.full(crops.shape, 7))
