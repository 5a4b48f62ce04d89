"""Sets a platform up from packages, builds for it with Zig, and tests it there.

Needs Linux on x86-64, micromamba, and the package's `platforms` extra. Windows also needs Debian's
wine and wine64, and Arm its qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross.
"""

import argparse
from pathlib import Path

from ..common import ROOT
from . import arm, linux, macos, windows
from .setup import Job

PLATFORMS = {"windows": windows, "arm": arm, "macos": macos, "linux": linux}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.platforms", description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("--brief", action="store_true", help="the short check that CI runs")
    parser.add_argument("--torch", metavar="VERSION", help="default: the newest, or 2.10.0 on Arm")
    parser.add_argument(
        "--folder",
        type=Path,
        default=ROOT / "build" / "platforms",
        help="keeps the environments from run to run",
    )
    parser.add_argument("--tests", nargs=argparse.REMAINDER, help="for pytest, in place of ours")
    options = parser.parse_args()
    job = Job(
        folder=options.folder.resolve() / f"{options.platform}-{options.torch or 'default'}",
        torch=options.torch,
        brief=options.brief,
        tests=options.tests,
    )
    job.folder.mkdir(parents=True, exist_ok=True)
    PLATFORMS[options.platform].check(job)


if __name__ == "__main__":
    main()
