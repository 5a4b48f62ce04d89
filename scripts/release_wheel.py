"""Builds this platform's release wheel, and checks that it installs and loads with no compiler.

Needs torch, `build` and micromamba; on Linux also auditwheel and patchelf. On Windows torch must be
a CUDA build.
"""

import argparse
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from .common import ROOT, conda_environment, run

# 12.9 knows the cards from 6.0 to 12.0, and its static runtime suits the drivers of CUDA 12 and 13.
NVCC = "cuda-nvcc-impl=12.9", "cuda-cudart-static=12.9"
# As torch's own wheels. A later GCC would need a newer libstdc++ than that allows.
GLIBC, GCC = "2.28", "10"
# torch's headers use string streams, whose constructors that libstdc++ lacks. This builds them in.
OWN_TEMPLATES = """\
#include <bits/c++config.h>
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE 0
"""
MACHINE = platform.machine()
# Jetson cards need a build of their own, so Arm gets none.
WITH_CUDA = sys.platform != "darwin" and MACHINE in ("x86_64", "AMD64")


def toolchain(folder: Path) -> dict[str, str]:
    """Installs the compilers, and returns the build's environment variables."""
    if sys.platform == "darwin":
        return {
            "ROI_OPS_CUDA": "0",
            "ARCHFLAGS": f"-arch {MACHINE}",
            "MACOSX_DEPLOYMENT_TARGET": "11.0",
            "_PYTHON_HOST_PLATFORM": f"macosx-11.0-{MACHINE}",
        }
    variables = {"ROI_OPS_CUDA": str(int(WITH_CUDA)), "TORCH_CUDA_ARCH_LIST": ""}
    variables["CUDA_VISIBLE_DEVICES"] = "-1"  # or it would be built for this machine's cards
    if sys.platform == "win32":
        return variables | {"CUDA_HOME": str(conda_environment(folder, *NVCC) / "Library")}
    target = "linux-64" if MACHINE == "x86_64" else f"linux-{MACHINE}"
    packages = f"gxx_impl_{target}={GCC}", f"sysroot_{target}={GLIBC}", *NVCC * WITH_CUDA
    compiler = conda_environment(folder, *packages) / "bin" / f"{MACHINE}-conda-linux-gnu-g++"
    header = folder / "own_templates.h"
    header.write_text(OWN_TEMPLATES)
    variables |= dict.fromkeys(("CXXFLAGS", "NVCC_APPEND_FLAGS"), f"-include {header}")
    return variables | {"CUDA_HOME": str(folder), "CXX": str(compiler)}


def build(folder: Path) -> Path:
    run(sys.executable, "-m", "build", "--quiet", "--sdist", "--outdir", folder, ROOT)
    pip = sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-cache-dir"
    run(*pip, "-w", folder, *folder.glob("*.tar.gz"), **toolchain(folder / "toolchain"))
    (wheel,) = folder.glob("*.whl")
    if sys.platform == "linux":
        # torch's libraries are the user's, so they stay out.
        tag = f"manylinux_{GLIBC.replace('.', '_')}_{MACHINE}"
        options = "--exclude", "libtorch*.so", "--only-plat", "--plat", tag
        run("auditwheel", "repair", *options, "-w", folder / "repaired", wheel)
        (wheel,) = folder.glob("repaired/*.whl")
    return wheel


def check(wheel: Path, interpreters: list[Path], folder: Path) -> None:
    bare = {"PATH": str(folder), "PYTHONPATH": str(folder)}
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, wheel, **bare)
    for python in interpreters:
        required = "cpu", *["cuda"] * WITH_CUDA
        run(python.absolute(), "-m", "roi_ops", "--require", *required, cwd=folder, **bare)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "wheelhouse")
    parser.add_argument(
        "--check-with",
        nargs="+",
        type=Path,
        default=[Path(sys.executable)],
        metavar="PYTHON",
        help="interpreters that have torch and numpy (default: this one)",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        wheel = build(Path(name))
        check(wheel, options.check_with, Path(name) / "installed")
        options.out.mkdir(parents=True, exist_ok=True)
        print(f"{shutil.copy(wheel, options.out)}: {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
