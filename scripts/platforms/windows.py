"""Windows on x86-64, with its own Python and torch, under Wine."""

import shutil
import subprocess
from pathlib import Path

from build_tools import libraries
from build_tools.compiler import target_machine
from build_tools.environments import Torch, torch_in
from build_tools.ninja import Build
from tests import native_builds

from ..common import ROOT, run
from . import zig_for_wine
from .setup import SHORT_TESTS, Job, build_cpu_library, conda_python, install_wheels, zig_build

# Wine ignores Windows' own limits on memory, and a test needs the address space to end somewhere.
_ADDRESS_SPACE = 256 << 30


def _as_windows_path(path: Path | str) -> str:
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, job: Job) -> None:
        self.prefix = conda_python(job, "win-64")
        self.packages = self.prefix / "Lib" / "site-packages"
        self.variables = {
            "WINEPREFIX": str(job.folder / "wine"),
            "WINEDEBUG": "-all",
            "WINEPATH": _as_windows_path(self.prefix / "Library" / "bin"),
            # No offer to download Mono or Gecko, and Microsoft's C runtime in place of Wine's.
            "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase,vcruntime140,vcruntime140_1,msvcp140=n,b",
            "KMP_AFFINITY": "disabled",  # OpenMP would ask Wine what it cannot answer
            "LC_ALL": "C.UTF-8",  # for the names of files
        }

    def install(self, *requirements: str) -> None:
        install_wheels(self.packages, "windows", *requirements)

    def python(self, *arguments: object, cwd: Path = ROOT, **variables: str) -> None:
        # Under Wine, Python starts only if its output is a pipe.
        piped = "bash", "-o", "pipefail", "-c", '"$@" 2>&1 </dev/null | cat', "bash"
        wine = "prlimit", f"--as={_ADDRESS_SPACE}", "wine", self.prefix / "python.exe"
        run(*piped, *wine, *arguments, cwd=cwd, **self.variables, **variables)

    def pytest(self, *arguments: str, cwd: Path = ROOT, **variables: str) -> None:
        options = "-q", "--backends=cpu,portable", "-m", "not cuda and not toolchain"
        self.python("-m", "pytest", *options, *arguments, cwd=cwd, **variables)


def _add_cuda_sources(build: Build, torch: Torch) -> None:
    """nvcc builds these, but Windows' headers can break them for any compiler."""
    flags = [*libraries.compile_flags(build, torch), f"-I{native_builds.NATIVE}", "-O0"]
    build.compile("cuda_ops", libraries.CSRC / "torch/cuda_ops.cpp", [*flags, "-DUSE_CUDA"])
    for source in native_builds.cuda_kernels():
        build.compile(f"cuda_{source.stem}", source, [*flags, "-xc++"])


def _cross_build_and_test(job: Job, wine: Wine) -> None:
    wine.install(job.torch_requirement(), "numpy", "pytest")
    build, torch = zig_build(job, "x86_64", "win32"), torch_in(wine.packages)
    _add_cuda_sources(build, torch)
    library = build_cpu_library(build, torch)
    if target_machine() != "x86_64":
        print("Every source compiles for Windows. Wine needs an x86-64 machine, so nothing ran.")
        return
    library = {name: _as_windows_path(folder) for name, folder in library.items()}
    wine.python("-m", "roi_ops", "--require", "cpu", **library)
    wine.pytest(*(job.tests or SHORT_TESTS), **library)


def _copy_of_the_tree(folder: Path) -> Path:
    """With the files that git tracks or would track. An earlier build in it stays."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, folder / name)
    return folder


def _install_and_test(job: Job, wine: Wine) -> None:
    """As a user would, from a folder whose name has tripped other packages."""
    test_needs = "--requirements", str(ROOT / "pyproject.toml"), "--extra", "test"
    wine.install(job.torch_requirement(), "pip", *test_needs)
    clone = _copy_of_the_tree(job.folder / "roi ops für Windows")
    wheels = job.folder / "wheels"
    if not wheels.exists():
        zig_for_wine.make_wheel(zig_build(job, "x86_64", "win32"), wheels)
    install = "-m", "pip", "install", "--verbose", "."
    wine.python(*install, cwd=clone, PIP_FIND_LINKS=_as_windows_path(wheels))
    wine.python("-m", "roi_ops", "--require", "cpu", cwd=clone)
    wine.pytest(*(job.tests or ["-n2", "--thorough"]), cwd=clone)


def check(job: Job) -> None:
    (_cross_build_and_test if job.brief else _install_and_test)(job, Wine(job))
