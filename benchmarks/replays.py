"""Kernels alone: each call is a CUDA graph, replayed after a flush of the L2 cache.

An eager loop around a short kernel times Python, and finds its map in the cache. The CPU has no
graphs, so there the calls themselves follow the flush.
"""

import statistics
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from . import markdown, measure
from .reports import (
    backward_task,
    both_passes,
    channels_last,
    check,
    deterministically,
    each_workload,
    time_ms,
)
from .workloads import Workload

FLUSH_BYTES = 2**28  # more than any card's L2
REPLAYS_IN_A_ROUND = 5


def _waits_for_the_gpu(task: measure.Task) -> bool:
    torch.cuda.set_sync_debug_mode("error")
    try:
        task()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


def _captured(task: measure.Task, device: str) -> measure.Task:
    """A call that waits for the GPU cannot be captured, and is timed with its waits."""
    task()
    if device == "cpu" or _waits_for_the_gpu(task):
        return task
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        task()
    return graph.replay


def _cold_ms(tasks: Mapping[str, measure.Task], options: Namespace) -> dict[str, float]:
    replay = {who: _captured(task, options.device) for who, task in tasks.items()}
    if options.rehearse:
        return time_ms(replay, options)
    ballast = torch.ones(FLUSH_BYTES // 4, device=options.device)
    times: dict[str, list[float]] = {who: [] for who in tasks}
    for _ in range(options.rounds * REPLAYS_IN_A_ROUND):
        for who in tasks:
            ballast.sum()  # a write would leave dirty lines for the kernel to pay for
            times[who].append(measure.seconds_per_call(replay[who], 1, options.device))
    return {who: statistics.median(each) * 1e3 for who, each in times.items()}


def _time_passes(
    name: str, workload: Workload, maps: Sequence[Tensor], options: Namespace
) -> dict[str, float]:
    peer = workload.torch_peer
    calls = {"ours": workload.ours} | ({"peer": peer} if peer else {})
    cotangent = torch.randn_like(workload.ours(*maps))
    tasks = both_passes(calls, maps, cotangent)
    tasks["deterministic"] = partial(deterministically, tasks["ours back"])
    if peer:
        # In float32: the peers round their boxes to the map's dtype.
        wide = [each.float() for each in maps]
        check(name, [tasks["ours"]()], [peer(*wide)], workload.mismatch)
        gradients = backward_task(peer, wide, cotangent.float())()
        for who in ("ours back", "deterministic"):
            check(f"{name}, {who}", tasks[who](), gradients, workload.mismatch)
    return _cold_ms(tasks, options)


def _time_forward(name: str, workload: Workload, options: Namespace) -> dict[str, float]:
    calls = {"ours": workload.ours, "peer": workload.torch_peer}
    tasks = {who: partial(call, *workload.maps) for who, call in calls.items()}
    check(name, [tasks["ours"]()], [tasks["peer"]()], workload.mismatch, workload.tolerance)
    return _cold_ms(tasks, options)


def replays(options: Namespace) -> None:
    if options.device == "cuda":
        # A backward pass runs on the stream of its forward, and the default one cannot capture.
        torch.cuda.set_stream(torch.cuda.Stream())
    titles = "forward ms", "peer", "backward ms", "peer", "cost deterministic"
    markdown.header("Replays", *titles, "float16 channels_last: peer forward", "backward")
    for name, workload in each_workload(options):
        if not workload.differentiable:
            ms = _time_forward(name, workload, options)
            markdown.row(name, ms["ours"], markdown.ratio(ms["peer"], ms["ours"]), *[""] * 5)
            continue
        ms = _time_passes(name, workload, workload.maps, options)
        halves = [channels_last(each.half()) for each in workload.maps]
        half = _time_passes(f"{name}, float16", workload, halves, options)
        markdown.row(
            name,
            ms["ours"],
            markdown.ratio(ms.get("peer"), ms["ours"]),
            ms["ours back"],
            markdown.ratio(ms.get("peer back"), ms["ours back"]),
            markdown.ratio(ms["deterministic"], ms["ours back"]),
            markdown.ratio(half.get("peer"), half["ours"]),
            markdown.ratio(half.get("peer back"), half["ours back"]),
        )
