"""A PIL image's colours are weighed by its alpha, as in Pillow, and LAB's are signed."""

import numpy as np
import pytest
import torch

import roi_ops

from ..backends.test_photo_options import MATRICES, MORE_BOXES, expected_of
from ..backends.test_photos import BOXES, QUADS, photo
from ..helpers import assert_matches

Image = pytest.importorskip("PIL.Image")
SIZE = 9, 20


def picture_and_pixels(mode="RGBA"):
    """A third of it is clear, over colours that must not show."""
    pixels = photo(len(mode))
    pixels[-1, :, :18] = 0
    pixels[-1, :, 18:] |= 128
    return Image.frombytes(mode, (53, 41), pixels.permute(1, 2, 0).numpy().tobytes()), pixels


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
def test_against_pillow(mode, kind):
    picture, _ = picture_and_pixels(mode)
    boxes = [(0, 0, 53, 41), (-6, 5, 40, 50)]
    crops = roi_ops.resized_crop(picture, boxes, SIZE, interpolation=kind, dtype=torch.uint8)
    for ours, box in zip(crops.movedim(1, 3).numpy().astype(float), boxes):
        theirs = np.asarray(
            picture.crop(box).resize(SIZE[::-1], Image.Resampling[kind.upper()]), float
        )
        # Pillow rounds colour times alpha to a byte, up to three times.
        allowed = 1.5 + 2 * 255 / theirs[..., -1:].clip(1)
        if kind == "bicubic":  # it also clips between its passes, which shows where alpha begins
            allowed[theirs[..., -1] < 100] = 255
        assert (np.abs(ours - theirs) <= allowed).all()
        assert not ours[ours[..., -1] == 0].any()


@pytest.mark.backends("cpu", "portable")
@pytest.mark.parametrize(
    ("function", "boxes"), [(roi_ops.resized_crop, MORE_BOXES), (roi_ops.crop_quads, QUADS)]
)
def test_against_the_formula_with_a_fill_and_a_mean(backend, function, boxes):
    picture, pixels = picture_and_pixels()
    multiplied = torch.cat([pixels[:3].float() * pixels[3], pixels[3:].float()])
    sums = expected_of(multiplied, boxes, SIZE, fit="center", fill=[500, 1000, 1500, 50])
    expected = torch.cat([(sums[:, :3] / sums[:, 3:]).nan_to_num(0), sums[:, 3:]], 1)
    crops = function(picture, boxes, SIZE, fit="center", fill=[10, 20, 30, 50], mean=0.5)
    # A colour is a quotient, which has few digits where alpha has.
    assert_matches(crops * sums[:, 3:].float() / 255, (expected / 255 - 0.5) * sums[:, 3:] / 255)


def test_copies_and_nearest_keep_hidden_colours():
    picture, pixels = picture_and_pixels()
    size, whole = (41, 53), [0, 0, 53, 41]
    copied, blended = roi_ops.resized_crop(picture, [whole, [0, 0, 52, 41]], size)
    assert torch.equal(copied, pixels.float()) and not blended[:, :, :15].any()
    copied, blended = roi_ops.crop_affine(picture, [np.eye(2, 3), MATRICES[0]], size)
    assert torch.equal(copied, pixels.float()) and not blended[:, :, :2].any()
    crops = roi_ops.resized_crop(picture, BOXES, SIZE, interpolation="nearest")
    assert_matches(crops, expected_of(pixels, BOXES, SIZE, interpolation="nearest"))


def test_in_a_list_an_array_has_no_alpha():
    picture, pixels = picture_and_pixels()
    rois = [[1, 0, 0, 10, 10], [0, 0, 0, 10, 10]]
    of_picture, of_array = roi_ops.resized_crop([np.asarray(picture), picture], rois, 2)
    assert not of_picture.any()
    assert_matches(of_array, expected_of(pixels, [rois[1][1:]], (2, 2))[0])


@pytest.mark.parametrize("kind", ["bilinear", "bicubic", "area"])
def test_labs_colours_are_signed(kind):
    """Two near-greys have a grey between them, and bytes hold a negative number modulo 256."""
    pixels = np.array([[[100, 2, -6], [120, -2, -2]]]).astype(np.uint8)
    picture = Image.frombytes("LAB", (2, 1), pixels.tobytes())
    assert np.array_equal(picture, pixels)
    for dtype in torch.uint8, torch.float32:
        crop = roi_ops.resized_crop(picture, [0, 0, 2, 1], 1, interpolation=kind, dtype=dtype)
        assert crop.flatten().tolist() == pytest.approx([110, 0, 252], abs=1e-4)
    half_out = roi_ops.resized_crop(picture, [1, 0, 3, 1], 1, interpolation=kind, fill=(0, 254, 4))
    assert half_out.flatten().tolist() == pytest.approx([60, 254, 1], abs=1e-4)
    copy = roi_ops.resized_crop(picture, [0, 0, 2, 1], (1, 2), interpolation=kind)
    assert np.array_equal(copy[0].movedim(0, 2), pixels)
