"""Photo crops beside the loops that they replace, at one thread, as in a DataLoader worker."""

import math
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

import roi_ops

from . import markdown, measure
from .peers import optional
from .reports import check, extra_megabytes, remaining
from .workloads import random_lines, random_photo, random_rois

cv2, cykooz_resizer = optional("cv2"), optional("cykooz_resizer")

Task = Callable[[], Tensor]

SIDE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ONE_LEVEL = 1.01


@dataclass
class Row:
    ours: Task
    opencv: Task
    opencv_agrees: bool | np.ndarray = True  # for all boxes or for each; it does not antialias
    others: dict[str, Task] = field(default_factory=dict)
    allowed: float = ONE_LEVEL  # of a difference


def random_frame(height: int, width: int, channels: int = 3) -> np.ndarray:
    return random_photo((1, channels, height, width))[0].permute(1, 2, 0).contiguous().numpy()


def _whole_boxes(count: int, sides: tuple[float, float], frame: np.ndarray) -> np.ndarray:
    return random_rois(count, sides, 1, frame.shape[:2])[:, 1:].round().int().numpy()


def _channels_first(crops: np.ndarray) -> Tensor:
    """A view, so the peers pay nothing for it."""
    return torch.from_numpy(crops).permute(0, 3, 1, 2)


def _opencv_resize(frames: Sequence[np.ndarray], tables: Sequence[np.ndarray], kind: str) -> Tensor:
    name = {"bilinear": "LINEAR", "bicubic": "CUBIC", "lanczos": "LANCZOS4", "area": "AREA"}[kind]
    flag = getattr(cv2, f"INTER_{name}")
    crops = np.empty((sum(map(len, tables)), SIDE, SIDE, frames[0].shape[2]), np.uint8)
    each_crop = iter(crops)
    for frame, boxes in zip(frames, tables):
        for x1, y1, x2, y2 in boxes.tolist():
            cv2.resize(frame[y1:y2, x1:x2], (SIDE, SIDE), next(each_crop), interpolation=flag)
    return _channels_first(crops)


def _fast_image_resize(frame: np.ndarray, boxes: np.ndarray, interpolation: str) -> Task:
    """Its source and its destinations are made beforehand, and only the check gathers them."""
    height, width, channels = frame.shape
    kind = cykooz_resizer.PixelType["U8" if channels == 1 else f"U8x{channels}"]
    source = cykooz_resizer.ImageData(width, height, kind, frame.tobytes())
    targets = [cykooz_resizer.ImageData(SIDE, SIDE, kind) for _ in boxes]
    name = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}[interpolation]
    algorithm = cykooz_resizer.ResizeAlg.convolution(cykooz_resizer.FilterType[name])
    options = [
        cykooz_resizer.ResizeOptions(
            algorithm, use_alpha=False, crop_box=cykooz_resizer.CropBox(x1, y1, x2 - x1, y2 - y1)
        )
        for x1, y1, x2, y2 in boxes.tolist()
    ]
    resizer = cykooz_resizer.Resizer()

    def resize() -> None:
        for target, each in zip(targets, options):
            resizer.resize(source, target, each)

    resize()
    results = np.stack([np.frombuffer(each.get_buffer(), np.uint8) for each in targets])
    crops = _channels_first(results.reshape(len(boxes), SIDE, SIDE, channels))
    return lambda: (resize(), crops)[1]


def resizing(
    *,
    antialias: bool,
    interpolation: str = "bilinear",
    channels_last: bool = False,
    shape: Sequence[int] = (1080, 1920, 3),
    sides: tuple[float, float] = (100, 900),
    planar: bool = False,
) -> Row:
    frame = random_frame(*shape)
    boxes = _whole_boxes(64, sides, frame)
    image = torch.from_numpy(frame).permute(2, 0, 1).contiguous() if planar else frame
    options = {
        "interpolation": interpolation,
        "antialias": antialias,
        "channels_last": channels_last,
    }
    row = Row(
        ours=partial(roi_ops.resized_crop, image, boxes, SIDE, dtype=torch.uint8, **options),
        opencv=partial(_opencv_resize, [frame], [boxes], interpolation),
        opencv_agrees=not antialias,
    )
    if interpolation == "area":  # where a side grows, OpenCV takes another filter
        row.opencv_agrees = (boxes[:, 2:] - boxes[:, :2]).min(1) >= SIDE
    elif antialias and cykooz_resizer:
        row.others["fast_image_resize"] = _fast_image_resize(frame, boxes, interpolation)
    return row


def photo_batch() -> Row:
    shapes = (480, 640), (720, 1280), (1080, 1920), (600, 800)
    frames = [random_frame(*shape) for shape in shapes * 2]
    tables = [_whole_boxes(8, (60, 450), each) for each in frames]
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (MEAN, STD))

    def loop() -> Tensor:
        crops = _opencv_resize(frames, tables, "bilinear")
        return crops.contiguous().float().div_(255).sub_(mean).div_(std)

    ours = partial(roi_ops.resized_crop, frames, tables, SIDE, antialias=False, mean=MEAN, std=STD)
    return Row(ours, loop, allowed=ONE_LEVEL / 255 / min(STD))


