"""Installs the committed tree as users do, each way in a new environment, and runs it there."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .common import ROOT, new_environment, run

# Each way: its source, whether torch is there first, its compiler, and what the report must say.
WAYS = {
    "sdist": ("sdist", True, None, "instruction set"),
    "sdist-without-torch": ("sdist", False, None, "instruction set"),
    "git": ("git", True, None, "instruction set"),
    "git-without-torch": ("git", False, None, "instruction set"),
    "no-compiler": ("sdist", True, "no-such-compiler", "no C++ compiler was found"),
    "failing-compiler": ("sdist", True, "false", None),
}


def check(way: str, sdist: Path, folder: Path, torch: str) -> None:
    source, has_torch, compiler, expected = WAYS[way]
    python = new_environment(folder / "env")
    install = [python, "-m", "pip", "install", "--quiet"]
    if has_torch:
        run(*install, torch)
    target = sdist if source == "sdist" else f"git+{ROOT.as_uri()}"
    environment = os.environ | {"ROI_OPS_CUDA": "0"} | ({"CXX": compiler} if compiler else {})
    result = subprocess.run(
        [*install, "--no-cache-dir", target],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    if expected is None:
        passed = result.returncode != 0 and "compiling failed" in result.stderr
    else:
        if result.returncode == 0:
            result = subprocess.run(
                [python, "-m", "roi_ops"], cwd=folder, capture_output=True, text=True
            )
        passed = result.returncode == 0 and expected in result.stdout
    if not passed:
        sys.exit(f"{way} went wrong:\n{result.stdout}\n{result.stderr}")
    print(f"{way}: as expected", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--torch", default="torch", help="the requirement to install first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "build", "--quiet", "--sdist", "--outdir", folder, ROOT)
        for way in options.ways:
            check(way, next(folder.glob("*.tar.gz")), folder, options.torch)


if __name__ == "__main__":
    main()
