"""Exported ops in onnxruntime, beside our own kernels, at one thread."""

import io
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torchvision
from torch import Tensor

import roi_align
import roi_ops

from . import markdown, measure
from .photos import turn_about
from .reports import check, remaining
from .workloads import random_rois

Op = Callable[[Tensor, Tensor], Tensor]
POSE = 256, 192
NOISE = 1e-3  # the nodes round a position by up to 2e-4 px, and neighbouring pixels differ much


class _Model(torch.nn.Module):
    def __init__(self, op: Op) -> None:
        super().__init__()
        self.op = op

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        return self.op(x, boxes)


def _model_bytes(op: Op, x: Tensor, boxes: Tensor, by_tracing: bool) -> bytes:
    model = _Model(op).eval()
    if not by_tracing:
        program = torch.onnx.export(model, (x, boxes), dynamo=True, verbose=False)
        return program.model_proto.SerializeToString()
    file = io.BytesIO()
    torch.onnx.export(model, (x, boxes), file, dynamo=False, input_names=["x", "boxes"])
    return file.getvalue()


def _exported(
    op: Op, x: Tensor, boxes: Tensor, by_tracing: bool = False
) -> tuple[Callable[[], Tensor], float]:
    """Its run in onnxruntime, and the seconds that exporting took."""
    import onnxruntime  # which the other tables can do without

    start = time.perf_counter()
    model = _model_bytes(op, x, boxes, by_tracing)
    seconds = time.perf_counter() - start
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, settings)
    feed = {"x": x.numpy(), "boxes": boxes.numpy()}
    return lambda: torch.from_numpy(session.run(None, feed)[0]), seconds


class Row(NamedTuple):
    name: str
    op: Op
    x: Tensor
    boxes: Tensor
    bare_node: tuple[Op, Tensor] | None = None  # of the same size, with its own boxes
    allowed: float = 1e-5  # of the largest value
    by_tracing: bool = False


def _print(row: Row, options: Namespace) -> None:
    run, seconds = _exported(row.op, row.x, row.boxes, row.by_tracing)
    tasks = {"eager": partial(row.op, row.x, row.boxes), "onnx": run}
    megabytes = measure.peak_bytes(run) / 1e6  # the first run, which sizes its arena
    check(row.name, [run().float()], [tasks["eager"]().float()], allowed=row.allowed)
    if row.bare_node:
        tasks["node"], _ = _exported(row.bare_node[0], row.x, row.bare_node[1], row.by_tracing)
    ms = measure.median_ms(tasks, options.rounds, "cpu")
    over_node = markdown.ratio(ms["onnx"], ms["node"]) if row.bare_node else ""
    markdown.row(row.name, ms["eager"], ms["onnx"], over_node, round(megabytes), round(seconds))


def _crop() -> Row:
    rois, crop = random_rois(32, (64, 200), 32, (255, 255)), roi_align.CropAndResize(128, 128)
    return Row(
        "`CropAndResize(128, 128)` on 32x1x256x256",
        lambda x, rois: crop(x, rois[:, [2, 1, 4, 3]] / 255, rois[:, 0].int()),
        torch.rand(32, 1, 256, 256),
        rois,
        bare_node=(torchvision.ops.RoIAlign(128, 1.0, 1, aligned=True), rois),
        allowed=NOISE,
    )


def _by_grid_sample(x: Tensor, thetas: Tensor) -> Tensor:
    grid = torch.nn.functional.affine_grid(thetas, [len(thetas), 3, *POSE], align_corners=False)
    return torch.nn.functional.grid_sample(
        x[None].float(), grid.view(1, -1, POSE[1], 2), align_corners=False
    )


def _poses(frame: Tensor) -> list[Row]:
    boxes = random_rois(32, (100, 900), 1, frame.shape[1:])[:, 1:]
    upright = roi_ops.affine_from_boxes(boxes, POSE).double()
    turn = torch.from_numpy(turn_about(POSE[1] / 2, POSE[0] / 2, degrees=20))
    matrices = (turn @ torch.cat([upright, upright.new_tensor([[[0, 0, 1]]] * 32)], 1)).float()
    corners = torch.tensor([[0, 0], [1, 0], [1, 1], [0, 1]]) * torch.tensor(POSE[::-1]) - 0.5
    quads = (corners - matrices[:, None, :, 2]) @ matrices[:, :, :2].inverse().mT + 0.5
    first, right, _, below = (quads * 2 / torch.tensor(frame.shape[:0:-1]) - 1).unbind(1)
    bare_node = _by_grid_sample, torch.stack([right - first, below - first, right + below], 2) / 2
    return [
        Row(
            f"`{op.__name__}`, 32 pose crops",
            partial(op, output_size=POSE),
            frame,
            given,
            bare_node,
            NOISE,
        )
        for op, given in ((roi_ops.crop_affine, matrices), (roi_ops.crop_quads, quads))
    ]


def _small_float_poses() -> Row:
    """Its bare node is given its grid, and the image is small enough for the caches."""
    size, image = (128, 96), torch.rand(3, 480, 640)
    matrices = roi_ops.affine_from_boxes(random_rois(12, (60, 300), 1, (480, 640))[:, 1:], size)
    coordinates = torch.stack(
        torch.meshgrid(*(torch.linspace(-1, 1, n) for n in (640, 480)), indexing="xy")
    )
    grid = roi_ops.crop_affine(coordinates, matrices, size, padding="border").movedim(1, 3)

    def bare_node(x: Tensor, grid: Tensor) -> Tensor:
        return torch.nn.functional.grid_sample(x[None], grid, align_corners=False)

    return Row(
        "`crop_affine`, 12 float crops of 128x96, by tracing",
        partial(roi_ops.crop_affine, output_size=size),
        image,
        matrices,
        (bare_node, grid.reshape(1, -1, size[1], 2)),
        NOISE,
        by_tracing=True,
    )


def exported(options: Namespace) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    markdown.header("Exported", "eager ms", "onnxruntime ms", "over a bare node", "MB", "export s")
    resize = partial(roi_ops.resized_crop, output_size=224)
    frame, square = (
        torch.randint(256, (3, *sides), dtype=torch.uint8) for sides in ((1080, 1920), (2000, 2000))
    )
    whole = torch.tensor([[0.0, 0, 1920, 1080]])

    def boxes(count: int, sides: tuple[int, int]) -> Tensor:
        return random_rois(count, sides, 1, (800, 1333))[:, 1:].contiguous()

    rows = [
        ("1080p, one whole-image box", resize, frame, whole),
        (
            "the same, and 15 boxes of 50-200",
            resize,
            frame,
            torch.cat([whole, boxes(15, (50, 200))]),
        ),
        (
            "2000x2000, one whole-image box, bicubic",
            partial(resize, interpolation="bicubic"),
            square,
            torch.tensor([[0.0, 0, 2000, 2000]]),
        ),
        (
            "paste_masks, 20 masks into 800x1333",
            partial(roi_ops.paste_masks, image_size=(800, 1333)),
            torch.rand(20, 28, 28),
            boxes(20, (32, 400)),
        ),
    ]
    _exported(torch.add, whole, whole)  # the first export also imports the exporter
    for row in remaining(
        [_crop(), *_poses(frame), _small_float_poses(), *(Row(*each) for each in rows)], options
    ):
        _print(row, options)
