"""What a call costs beside its kernel, and what one step aside from a plain call costs."""

import contextlib
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torchvision
from torch import Tensor

import roi_align
import roi_ops

from . import markdown, measure, peers
from .photos import MEAN, STD, cv2, random_frame, turn_about
from .reports import check, extra_megabytes, remaining, time_ms
from .workloads import random_rois

Task = Callable[[], Tensor]
Pair = tuple[Task, Task | None]

FRAME = 1080, 1920
IMAGENET = {"mean": MEAN, "std": STD}


def _small(size: object = 3, *, as_list: bool = False, records: bool = False) -> Pair:
    x, rois = torch.randn(2, 8, 16, 16, requires_grad=records), random_rois(2, (4, 12), 2, (16, 16))
    arguments = x, list(rois[:, 1:].split(1)) if as_list else rois, size, 1.0, 2, True
    return partial(roi_ops.roi_align, *arguments), partial(torchvision.ops.roi_align, *arguments)


def _drop_in() -> Pair:
    x, rois = torch.randn(2, 8, 16, 16), random_rois(2, (4, 12), 2, (15, 15))
    ours = partial(roi_align.CropAndResize(3, 3), x, rois[:, [2, 1, 4, 3]] / 15, rois[:, 0].int())
    return ours, partial(torchvision.ops.RoIAlign(3, 1.0, 1, True), x, peers.crop_as_rois(rois, 3))


def _face() -> Pair:
    frame = random_frame(*FRAME)
    matrix = turn_about(56, 56, degrees=9) @ [[0.5, 0, -400], [0, 0.5, -200], [0, 0, 1]]

    def opencv() -> Tensor:
        face = cv2.warpAffine(frame, matrix, (112, 112))
        return torch.from_numpy(cv2.dnn.blobFromImage(face, 1 / 127.5, mean=(127.5,) * 3))

    return partial(roi_ops.crop_affine, frame, matrix[None], 112, mean=0.5, std=0.5), cv2 and opencv


def _helper(function: Callable[..., Tensor], *options: object) -> Pair:
    return partial(function, random_rois(4, (100, 900), 1, FRAME)[:, 1:], 224, *options), None


SMALL_CALLS: dict[str, Callable[[], Pair]] = {
    "a tuple for the size": partial(_small, (3, 3)),
    "a list of boxes": partial(_small, as_list=True),
    "a gradient recorded": partial(_small, records=True),
    "the drop-in": _drop_in,
    "face": _face,
    "`fitted_boxes`": partial(_helper, roi_ops.fitted_boxes, "center"),
    "`affine_from_boxes`": partial(_helper, roi_ops.affine_from_boxes),
}


def at_one_thread() -> None:
    torch.set_num_threads(1)
    if cv2:
        cv2.setNumThreads(1)


def calls(options: Namespace) -> None:
    at_one_thread()
    markdown.header("Small call", "µs", "peer")
    for name in remaining(SMALL_CALLS, options):
        torch.manual_seed(0)
        ours, peer = SMALL_CALLS[name]()
        if peer:
            check(name, [ours()], [peer()], allowed=1e-2 if name == "face" else None)
        ms = measure.median_ms(
            {"ours": ours} | ({"peer": peer} if peer else {}), options.rounds, "cpu"
        )
        markdown.row(name, ms["ours"] * 1e3, markdown.ratio(ms.get("peer"), ms["ours"]))


def _photos(count: int = 64, **options: object) -> Task:
    boxes = random_rois(count, (100, 900), 1, FRAME)[:, 1:]
    return partial(roi_ops.resized_crop, random_frame(*FRAME), boxes, 224, **options)


def _many_images() -> Task:
    images = list(torch.randint(256, (256, 3, 120, 160), dtype=torch.uint8))
    rois = random_rois(256, (30, 100), 256, (120, 160))
    return partial(roi_ops.resized_crop, images, rois, 96, **IMAGENET)


def _a_table_for_each_image() -> Pair:
    images = list(torch.randint(256, (200, 3, 120, 160), dtype=torch.uint8))
    rois = random_rois(400, (30, 100), 200, (120, 160))
    rois = rois[rois[:, 0].argsort(stable=True)]
    tables = [rois[rois[:, 0] == number, 1:] for number in range(len(images))]
    crop = partial(roi_ops.resized_crop, images, output_size=32, **IMAGENET)
    return partial(crop, tables), partial(crop, rois)


def _under_a_default_device(task: Task) -> Pair:
    def repeated(context: contextlib.AbstractContextManager[object]) -> Tensor:
        """Several times, since entering a device costs as much as a small call."""
        with context:
            for _ in range(7):
                task()
            return task()

    return partial(repeated, torch.device("cpu")), partial(repeated, contextlib.nullcontext())


def _compiled_letterbox() -> Pair:
    image = torch.from_numpy(random_frame(*FRAME)).permute(2, 0, 1)
    whole = torch.tensor([[0.0, 0, FRAME[1], FRAME[0]]])
    letterbox = roi_ops.ResizedCrop(640, fit="center", fill=114, **IMAGENET)
    return partial(torch.compile(letterbox), image, whole), partial(letterbox, image, whole)


