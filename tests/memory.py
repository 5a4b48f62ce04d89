"""Measures memory on Linux, in a process where no other test has left threads or a heap."""

import ctypes
import functools
import importlib
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from roi_ops._backends import choice

from .conftest import implementation_of

MB = 10**6
PR_SET_THP_DISABLE, M_MMAP_THRESHOLD = 41, -3


def resident(field="VmRSS"):
    ctypes.CDLL(None).malloc_trim(0)
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def extra_bytes(task):
    """Beyond the result, and beyond the code of libraries that the task is the first to run."""
    before, code_before = resident(), resident("RssFile")
    Path("/proc/self/clear_refs").write_text("5")
    result = task()
    code = resident("RssFile") - code_before
    return resident("VmHWM") - before - code - result.nbytes


def _run(module, name, arguments):
    libc = ctypes.CDLL(None)
    # Huge pages would round each block up by as much as 4 MB, whenever the system has some free.
    libc.prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    libc.mallopt(M_MMAP_THRESHOLD, MB)  # with a fixed one, glibc holds on to no freed tensor
    torch.set_num_threads(1)
    torch.manual_seed(0)
    backend = arguments["backend"].name if "backend" in arguments else arguments.get("cpu_kernels")
    if backend:
        choice.chosen[torch.device("cpu")] = implementation_of(backend)
    getattr(importlib.import_module(module), name).__wrapped__(**arguments)


def in_own_process(test):
    """Forked from a server that has done nothing but import, which makes it quick to start."""

    @functools.wraps(test)
    def wrapper(**arguments):
        context = multiprocessing.get_context("forkserver")
        # The first backward pass would import the last of these, which takes 30 MB.
        context.set_forkserver_preload([test.__module__, "torch.fx.experimental.symbolic_shapes"])
        with ProcessPoolExecutor(1, mp_context=context) as process:
            process.submit(_run, test.__module__, test.__name__, arguments).result()

    return wrapper
