"""What the platforms share: their packages, and a library built for them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from build_tools import libraries, zig
from build_tools.environments import Torch
from build_tools.ninja import Build
from build_tools.package import LeftOut, write_record

from ..common import conda_environment, run

PYTHON = "3.11"

# The peers' recorded outputs, the kernels for bytes, and every kind of failure inside the library.
SHORT_TESTS = (
    "tests/backends/test_recorded.py",
    "tests/backends/native/test_native_ops.py",
    "tests/backends/native/test_failures.py",
    "tests/backends/native/test_fixed_point.py",
    "tests/backends/test_copies.py",
)


@dataclass(frozen=True)
class Job:
    folder: Path
    torch: str | None  # a version, or None for the platform's default
    brief: bool
    tests: Sequence[str] | None

    def torch_requirement(self, default: str | None = None) -> str:
        version = self.torch or default
        return f"torch=={version}" if version else "torch"


def conda_python(job: Job, platform: str, **variables: str) -> Path:
    """The prefix of another platform's Python."""
    prefix = job.folder / "python"
    if not prefix.exists():
        conda_environment(prefix, f"--platform={platform}", f"python={PYTHON}", **variables)
    return prefix


def install_wheels(target: Path, platform: str, *requirements: str) -> None:
    """With uv, since pip would read the markers of dependencies as this machine's."""
    where = f"--python-platform={platform}", f"--python-version={PYTHON}", f"--target={target}"
    uv = sys.executable, "-m", "uv"
    run(*uv, "pip", "install", "--quiet", "--only-binary=:all:", *where, *requirements)


def zig_build(job: Job, machine: str, system: str) -> Build:
    compiler = zig.find_zig(machine, system) or sys.exit(f"install {zig.REQUIREMENT} first")
    return Build(job.folder / "build", compiler)


def build_cpu_library(build: Build, torch: Torch) -> dict[str, str]:
    """Returns the variable that has a checkout load it."""
    library = libraries.add_cpu_library(build, torch)
    build.run()
    write_record(library.parent, {"cuda": LeftOut("no_fit_nvcc", "this is a cross-build")})
    return {"_ROI_OPS_LIBRARIES": str(library.parent)}
