"""Runs the CPU kernels, and the CUDA kernels on the host, under AddressSanitizer and UBSan.

Arguments go to pytest, such as `tests/backends/test_properties.py --cases 10000 -n 2`. Needs GCC.
"""

import subprocess
import sys

from build_tools import libraries
from build_tools.environments import find_torch
from build_tools.package import write_record
from tests import native_builds

from .common import run

FLAGS = (
    "-O1",
    "-g1",
    "-fsanitize=address,undefined,float-cast-overflow,bounds-strict",
    "-fno-sanitize-recover=all",
    "--param=asan-instrumentation-with-call-threshold=0",  # compiles much faster
    # These instrument every use of a pointer, which takes minutes to compile.
    "-fno-sanitize=vptr,null,object-size,alignment,pointer-overflow",
)
BRIEFLY = [
    "tests/backends/test_properties.py",
    "tests/backends/native/test_native_ops.py",
    "tests/backends/native/test_fixed_point.py",
    "tests/backends/test_copies.py",
    "tests/backends/test_pastes.py",
    "tests/api/test_masks.py",
    "tests/api/test_footprints.py",
]


def main() -> None:
    with native_builds.building("sanitized") as build:
        cpu = libraries.add_cpu_library(build, find_torch(), FLAGS)
        cuda_on_host = native_builds.add_cuda_on_host(build, FLAGS)
    write_record(cpu.parent, left_out={})
    # ASan must come first, and must find the C++ runtime to intercept exceptions.
    runtimes = [
        subprocess.check_output(
            [*build.compiler.command, f"-print-file-name={name}"], text=True
        ).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    # Capturing file descriptors would swallow the sanitizers' reports.
    options = ["-q", "--capture=sys", "--backends=cpu,cuda-on-host", "-m", "not slow and not cuda"]
    run(
        sys.executable,
        "-m",
        "pytest",
        *options,
        *(sys.argv[1:] or BRIEFLY),
        LD_PRELOAD=" ".join(runtimes),
        ASAN_OPTIONS="detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16",
        OMP_WAIT_POLICY="passive",
        _ROI_OPS_LIBRARIES=str(cpu.parent),
        ROI_OPS_TEST_CUDA_ON_HOST=str(cuda_on_host),
    )


if __name__ == "__main__":
    main()
