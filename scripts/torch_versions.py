"""Builds one wheel, and runs the tests on it under each given torch, without rebuilding.

A version is `2.10.0`, or `latest`, optionally with the Python to use: `2.10.0@python3.10`.
Prints a Markdown table at the end.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .common import ROOT, new_environment, run

DESCRIBE = "import platform, torch; print(torch.__version__, platform.python_version())"
TEST_NEEDS = [
    "hypothesis",
    "onnxruntime",
    "onnxscript",
    "opencv-python-headless",
    "pillow",
    "pytest",
    "pytest-xdist",
    "setuptools",
]


def works(*command: object) -> bool:
    return subprocess.run([str(word) for word in command], capture_output=True).returncode == 0


def check_version(
    version: str, wheel: Path, folder: Path, options: argparse.Namespace
) -> tuple[bool, str]:
    version, _, interpreter = version.partition("@")
    python = new_environment(folder, interpreter or sys.executable)
    pip = [sys.executable, "-m", "uv", "pip"] if options.uv else [python, "-m", "pip"]
    target = ["--quiet", "--python", python] if options.uv else ["--quiet"]
    run(
        *pip,
        "install",
        *target,
        "torch" if version == "latest" else f"torch=={version}",
        wheel,
        *TEST_NEEDS,
    )
    torch, python_version = subprocess.check_output([python, "-c", DESCRIBE], text=True).split()
    # Some builds of torch have no torchvision that imports beside them.
    has_peer = not options.no_torchvision and works(
        *pip, "install", *target, f"torch=={torch.split('+')[0]}", "torchvision"
    )
    if has_peer and not (has_peer := works(python, "-c", "import torchvision")):
        run(*pip, "uninstall", *target, *["--yes"] * (not options.uv), "torchvision")

    native = tuple(map(int, torch.split(".")[:2])) >= (2, 10)
    backends = "cpu,portable" if native else "portable"
    command = [python, "-m", "pytest", "-q", "-n2", "--thorough", f"--backends={backends}"]
    command += ["-m", options.markers]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    print(result.stdout[-20000:] if result.returncode else "", result.stderr, flush=True)
    summary = ", ".join(
        re.findall(r"\d+ (?:passed|failed|skipped|error)", result.stdout.splitlines()[-1])
    )
    row = f"| {torch} | {python_version} | {backends} | {'yes' if has_peer else 'no'} | {summary} |"
    print(row, flush=True)
    return result.returncode == 0, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("versions", nargs="+")
    parser.add_argument("--wheel", type=Path, help="use this wheel in place of building one")
    parser.add_argument("--uv", action="store_true", help="install with uv, which is faster")
    parser.add_argument("--no-torchvision", action="store_true")
    parser.add_argument("--markers", default="not toolchain and not cuda", help="for pytest's -m")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if options.wheel is None:
            run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT)
        wheel = (options.wheel or next(folder.glob("*.whl"))).resolve()
        results = [check_version(each, wheel, folder / "env", options) for each in options.versions]
    print("\n| torch | Python | Back ends | torchvision | Tests |\n|---|---|---|---|---|")
    print(*(row for _, row in results), sep="\n")
    sys.exit(not all(passed for passed, _ in results))


if __name__ == "__main__":
    main()
