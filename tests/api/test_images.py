"""The forms in which a photo op takes its images."""

import numpy as np
import pytest
import torch

import roi_ops
from roi_ops._arguments import images

from ..backends.test_photo_options import expected_of
from ..backends.test_photos import BOXES, photo
from ..helpers import assert_matches

SIZE = 5, 6
# On the CPU, the first is resampled in fixed point and the second in floats.
either_way = pytest.mark.parametrize(
    ("options", "allowed"),
    [({"std": 1 / 255, "fill": [1, 2, 3], "clip": True}, 0.25), ({"fill": [1, 2, 3]}, 255e-5)],
    ids=["normalised", "plain"],
)


def as_array(image):
    return image.permute(1, 2, 0).contiguous().numpy()


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


IN_PLACE = {
    "plain": lambda array: array,
    "read_only": read_only,
    "bgr": lambda array: read_only(array[..., ::-1])[..., ::-1],
    "fortran": np.asfortranarray,
    "part": lambda array: np.pad(array, 2)[2:-2, 2:-2, 2:-2],
}
COPIED = {
    "upside_down": lambda array: array[::-1].copy()[::-1],
    "mirrored_bgr": lambda array: array[:, ::-1, ::-1].copy()[:, ::-1, ::-1],
}


@either_way
@pytest.mark.parametrize("form", [*IN_PLACE, *COPIED])
def test_arrays(form, options, allowed):
    image = photo()
    array, expected = (
        (IN_PLACE | COPIED)[form](as_array(image)),
        expected_of(image, BOXES, SIZE, **options),
    )
    assert (roi_ops.resized_crop(array, BOXES, SIZE, **options) - expected).abs().max() <= allowed
    crops = roi_ops.resized_crop(array[None], [BOXES], SIZE, **options)
    assert crops.is_contiguous() and (crops - expected).abs().max() <= allowed
    (part,) = images.read_images(array, dims=2).parts
    assert np.shares_memory(part.numpy(), array) == (form in IN_PLACE)


@pytest.mark.parametrize("dtype", ["bool", ">u2", "<u2", "int16", "int32", "float16", "float64"])
def test_gray_and_reversed_arrays_of_any_dtype(dtype):
    array = as_array(photo()).astype(dtype)
    image = torch.from_numpy(array.astype(float)).permute(2, 0, 1)
    whole, size = [[0, 0, 53, 41]], (41, 53)
    assert torch.equal(roi_ops.resized_crop(array[..., 0], whole, size)[0].double(), image[:1])
    crops = roi_ops.resized_crop(array[..., ::-1], whole, size, dtype=torch.uint16)
    assert torch.equal(crops[0].double(), image.flip(0))


@pytest.mark.parametrize(
    "mode",
    ["1", "L", "I", "F", "I;16", "I;16B", "RGB", "RGBX", "RGBa", "CMYK", "YCbCr", "LAB", "HSV"],
)
def test_a_pil_image_has_the_numbers_of_its_array(mode):
    pictures = pytest.importorskip("PIL.Image")
    picture = pictures.frombytes(mode, (53, 41), photo(4, high=100).numpy().tobytes())
    values = torch.from_numpy(np.atleast_3d(picture).astype(float)).permute(2, 0, 1).float()
    assert_matches(roi_ops.resized_crop(picture, BOXES, SIZE), expected_of(values, BOXES, SIZE))


def test_a_palette_gives_its_labels_or_says_what_to_do():
    pictures, labels = pytest.importorskip("PIL.Image"), photo(1)
    picture = pictures.frombytes("P", (53, 41), labels.numpy().tobytes())
    crops = roi_ops.resized_crop(picture, BOXES, SIZE, interpolation="nearest")
    assert_matches(crops, expected_of(labels, BOXES, SIZE, interpolation="nearest"))
    with pytest.raises(ValueError, match=r'image has mode P, .*"nearest".*\.convert\("RGB"\)'):
        roi_ops.resized_crop(picture, BOXES, SIZE)


