"""Native code that only the tests need, built on demand under build/tests."""

import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

from build_tools import libraries
from build_tools.environments import find_torch
from build_tools.ninja import Build
from build_tools.toolchain import find_cpu_compiler

ROOT = Path(__file__).resolve().parents[1]
NATIVE = ROOT / "tests" / "csrc"


@contextlib.contextmanager
def building(name, compiler=None):
    """Yields a Build and runs it, one process at a time."""
    import fcntl

    folder = ROOT / "build" / "tests" / name
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        build = Build(folder, compiler or find_cpu_compiler())
        yield build
        build.run()


def cuda_kernels():
    """The sources that need nothing of CUDA but what cuda_on_host.h stands in for."""
    return [path for path in sorted(libraries.CSRC.glob("cuda/*.cu")) if path.stem != "status"]


def add_cuda_on_host(build, extra=("-O1",)):
    torch = find_torch()
    flags = [*libraries.compile_flags(build, torch), f"-I{NATIVE}", *extra]
    kernels = cuda_kernels()
    objects = [build.compile(f"host_{path.stem}", path, [*flags, "-xc++"]) for path in kernels]
    objects += [build.compile(path.stem, path, flags) for path in NATIVE.glob("cuda_on_host*.cpp")]
    return build.link("cuda_on_host.so", objects, [*libraries.link_flags(build, torch), *extra])


@functools.cache
def cuda_on_host():
    if prebuilt := os.environ.get("ROI_OPS_TEST_CUDA_ON_HOST"):  # by scripts/sanitize.py
        return prebuilt
    with building("cuda_on_host") as build:
        return str(add_cuda_on_host(build))


@functools.cache
def geometry_module():
    import pybind11

    with building(f"geometry_{sys.implementation.cache_tag}") as build:
        includes = ["-isystem", pybind11.get_include(), "-isystem", sysconfig.get_path("include")]
        flags = [*libraries.compile_flags(build), *includes, "-O1"]
        objects = [build.compile("geometry", NATIVE / "geometry_module.cpp", flags)]
        lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        path = build.link("geometry.so", objects, ["-shared", *lookup])
    spec = importlib.util.spec_from_file_location("geometry", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
