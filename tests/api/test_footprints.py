"""Of a PIL image or a flipped array, only the parts under the boxes are copied."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import roi_ops
from roi_ops._dispatch import footprints

from ..helpers import assert_matches

HEIGHT, WIDTH = 150, 210


@pytest.fixture(params=[0, 10**9], ids=["a_copy_for_each_box", "one_copy"])
def poisoned(request, monkeypatch):
    """What lies around the copies is NaN, or 255."""
    monkeypatch.setattr(footprints, "_COST_OF_A_COPY", request.param)
    numpy = {**vars(np), "empty": lambda size, dtype: np.full(size, 255, dtype)}
    monkeypatch.setattr(footprints, "np", SimpleNamespace(**numpy))


def random_boxes(rng, count, sides):
    """Small ones, a third of which cross an edge or lie beyond it."""
    low = rng.uniform(-0.2, 1.1, (count, len(sides))) * sides[::-1]
    boxes = np.hstack([low, low + rng.uniform(0.3, 18, low.shape)])
    boxes[::3] = boxes[::3].round()
    return boxes


def upright(rng):
    boxes = random_boxes(rng, 9, (HEIGHT, WIDTH))
    boxes[1], boxes[2, 0], boxes[4, 3] = boxes[1, [2, 3, 0, 1]], np.nan, np.inf
    options = {
        "interpolation": rng.choice(["bilinear", "bicubic", "nearest", "lanczos", "area"]),
        "clip": rng.random() < 0.3,
        "fit": rng.choice(["stretch", "center"]),
    }
    return roi_ops.resized_crop, boxes, options


def warp_options(rng):
    kind = rng.choice(["bilinear", "bicubic", "nearest"])
    return {"interpolation": kind, "sampling_ratio": rng.choice([1, 1, 3])}


def quads(rng):
    corners = random_boxes(rng, 9, (HEIGHT, WIDTH))[:, [0, 1, 2, 1, 2, 3, 0, 3]]
    return roi_ops.crop_quads, corners + rng.uniform(-2, 2, corners.shape), warp_options(rng)


def matrices(rng):
    linear, origins = rng.uniform(-2, 2, (9, 2, 2)), random_boxes(rng, 9, (HEIGHT, WIDTH))[:, :2]
    linear[0] = 1  # singular
    shifts = -linear @ origins[..., None]
    return roi_ops.crop_affine, np.concatenate([linear, shifts], 2), warp_options(rng)


def flipped(array, *axes):
    return np.flip(np.flip(array, axes).copy(), axes)


FORMS = {
    "rgb": ((3,), "u1", Image.fromarray),
    "floats": ((), "f4", Image.fromarray),
    "wide_labels": ((), "i4", Image.fromarray),
    "mirrored": ((3,), "u1", lambda array: flipped(array, 1)),
    "bands_upside_down": ((6,), "f4", lambda array: flipped(array, 0, 2)),
    "big_endian": ((2,), "u2", lambda array: array.astype(">u2")),
}


def assert_identical(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.backends("cpu", "portable")
@pytest.mark.parametrize("draw", [upright, quads, matrices])
@pytest.mark.parametrize("form", FORMS)
def test_the_crops_are_those_of_the_whole_image(backend, poisoned, form, draw):
    channels, dtype, convert = FORMS[form]
    rng = np.random.default_rng(0)
    array = rng.integers(200, size=(HEIGHT, WIDTH, *channels)).astype(dtype)
    for _ in range(8):
        crop, boxes, options = draw(rng)
        options |= {"padding": rng.choice(["zeros", "border"]), "fill": 7}
        is_compiled = backend.name != "portable"  # whose sums depend on the other boxes
        options |= {"dtype": torch.uint8} if is_compiled and rng.random() < 0.5 else {}
        expected = crop(array, boxes, (9, 20), **options)
        crops = crop(convert(array), boxes, (9, 20), **options)
        is_exact = is_compiled or not crops.is_floating_point()
        (assert_identical if is_exact else assert_matches)(crops, expected)


@pytest.mark.backends("cpu", "portable", "cuda-on-host")
@pytest.mark.no_map_gradient
def test_in_a_list_a_batch_and_a_volume(backend, poisoned):
    rng = np.random.default_rng(0)
    batch = rng.random((3, HEIGHT, WIDTH, 1), np.float32)
    boxes = np.hstack([rng.integers(-1, 3, (14, 1)), random_boxes(rng, 14, (HEIGHT, WIDTH))])
    expected = roi_ops.resized_crop(batch, boxes, 5, padding="border")
    learns = torch.from_numpy(batch[1, ..., 0]).requires_grad_()
    mixed = [Image.fromarray(batch[0, ..., 0]), learns, flipped(batch[2], 0)]
    for image in flipped(batch, 0, 2), mixed:
        crops = roi_ops.resized_crop(image, boxes, 5, padding="border")
        torch.testing.assert_close(crops, expected)
    crops.sum().backward()
    assert learns.grad.sum().item() == pytest.approx(25 * (boxes[:, 0] == 1).sum())

    scan = np.asfortranarray(rng.integers(-1000, 1000, (40, 50, 60)).astype("i2"))
    boxes = random_boxes(rng, 6, scan.shape)
    torch.testing.assert_close(
        roi_ops.resized_crop_3d(np.asfortranarray(scan[::-1])[::-1], boxes, 4),
        roi_ops.resized_crop_3d(scan, boxes, 4),
    )


def test_no_boxes_no_channels_and_one_pixel():
    array = np.full((HEIGHT, WIDTH, 2), 5, np.uint8)
    assert roi_ops.resized_crop(Image.fromarray(array), None, 4).shape == (0, 2, 4, 4)
    assert roi_ops.crop_affine(array[::-1], [], 4).shape == (0, 2, 4, 4)
    assert roi_ops.resized_crop(array[::-1, :, :0], [0, 0, 9, 9], 4).shape == (1, 0, 4, 4)
    for image in Image.fromarray(array[:1, :1, 0]), array[:1, ::-1], array[::-1, :1]:
        assert roi_ops.resized_crop(image, [30, 30, 40, 40], 1, padding="border").eq(5).all()


@pytest.mark.parametrize("size", [1e4, 1e9, 3e38])
def test_a_huge_box(poisoned, size):
    array = np.random.default_rng(0).random((HEIGHT, WIDTH), np.float32)
    boxes = [[50, 60, size, size], [-size, -size, 9, 9], [size / 2, 3, size, 9]]
    for padding in "zeros", "border":
        assert_identical(
            roi_ops.resized_crop(Image.fromarray(array), boxes, 4, padding=padding),
            roi_ops.resized_crop(array, boxes, 4, padding=padding),
        )


@pytest.mark.parametrize("index", [2, 3, -2, 0.5])
def test_a_bad_index_stays_bad(poisoned, index):
    pictures = [Image.new("RGB", (WIDTH, HEIGHT))] * 2
    boxes = [[0, 0, 0, 5, 5], [0, 100, 100, 105, 105], [0, 50, 0, 55, 5], [index, 0, 0, 5, 5]]
    with pytest.raises((IndexError, ValueError), match=f"box 3 has index {index}, (but.* 2|exp)"):
        roi_ops.resized_crop(pictures, boxes, 4)


def test_a_traced_function_may_get_other_boxes():
    array = np.random.default_rng(0).random((HEIGHT, WIDTH), np.float32)
    boxes = torch.tensor([[[0.0, 0, 9, 9]], [[100, 100, 140, 130]]])
    crops = torch.vmap(lambda own: roi_ops.resized_crop(Image.fromarray(array), own, 4))(boxes)
    assert_identical(crops[:, 0], roi_ops.resized_crop(array, boxes[:, 0], 4))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LAB", "flipped"])
def test_memory_follows_the_boxes(mode):
    side = 3000
    array = np.zeros((side, side, 3), np.uint8)
    image = array[::-1, ::-1] if mode == "flipped" else Image.new(mode, (side, side))
    corners = [[0, 0, 20.5, 20], [side - 20.5, side - 20, side, side]]
    roi_ops.resized_crop(image, corners, 8)  # which may import modules
    tracemalloc.start()
    roi_ops.resized_crop(image, corners, 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < array.nbytes / 10
