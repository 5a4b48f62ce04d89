"""Finds the system's C++ compiler."""

import functools
import os
import platform
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

WINDOWS = sys.platform == "win32"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    machine: str  # that it builds for: "x86_64", "aarch64" or "other"
    system: str = sys.platform  # that it builds for, in the words of `sys.platform`

    @property
    def is_zig(self) -> bool:
        return Path(self.command[0]).stem == "zig"

    @property
    def is_msvc(self) -> bool:
        return Path(self.command[-1]).stem.lower() in ("cl", "clang-cl")


def split_words(text: str) -> list[str]:
    """As a shell would, but on Windows a backslash is part of a path."""
    return shlex.split(text.replace("\\", "\\\\") if WINDOWS else text)


def target_machine() -> str:
    name = f"{os.environ.get('ARCHFLAGS') or platform.machine()}".lower()
    is_x86, is_arm = (
        any(word in name for word in words) for words in (("x86_64", "amd64"), ("aarch64", "arm64"))
    )
    return "other" if is_x86 == is_arm else "x86_64" if is_x86 else "aarch64"


def _visual_studio_target() -> str:
    return "arm64" if target_machine() == "aarch64" else "x64"


def _enter_visual_studio() -> None:
    """Sets the variables of a developer prompt, so that users need not open one."""
    programs = Path(os.environ.get("PROGRAMFILES(X86)", ""))
    vswhere = programs / "Microsoft Visual Studio" / "Installer" / "vswhere.exe"
    if not vswhere.is_file():
        return
    target = _visual_studio_target()
    tools = "Microsoft.VisualStudio.Component.VC.Tools." + (
        "x86.x64" if target == "x64" else "ARM64"
    )
    query = [str(vswhere), "-latest", "-products", "*", "-requires", tools]
    query += ["-find", r"VC\Auxiliary\Build\vcvarsall.bat"]
    for script in subprocess.check_output(query, text=True).splitlines()[:1]:
        listing = subprocess.check_output(f'cmd /u /c ""{script}" {target} >nul && set"')
        for line in listing.decode("utf-16le").splitlines():
            name, _, value = line.partition("=")
            if name and value:
                os.environ[name] = value


def _usable(program: str) -> str | None:
    """Its path, unless it only looks like a compiler that suits torch."""
    path = shutil.which(program)
    if path and WINDOWS and Path(path).stem.lower() == "cl":
        # Its folder is named after what it builds for, and the default prompt's is 32-bit.
        return path if Path(path).parent.name.lower() == _visual_studio_target() else None
    if path and sys.platform == "darwin" and path.startswith("/usr/bin/"):
        # Without the command-line tools, these only ask to install them.
        tools = subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True, text=True)
        return path if tools.returncode == 0 and os.path.isdir(tools.stdout.strip()) else None
    return path


@functools.cache
def find_system_compiler() -> Compiler | None:
    if WINDOWS and not _usable("cl"):
        _enter_visual_studio()
    chosen = os.environ.get("CXX")
    for name in [chosen] if chosen else ["cl"] if WINDOWS else ["c++", "g++", "clang++"]:
        program, *arguments = [name] if shutil.which(name) else split_words(name)
        if path := _usable(program):
            return Compiler((path, *arguments), target_machine())
    return None
