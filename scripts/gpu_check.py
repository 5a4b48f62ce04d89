"""Builds for this machine's GPUs, then runs the GPU tests and the benchmark. Installs nothing.

Needs torch, torchvision, pytest, ninja and nvcc.
"""

import argparse
import os
import sys

import torch

from build_tools.package import build_package

from .common import ROOT, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "steps",
        nargs="*",
        help="any of tests, benchmark, memcheck and racecheck (default: the first two)",
    )
    steps = parser.parse_args().steps or ["tests", "benchmark"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "--backends=cuda"]
    sanitizer = [
        "compute-sanitizer",
        "--error-exitcode=1",
        "--kernel-name",
        "kns=roi_ops",
        "--tool",
    ]
    sanitized = [
        *pytest,
        "tests/backends/test_reference.py",
        "tests/api/test_masks.py",
        "tests/backends/test_recorded.py",
    ]
    commands = {
        "tests": pytest,
        "benchmark": [
            sys.executable,
            "-m",
            "benchmarks",
            "--device=cuda",
            "--rounds=3",
            "--tables",
            "forward",
            "backward",
            "formats",
        ],
        "memcheck": [*sanitizer, "memcheck", *sanitized],
        "racecheck": [*sanitizer, "racecheck", *sanitized],
    }
    if unknown := set(steps) - set(commands):
        parser.error(f"unknown steps: {sorted(unknown)}")
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU")

    cards = {
        "{}.{}".format(*torch.cuda.get_device_capability(i))
        for i in range(torch.cuda.device_count())
    }
    os.environ.update(ROI_OPS_CUDA="1", TORCH_CUDA_ARCH_LIST=";".join(sorted(cards)))
    folder = ROOT / "build" / "gpu"
    build_package(folder / "libraries", folder / "objects")
    os.environ["_ROI_OPS_LIBRARIES"] = str(folder / "libraries")
    run(sys.executable, "-m", "roi_ops", "--require", "cpu", "cuda")
    for step in steps:
        # memcheck sees a tensor's true bounds only without the caching allocator.
        uncached = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if step == "memcheck" else {}
        run(*commands[step], **uncached)


if __name__ == "__main__":
    main()
