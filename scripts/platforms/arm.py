"""Linux on AArch64, with its own Python and torch, under qemu. That shows values, not speed."""

from build_tools.environments import torch_in

from ..common import run
from .setup import (
    PYTHON,
    SHORT_TESTS,
    Job,
    build_cpu_library,
    conda_python,
    install_wheels,
    zig_build,
)

# PyPI's later releases for Arm bring gigabytes of CUDA.
_CPU_TORCH = "2.10.0"

_SAMPLE = (
    *SHORT_TESTS,
    "tests/backends/test_properties.py",
    "tests/backends/test_integers.py",
    "tests/backends/test_reference.py",
    "tests/backends/test_odd_input.py",
    "tests/api/test_masks.py",
)


def check(job: Job) -> None:
    prefix = conda_python(job, "linux-aarch64", CONDA_OVERRIDE_GLIBC="2.28")
    packages = prefix / "lib" / f"python{PYTHON}" / "site-packages"
    needs = job.torch_requirement(_CPU_TORCH), "numpy", "pytest", "hypothesis"
    install_wheels(packages, "aarch64-manylinux_2_28", *needs)
    library = build_cpu_library(zig_build(job, "aarch64", "linux"), torch_in(packages))
    # An old core, so that a newer instruction would fail. torch itself does not run on ARMv8.0.
    qemu = "qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"
    python = *qemu, prefix / "bin" / "python"
    # A slow test may start another Python, which this machine could not run.
    markers = "not slow and not toolchain and not cuda"
    if job.brief:  # The generic kernels are the same source on every processor.
        markers += " and not twin"
    options = "-q", "--backends=cpu", "-m", markers
    tests = job.tests or (SHORT_TESTS if job.brief else _SAMPLE)
    run(*python, "-m", "pytest", *options, *tests, OMP_NUM_THREADS="1", **library)
