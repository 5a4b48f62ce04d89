"""Zig as a C++ compiler. pip can install it, and it builds for every platform from any other."""

import importlib.util
import shutil
import sys
from pathlib import Path

from .compiler import Compiler, target_machine

# Zig changes much between releases, so this is the one that we test.
REQUIREMENT = "ziglang==0.17.*"

# The oldest systems that torch 2.10 runs on.
_SYSTEMS = {"linux": "linux-gnu.2.28", "win32": "windows-gnu", "darwin": "macos.11.0"}


def can_build_for(machine: str, system: str) -> bool:
    """These are also the platforms for which `ziglang` has wheels."""
    return machine in ("x86_64", "aarch64") and system in _SYSTEMS


def find_zig(machine: str | None = None, system: str = sys.platform) -> Compiler | None:
    """By default for this machine."""
    machine = machine or target_machine()
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None or not can_build_for(machine, system):
        return None
    program = shutil.which("zig", path=Path(package.origin).parent)
    # Without a target it would use every instruction that this processor has.
    target = f"--target={machine}-{_SYSTEMS[system]}"
    return Compiler((program, "c++", target), machine, system) if program else None