def test_a_tensor_without_a_dimension_for_channels_or_with_none_in_it(backend):
    gray = photo(1).to(backend.device)
    assert_matches(roi_ops.resized_crop(gray[0], BOXES, SIZE), expected_of(gray.cpu(), BOXES, SIZE))
    for options in {}, {"interpolation": "nearest", "fill": 1, "dtype": torch.uint8}, {"std": 1}:
        assert roi_ops.resized_crop(gray[:0], BOXES, SIZE, **options).shape == (
            len(BOXES),
            0,
            *SIZE,
        )
        assert roi_ops.crop_affine(gray[:0], [np.eye(2, 3)], SIZE, **options).shape == (1, 0, *SIZE)


@pytest.mark.parametrize("order", ["C", "F"])
def test_volumes_as_arrays_and_lists(order):
    scan = np.asarray(np.random.randint(-1024, 3000, (6, 7, 8, 2), np.int16), order=order)
    box, expected = [1, 2, 3, 5, 5, 5], torch.from_numpy(scan[3:5, 2:5, 1:5]).movedim(3, 0).float()
    for volume, boxes, channels in (
        (scan, [box], 2),
        (scan[..., 0], [box], 1),
        ([scan[:3], scan], [None, [box]], 2),
    ):
        assert torch.equal(
            roi_ops.resized_crop_3d(volume, boxes, (2, 3, 4))[0], expected[:channels]
        )


@pytest.mark.no_map_gradient
@pytest.mark.parametrize("dtype", [torch.uint32, torch.int64, torch.float64], ids=str)
def test_labels_of_uint32(backend, dtype):
    labels = torch.from_numpy(np.uint32([[2**32 - 1, 2**31 + 1]])).to(backend.device)
    options = {"interpolation": "nearest", "fill": 7, "dtype": dtype}
    crops = roi_ops.resized_crop(labels, [[-1, 0, 2, 1]], (1, 3), **options)
    assert crops.dtype == dtype and crops.cpu().numpy().ravel().tolist() == [
        7,
        2**32 - 1,
        2**31 + 1,
    ]
    assert_matches(
        roi_ops.resized_crop(labels, [[0, 0, 2, 1]], 1), torch.full((1, 1, 1, 1), 3.0 * 2**30)
    )


def a_list_and_its_boxes():
    originals = [photo(sides=sides) for sides in ((41, 53), (20, 30), (30, 17), (60, 40))]
    given = [originals[0], as_array(originals[1]), IN_PLACE["bgr"](as_array(originals[2]))]
    given += [pytest.importorskip("PIL.Image").fromarray(as_array(originals[3]))]
    return originals, given, [BOXES[:2], [], BOXES[2:], np.array(BOXES[:1])]


@either_way
@pytest.mark.backends("cpu", "portable")
def test_a_list_of_any_kinds_and_sizes(backend, options, allowed):
    originals, given, tables = a_list_and_its_boxes()
    pairs = [(number, box) for number, table in enumerate(tables) for box in table]
    expected = torch.cat([expected_of(originals[n], [box], SIZE, **options) for n, box in pairs])
    assert (roi_ops.resized_crop(given, tables, SIZE, **options) - expected).abs().max() <= allowed

    rois = torch.tensor([[number, *box] for number, box in pairs] + [[-1, 1, 1, 5, 5]])
    expected = torch.cat([expected, torch.tensor([1.0, 2, 3]).view(1, 3, 1, 1).expand(1, 3, *SIZE)])
    order = torch.randperm(len(rois))
    crops = roi_ops.resized_crop(tuple(given), rois[order], SIZE, **options)
    assert (crops - expected[order]).abs().max() <= allowed
    assert roi_ops.resized_crop(given, [], SIZE, **options).shape == (0, 3, *SIZE)


