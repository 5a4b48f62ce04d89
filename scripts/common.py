"""What the scripts share."""

import os
import shlex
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


def conda_environment(folder: Path, *packages: str, **variables: str) -> Path:
    """From conda-forge, by micromamba."""
    channel = "--override-channels", "--channel", "conda-forge"
    create = "micromamba", "create", "--quiet", "--yes", "--prefix", folder
    run(*create, *channel, *packages, **variables)
    return folder


def new_environment(folder: Path, python: str = sys.executable) -> Path:
    """Returns its interpreter."""
    run(python, "-m", "venv", "--clear", folder)
    return folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
