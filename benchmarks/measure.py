"""Time, memory and the memory floor."""

import ctypes
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import torch

from .workloads import Workload

Task = Callable[[], object]


def machine(device: str) -> str:
    name = platform.processor() or platform.machine()
    if device == "cuda":
        name = torch.cuda.get_device_name()
    elif sys.platform == "linux":
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        name = found[1] if found else name
    return f"{name}, torch {torch.__version__}, {torch.get_num_threads()} threads"


def seconds_per_call(task: Task, calls: int, device: str) -> float:
    if device == "cuda":
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(calls):
            task()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / calls
    begin = time.perf_counter()
    for _ in range(calls):
        task()
    return (time.perf_counter() - begin) / calls


def _page_faults() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _warm_up(task: Task, device: str) -> float:
    """Repeats a task until the heap stops growing, and returns its seconds."""
    quiet = 0
    for _ in range(16 if "MALLOC_MMAP_MAX_" in os.environ else 2):
        before = _page_faults()
        seconds = seconds_per_call(task, 1, device)
        quiet = quiet + 1 if _page_faults() == before else 0
        if quiet >= (3 if seconds < 0.4 else 1):  # one call may fit a hole that the next does not
            break
    return seconds


def median_ms(
    tasks: Mapping[str, Task], rounds: int, device: str, turn: float = 0.05
) -> dict[str, float]:
    """The contenders take turns. A turn repeats a quick task for about `turn` seconds.

    A task that takes under 0.4 s starts its turn with an untimed call, so that it does not pay for
    what the others did to the caches and the heap.
    """
    seconds = {name: _warm_up(task, device) for name, task in tasks.items()}
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds):
        for name, task in tasks.items():
            if seconds[name] < 0.4:
                seconds[name] = min(seconds[name], seconds_per_call(task, 1, device))
            times[name].append(seconds_per_call(task, max(1, int(turn / seconds[name])), device))
    return {name: statistics.median(each) * 1e3 for name, each in times.items()}


def _resident(field: str) -> int:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peak_bytes(task: Task, device: str = "cpu") -> float:
    """How far a task raises the memory in use, its result included. NaN where unknown."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        task()
        return torch.cuda.max_memory_allocated() - before
    if platform.libc_ver()[0] != "glibc":
        return float("nan")
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident("VmRSS")
    task()
    return _resident("VmHWM") - before


def floor_task(workload: Workload) -> Task:
    """Reads as many bytes as the boxes touch, and writes the output into memory already mapped."""
    maps = [each.detach().float().requires_grad_() for each in workload.maps]
    gradients = torch.autograd.grad((workload.reads_like or workload.ours)(*maps).sum(), maps)
    touched = sum(int(each.count_nonzero()) for each in gradients) * workload.maps[0].element_size()
    source = torch.ones(touched // 4, device=maps[0].device)
    output = torch.ones(workload.ours(*workload.maps).nbytes // 4, device=source.device)
    return lambda: (source.sum(), output.fill_(1))