@either_way
def test_a_list_of_a_thousand(options, allowed):
    frames = [np.full((9 + i % 5, 20, 3), i % 256, np.uint8) for i in range(1000)]
    rois = [[999 - i, 1, 1, 8, 8] for i in range(1000)]
    levels = roi_ops.resized_crop(frames, rois, 1, **options)[:, 0].flatten()
    assert_matches(levels, torch.arange(999, -1, -1) % 256)


@either_way
def test_a_bad_index_into_a_list_names_its_size(options, allowed):
    _, given, tables = a_list_and_its_boxes()
    for boxes in [*tables, BOXES], [[0, *BOXES[0]]] * 6 + [[4, *BOXES[0]]]:
        with pytest.raises(IndexError, match="box 6 has index 4, but the batch size is 4"):
            roi_ops.resized_crop(given, boxes, SIZE, **options)
    with pytest.raises(ValueError, match=r"box 0 has index 1\.5, expected a whole number"):
        roi_ops.resized_crop(given, [[1.5, *BOXES[0]]], SIZE, **options)


def test_every_image_of_a_list_gets_its_gradient(backend):
    leaves = [torch.rand(1, 4, side, device=backend.device).requires_grad_() for side in (4, 5, 6)]
    rois = torch.tensor(
        [[1.0, 0, 0, 5, 4], [0, 0, 0, 4, 4], [1, 0, 0, 5, 4]], device=backend.device
    )
    for boxes in rois, [rois[1:2, 1:], rois[::2, 1:]]:
        gradients = torch.autograd.grad(roi_ops.resized_crop(leaves, boxes, 1).sum(), leaves)
        assert_matches(torch.stack([each.sum() for each in gradients]), torch.tensor([1, 2, 0]))


def test_a_list_with_indices_in_a_subclass():
    class Watched(torch.Tensor):
        pass

    frames, box = [torch.full((1, 4, 4), level) for level in (1.0, 2.0, 3.0)], [0, 0, 4, 4]
    rois = torch.tensor([[2.0, *box], [-1, *box], [0, *box], [1, *box]]).as_subclass(Watched)
    crops = roi_ops.resized_crop(frames, rois, 1, interpolation="nearest", fill=9)
    assert crops.flatten().tolist() == [3, 9, 1, 2]
    with pytest.raises(IndexError, match="box 0 has index 3"):
        roi_ops.resized_crop(frames, rois + torch.tensor([1, 0, 0, 0, 0]), 1)


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        ("photo.jpg", TypeError, "image is a str, expected a tensor, a numpy array or a PIL image"),
        ([], ValueError, "image is an empty list"),
        (np.zeros(5), ValueError, r"image has shape \[5\], expected \[H, W\], \[H, W, C\] or"),
        (np.zeros((5, 5), object), ValueError, "image has dtype object"),
        (np.zeros((5, 5), np.uint64), ValueError, "image has dtype torch.uint64"),
        (torch.zeros(5), ValueError, r"expected \[N, C, H, W\], \[C, H, W\] or \[H, W\]"),
        ([photo(), photo()[None]], ValueError, r"image\[1\] has shape .* expected a single image"),
        ([photo(), photo(1)], ValueError, r"image\[1\] has .* the channels, dtype and device"),
        ([photo(), photo().float()], ValueError, r"image\[1\] has .*float32"),
        ([photo(), photo()[:, :0]], ValueError, r"image\[1\] has shape .* not empty"),
    ],
)
def test_what_is_no_image(image, error, message):
    boxes = [BOXES, BOXES] if isinstance(image, list) else BOXES
    with pytest.raises(error, match=message):
        roi_ops.resized_crop(image, boxes, SIZE)