def turn_about(x: float, y: float, degrees: float) -> np.ndarray:
    """A [2, 3] matrix."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    linear = np.array([[cosine, sine], [-sine, cosine]])
    return np.c_[linear, [x, y] - linear @ [x, y]]


def pose_crops(channels_last: bool = False) -> Row:
    frame, (height, width) = random_frame(1080, 1920), (256, 192)
    boxes = random_rois(64, (100, 900), 1, frame.shape[:2])[:, 1:]
    boxes[::4, ::2] -= boxes[::4, :1] + (boxes[::4, 2:3] - boxes[::4, :1]) / 3  # past the left edge
    matrices = []
    for upright in roi_ops.affine_from_boxes(boxes, (height, width)).double().numpy():
        turn = turn_about(width / 2, height / 2, degrees=torch.rand(()).item() * 60 - 30)
        matrices.append(turn @ np.vstack([upright, [0, 0, 1]]))

    def loop() -> Tensor:
        crops = np.empty((len(matrices), height, width, 3), np.uint8)
        for matrix, crop in zip(matrices, crops):
            cv2.warpAffine(frame, matrix, (width, height), crop)
        return _channels_first(crops)

    options = {"dtype": torch.uint8, "channels_last": channels_last}
    ours = partial(roi_ops.crop_affine, frame, np.stack(matrices), (height, width), **options)
    return Row(ours, loop)


def text_lines(size: tuple[int, int], fit: str) -> Row:
    frame = random_frame(2000, 1500)
    quads = random_lines(200, frame.shape[:2]).numpy()
    places = roi_ops.fitted_boxes(quads, size, fit).tolist()

    def loop() -> Tensor:
        crops = (np.empty if fit == "stretch" else np.zeros)((len(quads), *size, 3), np.uint8)
        for quad, (_, _, width, height), crop in zip(quads, places, crops):
            target = np.float32([[0, 0], [width, 0], [width, height], [0, height]])
            matrix = cv2.getPerspectiveTransform(quad - 0.5, target - 0.5)
            cv2.warpPerspective(frame, matrix, (width, height), crop[:height, :width])
        return _channels_first(crops)

    return Row(partial(roi_ops.crop_quads, frame, quads, size, fit=fit, dtype=torch.uint8), loop)


ROWS: dict[str, Callable[[], Row]] = {
    "photos, no antialias": partial(resizing, antialias=False),
    "the same, channels_last": partial(resizing, antialias=False, channels_last=True),
    "photos": partial(resizing, antialias=True),
    "photos_cubic": partial(resizing, antialias=True, interpolation="bicubic"),
    "photos, Lanczos": partial(resizing, antialias=True, interpolation="lanczos"),
    "photos, area": partial(resizing, antialias=True, interpolation="area"),
    "photo_batch": photo_batch,
    "pose_crops": pose_crops,
    "pose_crops, channels_last": partial(pose_crops, channels_last=True),
    "text_lines": partial(text_lines, (48, 320), "stretch"),
    "text_lines, own widths": partial(text_lines, (48, 640), "corner"),
    "gray, no antialias": partial(resizing, antialias=False, shape=(1080, 1920, 1)),
    "RGBA, no antialias": partial(resizing, antialias=False, shape=(1080, 1920, 4)),
    "planar, no antialias": partial(resizing, antialias=False, planar=True),
    "boxes of 30-150": partial(resizing, antialias=True, sides=(30, 150)),
    "4K, boxes of 200-1800": partial(
        resizing, antialias=True, shape=(2160, 3840, 3), sides=(200, 1800)
    ),
}


def _check(name: str, row: Row) -> None:
    crops = row.ours()
    peers = ({"OpenCV": row.opencv} if cv2 and np.any(row.opencv_agrees) else {}) | row.others
    for peer, task in peers.items():
        ours, theirs = crops, task()
        if peer == "OpenCV":
            ours, theirs = ours[row.opencv_agrees], theirs[row.opencv_agrees]
        if peer == "fast_image_resize":  # it reads beyond the box, which changes the rim
            rim = math.ceil(SIDE / 16)
            ours, theirs = (each[..., rim:-rim, rim:-rim] for each in (ours, theirs))
        check(f"{name}, {peer}", [ours], [theirs], allowed=row.allowed / theirs.abs().max().item())


def _on_two_threads(task: Task) -> Tensor:
    torch.set_num_threads(2)
    try:
        return task()
    finally:
        torch.set_num_threads(1)


def photos(options: Namespace) -> None:
    torch.set_num_threads(1)
    if cv2:
        cv2.setNumThreads(1)
    markdown.header("One thread", "ms", "OpenCV", "fast_image_resize", "two threads", "extra MB")
    for name in remaining(ROWS, options):
        torch.manual_seed(0)
        row = ROWS[name]()
        _check(name, row)
        tasks = {"ours": row.ours, **({"OpenCV": row.opencv} if cv2 else {}), **row.others}
        tasks["two threads"] = partial(_on_two_threads, row.ours)
        ms = measure.median_ms(tasks, options.rounds, "cpu")
        markdown.row(
            name,
            ms["ours"],
            markdown.ratio(ms.get("OpenCV"), ms["ours"]),
            markdown.ratio(ms.get("fast_image_resize"), ms["ours"]),
            markdown.ratio(ms["ours"], ms["two threads"]),
            extra_megabytes(row.ours, [row.ours()], "cpu"),
        )
