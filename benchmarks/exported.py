"""The photo ops and `paste_masks` in onnxruntime, beside our own kernels, at one thread."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import roi_ops

from . import markdown, measure
from .reports import check, remaining
from .workloads import random_rois

Op = Callable[[Tensor, Tensor], Tensor]


class _Model(torch.nn.Module):
    def __init__(self, op: Op) -> None:
        super().__init__()
        self.op = op

    def forward(self, x: Tensor, boxes: Tensor) -> Tensor:
        return self.op(x, boxes)


def _row(name: str, op: Op, x: Tensor, boxes: Tensor, options: Namespace) -> None:
    import onnxruntime  # which the other tables can do without

    program = torch.onnx.export(_Model(op).eval(), (x, boxes), dynamo=True, verbose=False)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), settings)
    feed = {"x": x.numpy(), "boxes": boxes.numpy()}
    tasks = {"eager": partial(op, x, boxes), "onnx": partial(session.run, None, feed)}
    megabytes = measure.peak_bytes(tasks["onnx"]) / 1e6  # the first run, which sizes its arena
    exported = torch.from_numpy(tasks["onnx"]()[0])
    check(name, [exported.float()], [tasks["eager"]().float()], allowed=1e-5)
    ms = measure.median_ms(tasks, options.rounds, "cpu")
    ratio = markdown.ratio(ms["onnx"], ms["eager"])
    markdown.row(name, ms["eager"], ms["onnx"], ratio, round(megabytes))


def exported(options: Namespace) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    markdown.header("Exported", "eager ms", "onnxruntime ms", "times as long", "MB")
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
    for row in remaining(rows, options):
        _row(*row, options)
