"""roi_align along one size at a time, to find cliffs."""

from argparse import Namespace

import torch

from . import markdown, measure, workloads
from .reports import both_passes, check, remaining

BASE = {"channels": 64, "boxes": 200, "output side": 7, "map side": 128}
POINTS = {
    "channels": (1, 2, 3, 5, 8, 20, 200, 2048),
    "boxes": (1, 2, 20, 200, 2000, 20000),
    "output side": (1, 2, 3, 22, 70),
    "map side": (4, 13, 40, 400, 1280),
}


def sweep(options: Namespace) -> None:
    markdown.header(
        "Varied", "to", "forward ms", "torchvision", "backward ms", "torchvision", "peak MB"
    )
    rows = [(varied, point) for varied, points in POINTS.items() for point in points]
    for varied, point in remaining(rows, options):
        channels, boxes, output, side = {**BASE, varied: point}.values()
        torch.manual_seed(0)
        with torch.device(options.device):
            workload = workloads.align(
                (1, channels, side, side), boxes, (side / 16, side / 2), output, 1.0, 2
            )
        calls = {"ours": workload.ours, "peer": workload.peers["torchvision"]}
        crops = workload.ours(*workload.maps)
        tasks = both_passes(calls, workload.maps, torch.randn_like(crops))
        check(f"{varied} {point}", [crops], [tasks["peer"]()])
        ms = measure.median_ms(tasks, options.rounds, options.device)
        columns = [
            each
            for end in ("", " back")
            for each in (ms[f"ours{end}"], markdown.ratio(ms[f"peer{end}"], ms[f"ours{end}"]))
        ]
        markdown.row(
            varied,
            point,
            *columns,
            f"{measure.peak_bytes(tasks['ours'], options.device) / 1e6:.1f}",
        )
