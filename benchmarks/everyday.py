"""Calls that pipelines make all day, beside what their authors would write without us."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor

import roi_ops
from roi_ops._backends import choice
from roi_ops._backends.portable.engine import PortableBackend

from . import markdown, measure
from .calls import FRAME, at_one_thread
from .photos import ONE_LEVEL, cv2, random_frame, turn_about
from .reports import check, extra_megabytes, remaining
from .workloads import random_lines, random_rois

ONE_BOX = 700, 500, 1100, 900
AS_LABELS = {"interpolation": "nearest", "fill": 255, "dtype": torch.uint8}


@dataclass
class Row:
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    allowed: float = 1e-3  # of a difference
    mismatch: float = 0.0  # the share of elements that may differ by more
    expected: Callable[[], Any] | None = None  # if the peer's numbers are others


def _label_map() -> np.ndarray:
    return np.random.default_rng(0).integers(20, size=FRAME, dtype=np.uint8)


def _nearest(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """By the formula. Where a centre lies on a pixel's border, the peers take either side."""
    return image[
        np.ix_(*((2 * np.arange(n) + 1) * side // (2 * n) for n, side in zip(size, image.shape)))
    ]


def labels() -> Row:
    image, box = _label_map(), np.float32([[300, 100, 950, 800]])
    inside = image[100:800, 300:950]
    return Row(
        partial(roi_ops.resized_crop, image, box, 512, **AS_LABELS),
        "`cv2.resize`",
        partial(cv2.resize, inside, (512, 512), interpolation=cv2.INTER_NEAREST),
        expected=partial(_nearest, inside, (512, 512)),
    )


def turned_labels() -> Row:
    image = _label_map()
    matrix = turn_about(256, 256, degrees=13) @ [[0.77, 0, -230], [0, 0.77, -80], [0, 0, 1]]
    options = {"flags": cv2.INTER_NEAREST, "borderValue": 255}
    return Row(
        partial(roi_ops.crop_affine, image, matrix[None], 512, **AS_LABELS),
        "`cv2.warpAffine`",
        partial(cv2.warpAffine, image, matrix, (512, 512), **options),
        mismatch=2e-3,  # those within rounding of a tie
    )


def patch() -> Row:
    scan = torch.randint(-1024, 3000, (1, 200, 256, 256), dtype=torch.int16)
    box = torch.tensor([[-20.0, 100, 130, 76, 196, 226]])

    def slice_and_pad() -> Tensor:
        inside = scan[None, :, 130:, 100:196, :76].float()
        return torch.nn.functional.pad(inside, (20, 0, 0, 0, 0, 26), value=-1024)

    ours = partial(roi_ops.resized_crop_3d, scan, box, 96, fill=-1024)
    return Row(ours, "A slice and a pad", slice_and_pad)


def whole_frame(size: tuple[int, int]) -> Row:
    frame, box = random_frame(*FRAME), np.float32([[0, 0, FRAME[1], FRAME[0]]])
    options = {"antialias": False, "dtype": torch.uint8, "channels_last": True}
    ours = partial(roi_ops.resized_crop, frame, box, size, **options)
    return Row(ours, "`cv2.resize`", partial(cv2.resize, frame, size[::-1]), ONE_LEVEL)


def cubic_lines() -> Row:
    frame, (height, width) = random_frame(*FRAME), (48, 320)
    quads = random_lines(60, FRAME, heights=(40, 40), lengths=(400, 400)).numpy()
    target = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
    theirs = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}

    def loop() -> np.ndarray:
        crops = np.empty((len(quads), height, width, 3), np.uint8)
        for quad, crop in zip(quads, crops):
            matrix = cv2.getPerspectiveTransform(quad - 0.5, target - 0.5)
            cv2.warpPerspective(frame, matrix, (width, height), crop, **theirs)
        return crops

    options = {"interpolation": "bicubic", "padding": "border", "dtype": torch.uint8}
    ours = partial(roi_ops.crop_quads, frame, quads, (height, width), **options)
    return Row(ours, "`cv2.warpPerspective`", loop, ONE_LEVEL)


def cubic_volume() -> Row:
    volume, box = torch.rand(1, 200, 200, 200), [[0, 0, 0, 200, 200, 200]]
    ours = partial(roi_ops.resized_crop_3d, volume, box, 64, interpolation="bicubic")

    def portable() -> Tensor:
        with mock.patch.dict(choice.chosen, {volume.device: PortableBackend()}):
            return ours()

    return Row(ours, "Our portable back end", portable)


def of_a_picture(mode: str) -> Row:
    from PIL import Image

    picture = Image.fromarray(random_frame(3000, 4000)).convert(mode)
    if mode == "RGBA":  # where it is fainter, Pillow's 8-bit products lose more digits
        picture.putalpha(Image.fromarray(random_frame(3000, 4000)[..., 0] | 128))

    def crop_and_resize() -> np.ndarray:
        return np.array(picture.crop(ONE_BOX).resize((224, 224), Image.Resampling.BILINEAR))

    ours = partial(roi_ops.resized_crop, picture, np.float32([ONE_BOX]), 224, dtype=torch.uint8)
    return Row(ours, "Pillow", crop_and_resize, ONE_LEVEL if mode == "RGB" else 3 * ONE_LEVEL)


def mirrored() -> Row:
    frame, (x1, y1, x2, y2) = random_frame(*FRAME)[:, ::-1], ONE_BOX
    ours = partial(
        roi_ops.resized_crop, frame, np.float32([ONE_BOX]), 224, antialias=False, dtype=torch.uint8
    )
    return Row(
        ours, "`cv2.resize`", partial(cv2.resize, frame[y1:y2, x1:x2], (224, 224)), ONE_LEVEL
    )


def faces_back() -> Row:
    frame, faces = random_frame(*FRAME), np.stack([random_frame(512, 512) for _ in range(6)])
    alpha = cv2.GaussianBlur(np.pad(np.ones((432, 432), np.float32), 40), (0, 0), 12)
    matrices = []
    for number, side in enumerate(np.linspace(130, 280, 6)):
        left, top, scale = 100 + 290 * number, 150 + 110 * number, 512 / side
        upright = [[scale, 0, -left * scale], [0, scale, -top * scale], [0, 0, 1]]
        matrices.append(turn_about(256, 256, degrees=8 * number - 19) @ upright)

    def loop() -> np.ndarray:
        result, flags = frame.copy(), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for face, matrix in zip(faces, matrices):
            corners = np.float32([[[-1, -1], [512, -1], [512, 512], [-1, 512]]])
            x, y, *size = cv2.boundingRect(
                cv2.transform(corners, cv2.invertAffineTransform(matrix))
            )
            moved = matrix @ [[1, 0, x], [0, 1, y], [0, 0, 1]]
            over = cv2.warpAffine(face, moved, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
            share = cv2.warpAffine(alpha, moved, size, flags=flags)[..., None]
            under = result[y : y + size[1], x : x + size[0]]
            under[...] = share * over + (1 - share) * under + 0.5
        return result

    crops = torch.from_numpy(faces).permute(0, 3, 1, 2)
    ours = partial(roi_ops.paste_affine, frame, crops, np.stack(matrices), alpha=alpha)
    return Row(ours, "`cv2.warpAffine` and numpy", loop, ONE_LEVEL)


def labels_back() -> Row:
    from PIL import Image  # which the other tables can do without

    images, maps = (torch.randint(4, (32, 1, n, n), dtype=torch.uint8) for n in (256, 128))
    boxes = random_rois(32, (64, 200), 32, (256, 256)).round()

    def loop() -> np.ndarray:
        results = []
        for image, crop, (_, x1, y1, x2, y2) in zip(
            images.numpy(), maps.numpy(), boxes.int().tolist()
        ):
            picture = Image.fromarray(image[0])
            resized = Image.fromarray(crop[0]).resize((x2 - x1, y2 - y1), Image.Resampling.NEAREST)
            picture.paste(resized, (x1, y1))
            results.append(np.asarray(picture))
        return np.stack(results)

    expected = images.numpy().copy()
    for image, crop, (_, x1, y1, x2, y2) in zip(expected, maps.numpy(), boxes.int().tolist()):
        image[0, y1:y2, x1:x2] = _nearest(crop[0], (y2 - y1, x2 - x1))
    ours = partial(roi_ops.paste_crops, images, maps, boxes, interpolation="nearest")
    return Row(ours, "Pillow", loop, expected=lambda: expected)


def one_back() -> Row:
    frame, crop, box = (
        random_frame(400, 500),
        random_frame(96, 96),
        np.float32([[70, 40, 220, 190]]),
    )
    theirs = frame.copy()

    def resize_and_assign() -> np.ndarray:
        theirs[40:190, 70:220] = cv2.resize(crop, (150, 150))
        return theirs

    ours = partial(roi_ops.paste_crops, frame, crop[None], box, inplace=True)
    return Row(ours, "`cv2.resize` and a slice", resize_and_assign, ONE_LEVEL)


def _at_their_own_size(paste: Callable[..., Any], image: np.ndarray, crops: np.ndarray) -> Row:
    """The crops lie side by side, and fill the image."""
    sides, theirs = crops.shape[1:-1], image.copy()
    starts = list(product(*(range(0, n, side) for n, side in zip(image.shape, sides))))
    windows = [tuple(slice(at, at + side) for at, side in zip(each, sides)) for each in starts]
    boxes = np.float32([[*each[::-1], *np.add(each, sides)[::-1]] for each in starts])

    def assign() -> np.ndarray:
        for window, crop in zip(windows, crops, strict=True):
            theirs[window] = crop
        return theirs

    return Row(partial(paste, image, crops, boxes, inplace=True), "Assigning slices", assign)


def tiles_back() -> Row:
    tiles = np.stack([random_frame(640, 640) for _ in range(24)])
    return _at_their_own_size(roi_ops.paste_crops, random_frame(4 * 640, 6 * 640), tiles)


def blocks_back() -> Row:
    blocks = np.random.default_rng(0).integers(20, size=(8, 128, 128, 128, 1), dtype=np.uint8)
    paste = partial(roi_ops.paste_crops_3d, interpolation="nearest")
    return _at_their_own_size(paste, np.zeros((256, 256, 256, 1), np.uint8), blocks)


ROWS: dict[str, Callable[[], Row]] = {
    "labels": labels,
    "turned_labels": turned_labels,
    "patch": patch,
    "half": partial(whole_frame, (540, 960)),
    "third": partial(whole_frame, (360, 640)),
    "cubic_lines": cubic_lines,
    "cubic_volume": cubic_volume,
    "pillow": partial(of_a_picture, "RGB"),
    "pillow_rgba": partial(of_a_picture, "RGBA"),
    "mirrored": mirrored,
    "faces_back": faces_back,
    "labels_back": labels_back,
    "one_back": one_back,
    "tiles_back": tiles_back,
    "blocks_back": blocks_back,
}


def _flat(result: Any) -> Tensor:
    """In the order of an array, whose channels are last."""
    return (
        result.movedim(1, -1) if torch.is_tensor(result) else torch.from_numpy(result)
    ).flatten()


def everyday(options: Namespace) -> None:
    at_one_thread()
    markdown.header("Everyday call", "ms", "peer", "its time over ours", "extra MB")
    for name in remaining(ROWS, options):
        torch.manual_seed(0)
        row = ROWS[name]()
        result, expected = row.ours(), _flat((row.expected or row.peer)())
        check(name, [_flat(result)], [expected], row.mismatch, row.allowed / expected.max().item())
        ms = measure.median_ms({"ours": row.ours, "peer": row.peer}, options.rounds, "cpu")
        ratio = markdown.ratio(ms["peer"], ms["ours"])
        markdown.row(
            name, ms["ours"], row.peer_name, ratio, extra_megabytes(row.ours, [result], "cpu")
        )
