"""The portable back end, beside torchvision's compiled kernels."""

from argparse import Namespace
from collections.abc import Mapping
from functools import partial

import torch

from . import markdown, measure
from .launches import count_launches
from .reports import backward_task, check, each_workload, extra_megabytes
from .workloads import Workload


def _columns(
    name: str, tasks: Mapping[str, measure.Task], workload: Workload, options: Namespace
) -> list[object]:
    results = {who: task() for who, task in tasks.items()}
    results = {who: [each] if torch.is_tensor(each) else each for who, each in results.items()}
    check(name, results["ours"], results["peer"], workload.mismatch, workload.tolerance)
    ms = measure.median_ms(tasks, options.rounds, options.device)
    return [
        ms["ours"],
        markdown.ratio(ms["peer"], ms["ours"]),
        len(count_launches(tasks["ours"]).ops),
        extra_megabytes(tasks["ours"], results["ours"], options.device),
    ]


def portable(options: Namespace) -> None:
    titles = "peer", "ops", "extra MB"
    markdown.header("Portable", "forward ms", *titles, "backward ms", *titles)
    for name, workload in each_workload(options):
        peer = workload.torch_peer
        if peer is None:
            continue
        calls = {"ours": workload.ours, "peer": peer}
        tasks = {who: partial(call, *workload.maps) for who, call in calls.items()}
        forward, backward = _columns(name, tasks, workload, options), [None] * 4
        if workload.differentiable:
            cotangent = torch.randn_like(tasks["ours"]())
            tasks = {who: backward_task(f, workload.maps, cotangent) for who, f in calls.items()}
            backward = _columns(name, tasks, workload, options)
        markdown.row(name, *forward, *backward)
