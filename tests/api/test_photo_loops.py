"""Each loop that one call replaces, written as its users write it."""

import numpy as np
import pytest
import torch

import roi_ops

cv2 = pytest.importorskip("cv2")
pytestmark = [
    pytest.mark.no_map_gradient,
    pytest.mark.backends("cpu", "portable"),
    pytest.mark.skipif(
        int(cv2.__version__.split(".")[0]) < 5, reason="OpenCV 4 rounds positions to 1/32 px"
    ),
]

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def frame(height, width):
    return torch.randint(256, (height, width, 3), dtype=torch.uint8).numpy()


def assert_within_a_level(crops, expected):
    assert crops.dtype == torch.uint8
    assert np.abs(crops.permute(0, 2, 3, 1).int().numpy() - np.stack(expected)).max() <= 1


def test_tracker(backend):
    frames = [frame(90, 120), frame(60, 70)]
    tables = [np.array([[-9, 5, 50, 80], [100, 70, 130, 99]]), np.array([[3, -4, 66, 30]])]
    expected = []
    for bgr, boxes in zip(frames, tables):
        for x1, y1, x2, y2 in np.clip(boxes, 0, bgr.shape[1::-1] * 2):
            crop = cv2.cvtColor(cv2.resize(bgr[y1:y2, x1:x2], (24, 40)), cv2.COLOR_BGR2RGB)
            expected.append(((crop / 255 - MEAN) / STD).transpose(2, 0, 1))
    rgb = [each[..., ::-1] for each in frames]
    batch = roi_ops.resized_crop(
        rgb, tables, (40, 24), antialias=False, clip=True, mean=MEAN, std=STD
    )
    # OpenCV rounds to whole levels, from weights of 11 bits.
    assert np.abs(batch.numpy() - expected).max() <= 1 / 255 / STD.min()


def test_classifier_trained_with_pillow(backend):
    pictures = pytest.importorskip("PIL.Image")
    picture, boxes = pictures.fromarray(frame(90, 120)), [(-9, 5, 80, 80), (100, 70, 110, 85)]
    expected = [picture.crop(box).resize((24, 40), pictures.Resampling.BILINEAR) for box in boxes]
    assert_within_a_level(
        roi_ops.resized_crop(picture, boxes, (40, 24), dtype=torch.uint8), expected
    )


def test_letterbox(backend):
    frames, side, expected = [frame(90, 120), frame(75, 31)], 64, []
    for each in frames:
        scale = side / max(each.shape[:2])
        height, width = (round(n * scale) for n in each.shape[:2])
        top, left = (side - height) // 2, (side - width) // 2
        margins = top, side - height - top, left, side - width - left
        small = cv2.resize(each, (width, height))
        expected.append(cv2.copyMakeBorder(small, *margins, cv2.BORDER_CONSTANT, value=[114] * 3))
    whole = [[[0, 0, each.shape[1], each.shape[0]]] for each in frames]
    options = {"antialias": False, "fit": "center", "fill": 114, "dtype": torch.uint8}
    assert_within_a_level(roi_ops.resized_crop(frames, whole, side, **options), expected)


def test_ocr_lines(backend):
    page = frame(120, 300)
    quads = np.float32(
        [[[10, 20], [250, 12], [251, 40], [12, 49]], [[100, 70], [160, 75], [158, 99], [98, 93]]]
    )
    expected, widths = np.zeros((2, 48, 480, 3), np.uint8), []
    for quad, line in zip(quads, expected):
        top, right, bottom, left = np.linalg.norm(np.roll(quad, -1, 0) - quad, axis=1)
        widths.append(round(48 * max(top, bottom) / max(left, right)))
        outline = np.float32([[0, 0], [widths[-1], 0], [widths[-1], 48], [0, 48]])
        matrix = cv2.getPerspectiveTransform(quad - 0.5, outline - 0.5)
        line[:, : widths[-1]] = cv2.warpPerspective(page, matrix, (widths[-1], 48))
    lines = roi_ops.crop_quads(page, quads, (48, 480), fit="corner", dtype=torch.uint8)
    assert_within_a_level(lines, expected)
    assert roi_ops.fitted_boxes(quads, (48, 480), "corner")[:, 2].tolist() == widths


def test_top_down_pose(backend):
    image, (height, width) = frame(90, 120), (32, 24)
    boxes, matrices = np.float32([[10, 5, 40, 80], [70, 60, 125, 85]]), []
    for x1, y1, x2, y2 in boxes:
        centre, half = np.float32([x1 + x2, y1 + y2]) / 2, 1.25 * max(x2 - x1, (y2 - y1) * 0.75) / 2
        middle, directions = np.float32([width, height]) / 2, np.float32([[0, 0], [-1, 0], [0, -1]])
        source, target = centre + directions * half, middle + directions * width / 2
        matrices.append(cv2.getAffineTransform(source.astype(np.float32), target))
    expected = [cv2.warpAffine(image, each, (width, height)) for each in matrices]
    ours = roi_ops.affine_from_boxes(boxes, (height, width), margin=1.25)
    np.testing.assert_allclose(ours, matrices, atol=1e-4)
    assert_within_a_level(
        roi_ops.crop_affine(image, ours, (height, width), dtype=torch.uint8), expected
    )


@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_face_alignment(backend, padding):
    image = frame(90, 120)
    matrices = [cv2.getRotationMatrix2D((20, 30), angle, 0.7) for angle in (-35, 10, 170)]
    matrices.append(np.array([[-1.0, 0, 40], [0, 1, -5]]))  # a mirror
    mode = cv2.BORDER_CONSTANT if padding == "zeros" else cv2.BORDER_REPLICATE
    border = {"borderMode": mode, "borderValue": (9, 99, 199)}
    expected = [cv2.warpAffine(image, each, (56, 48), **border) for each in matrices]
    ours = roi_ops.CropAffine((48, 56), padding=padding, fill=(9, 99, 199), dtype=torch.uint8)
    assert_within_a_level(ours(image, matrices), expected)