@pytest.mark.parametrize(
    ("image", "cure"),
    [
        (torch.zeros(16, 16, 3), r"\.permute\(2, 0, 1\).* as a numpy array"),
        ([torch.zeros(48, 64, 1)], r"\.permute\(2, 0, 1\)"),
        (torch.zeros(2, 32, 40, 4), r"\.permute\(0, 3, 1, 2\)"),
        (np.zeros((3, 16, 16)), r"\.transpose\(1, 2, 0\).* as a tensor"),
        (torch.zeros(32, 32, 2), r"\.permute\(2, 0, 1\)"),
        *((np.zeros((n, 512, 512), "u1"), r"\.transpose\(1, 2, 0\)") for n in (2, 5, 13)),
        (np.zeros((2, 1, 16, 20)), r"\.transpose\(0, 2, 3, 1\)"),
    ],
)
def test_an_image_in_the_other_layout_is_refused_before_any_work(image, cure):
    with pytest.raises(ValueError, match=f"image.* has shape .*{cure}"):
        roi_ops.resized_crop(image, "no boxes", 30_000)


def test_the_other_layout_is_refused_with_dynamic_sizes_too():
    crop = torch.compile(roi_ops.ResizedCrop(2), backend="eager", dynamic=True)
    box = torch.tensor([[0.0, 0, 3, 3]])
    assert crop(torch.zeros(3, 20, 24), box).shape == (1, 3, 2, 2)
    with pytest.raises(ValueError, match=r"\.permute\(2, 0, 1\)"):
        crop(torch.zeros(20, 24, 3), box)


def test_one_box_quad_or_matrix_needs_no_table():
    image, corners = torch.arange(20.0).view(4, 5), [[1, 0], [3, 0], [3, 2], [1, 2]]
    for function, one in [
        (roi_ops.resized_crop, [1, 0, 3, 2]),
        (roi_ops.crop_quads, corners),
        (roi_ops.crop_affine, [[1, 0, -1], [0, 1, 0]]),
    ]:
        for given in one, np.array(one), torch.tensor(one):
            for each in image, image.numpy():
                assert torch.equal(function(each, given, 2), image[None, None, :2, 1:3])
    assert roi_ops.resized_crop_3d(image[None], [1, 0, 0, 3, 2, 1], 2).shape == (1, 1, 2, 2, 2)


@pytest.mark.parametrize("kind", [np.array, torch.tensor, list])
def test_a_missing_matrix_is_named(kind):
    with pytest.raises(ValueError, match=r"matrices\[1\] is None"):
        roi_ops.crop_affine(torch.zeros(4, 4), [kind([[1, 0, 0], [0, 1, 0]]), None], 2)


def test_a_column_of_names_is_named():
    table = [[0, 0, 2, 2, "cat"]]
    for given in table, np.array(table), np.array(table, object):
        with pytest.raises(ValueError, match=r"boxes\[0\]\[4\] is 'cat'"):
            roi_ops.resized_crop(np.zeros((4, 4)), given, 2)


def test_a_volume_in_the_other_layout_is_refused():
    with pytest.raises(ValueError, match=r"volume has shape .*\.transpose\(1, 2, 3, 0\)"):
        roi_ops.resized_crop_3d(np.zeros((2, 5, 5, 16)), "no boxes", 30_000)


@pytest.mark.parametrize("shape", [(15, 16, 3), (16, 15, 3), (31, 32, 5), (32, 20, 5)], ids=str)
def test_other_shapes_are_taken_as_they_are(shape):
    assert roi_ops.resized_crop(torch.zeros(shape), BOXES, 1).shape[1] == shape[0]
    assert roi_ops.resized_crop(np.zeros(shape[::-1]), BOXES, 1).shape[1] == shape[0]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int64, np.float32, np.bool_])
@pytest.mark.parametrize("box_dtype", [np.int32, np.float32, np.float64])
def test_one_array_after_another_of_its_shape(dtype, box_dtype):
    """Their checks are remembered, and nothing of the first one may be."""
    for shift in 0, 3:
        image = np.random.randint(256, size=(20, 30, 3)).astype(dtype)
        boxes = np.array([[2, 4, 8, 9], [11, 0, 17, 5]], box_dtype) + shift
        crops = roi_ops.resized_crop(image, boxes, SIZE)
        expected = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes.astype(int)]
        assert np.array_equal(crops.permute(0, 2, 3, 1), expected)