def _letterboxes_and(box: list[float], sides: tuple[int, int] = FRAME) -> Pair:
    """The other box has its own image."""
    images = [random_frame(*FRAME), random_frame(*sides)]
    boxes, other = random_rois(200, (100, 900), 1, FRAME)[:, 1:], torch.tensor([box])
    letterbox = roi_ops.ResizedCrop(224, fit="center", fill=114, dtype=torch.uint8)
    return (lambda: letterbox(images, [boxes, other])[:200]), partial(
        letterbox, images, [boxes, None]
    )


def _with_options(plain: Callable[..., Tensor], **options: object) -> Pair:
    return partial(plain, **options), plain


def _float_image() -> Pair:
    boxes = random_rois(64, (100, 900), 1, FRAME)[:, 1:]
    boxes[::4] -= boxes[::4, :2].repeat(1, 2) + 30  # past the top left corner
    plain = partial(roi_ops.resized_crop, torch.rand(3, *FRAME), boxes, 224)
    return _with_options(plain, fill=0.5, **IMAGENET)


def _ct_patch() -> Pair:
    scan = torch.randint(-1024, 3000, (1, 200, 256, 256), dtype=torch.int16)
    plain = partial(roi_ops.resized_crop_3d, scan, [[-20, 100, 130, 76, 196, 226]], 96)
    return _with_options(plain, fill=-1024)


def _label_map() -> Pair:
    labels = np.random.randint(20, size=FRAME, dtype=np.uint8)
    options = {"interpolation": "nearest", "dtype": torch.uint8}
    plain = partial(roi_ops.resized_crop, labels, [[-50, 100, 600, 800]], 512, **options)
    return _with_options(plain, fill=255)


# The call aside, the plain one, and whether they must give the same bits.
STEPS_ASIDE: dict[str, tuple[Callable[[], Pair], bool]] = {
    "A default device: photos": (lambda: _under_a_default_device(_photos(**IMAGENET)), True),
    "A default device: a small `roi_align`": (lambda: _under_a_default_device(_small()[0]), True),
    "A default device: 256 images, one table": (
        lambda: _under_a_default_device(_many_images()),
        True,
    ),
    "200 images, with a table for each": (_a_table_for_each_image, True),
    "A letterbox under `torch.compile`": (_compiled_letterbox, True),
    "200 letterboxes and a huge box": (partial(_letterboxes_and, [0, 0, 1e6, 1e6]), True),
    "200 letterboxes and a box far away": (partial(_letterboxes_and, [2e6, 0, 2.1e6, 9]), True),
    "200 letterboxes and an image 15 px wide": (
        partial(_letterboxes_and, [0, 0, 15, 40], (40, 15)),
        True,
    ),
    "A float image with `fill`, `mean` and `std`": (_float_image, False),
    "A CT patch with `fill=-1024`": (_ct_patch, False),
    "A label map with `fill=255`": (_label_map, False),
}


def aside(options: Namespace) -> None:
    at_one_thread()
    markdown.header("One step aside", "ms", "over the plain call", "extra MB")
    for name in remaining(STEPS_ASIDE, options):
        torch.manual_seed(0)
        make, has_the_same_bits = STEPS_ASIDE[name]
        task, plain = make()
        if has_the_same_bits and not torch.equal(task(), plain()):
            raise SystemExit(f"{name}: the bits differ from those of the plain call")
        ms = measure.median_ms({"aside": task, "plain": plain}, options.rounds, "cpu")
        extra = measure.peak_bytes(task) - measure.peak_bytes(plain)
        markdown.row(
            name,
            ms["aside"],
            markdown.ratio(ms["aside"], ms["plain"]),
            f"{max(extra, 0) / 1e6:.0f}",
        )


def batch(options: Namespace) -> None:
    """Twelve images on the chosen device, beside the torch ops that a user would write."""
    device, side = options.device, 32 if options.rehearse else 224
    sides = [(480 + 40 * number, 640 + 60 * number) for number in range(12)]
    images = [torch.randint(256, (3, *each), dtype=torch.uint8).to(device) for each in sides]
    boxes = [random_rois(8, (60, 450), 1, each)[:, 1:].round() - 20 for each in sides]
    on_device = [each.to(device) for each in boxes]
    mean, std = (torch.tensor(each, device=device).view(3, 1, 1) for each in (MEAN, STD))

    def loop() -> Tensor:
        crops = [
            torch.nn.functional.interpolate(
                image[None, :, y1:y2, x1:x2].float(), (side, side), mode="bilinear", antialias=True
            )
            for image, table in zip(images, boxes)
            for x1, y1, x2, y2 in table.clamp(min=0).int().tolist()
        ]
        return torch.cat(crops).div_(255).sub_(mean).div_(std)

    markdown.header("Batch", "ms", "torch ops", "extra MB")
    for name in remaining(["12 images, 96 boxes, with `clip`, `fill` and `mean`"], options):
        ours = partial(
            roi_ops.resized_crop, images, on_device, side, clip=True, fill=114, **IMAGENET
        )
        check(name, [ours()], [loop()], allowed=2e-3)
        ms = time_ms({"ours": ours, "loop": loop}, options)
        markdown.row(
            name,
            ms["ours"],
            markdown.ratio(ms["loop"], ms["ours"]),
            extra_megabytes(ours, [ours()], device),
        )
