"""What the scripts share."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command: object, cwd: Path = ROOT, **environment: str) -> None:
    """Ends the script if the command fails."""
    words = [str(word) for word in command]
    print("+", shlex.join(words), flush=True)
    if code := subprocess.run(words, cwd=cwd, env=os.environ | environment).returncode:
        sys.exit(f"that command failed with status {code}")


def stage_packages(folder: Path) -> Path:
    """Copies the Python sources to `folder`, for PYTHONPATH. Returns the empty library folder."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(ROOT / "src", folder, ignore=shutil.ignore_patterns("_lib", "*.egg-info"))
    libraries = folder / "roi_ops" / "_lib"
    libraries.mkdir()
    (libraries / "not_built.json").write_text("{}")
    return libraries


def conda_environment(folder: Path, *packages: str) -> Path:
    """From conda-forge, by micromamba."""
    channel = "--override-channels", "--channel", "conda-forge"
    run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, *channel, *packages)
    return folder


def new_environment(folder: Path, python: str = sys.executable) -> Path:
    """Returns its interpreter."""
    run(python, "-m", "venv", "--clear", folder)
    return folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
