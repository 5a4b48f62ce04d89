"""Finds torch's headers, a C++ compiler and nvcc."""

import functools
import os
import platform
import re
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

WINDOWS = sys.platform == "win32"


@dataclass(frozen=True)
class Torch:
    root: Path
    version: tuple[int, int]
    cuda_major: int | None


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    machine: str

    @property
    def is_msvc(self) -> bool:
        return Path(self.command[-1]).stem.lower() in ("cl", "clang-cl")


@dataclass(frozen=True)
class Nvcc:
    path: str
    major: int
    architectures: tuple[int, ...]


def _package_folders() -> Iterator[Path]:
    """Includes the environment being installed into, which build isolation hides from import."""
    yield from map(Path, sys.path)
    yield Path(sysconfig.get_path("platlib"))
    yield from map(Path, site.getsitepackages())
    if site.ENABLE_USER_SITE is not False:
        yield Path(site.getusersitepackages())
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield from Path(prefix).glob("Lib/site-packages" if WINDOWS else "lib/*/site-packages")


def find_torch() -> Torch | None:
    for folder in _package_folders():
        root = folder.resolve() / "torch"
        if (root / "version.py").is_file() and (root / "include").is_dir():
            text = (root / "version.py").read_text()
            version = re.search(r"__version__ = .(\d+)\.(\d+)", text)
            cuda = re.search(r"^cuda\b.*= .(\d+)\.", text, re.MULTILINE)
            if version:
                major = int(cuda[1]) if cuda else None
                return Torch(root, (int(version[1]), int(version[2])), major)
    return None


def _target_machine() -> str:
    name = f"{os.environ.get('ARCHFLAGS') or platform.machine()}".lower()
    is_x86, is_arm = (
        any(word in name for word in words) for words in (("x86_64", "amd64"), ("aarch64", "arm64"))
    )
    return "other" if is_x86 == is_arm else "x86_64" if is_x86 else "aarch64"


def _enter_visual_studio() -> None:
    """Sets the variables of a developer prompt, so that users need not open one."""
    programs = Path(os.environ.get("PROGRAMFILES(X86)", ""))
    vswhere = programs / "Microsoft Visual Studio" / "Installer" / "vswhere.exe"
    if not vswhere.is_file():
        return
    query = [
        str(vswhere),
        "-latest",
        "-products",
        "*",
        "-find",
        r"VC\Auxiliary\Build\vcvarsall.bat",
    ]
    for script in subprocess.check_output(query, text=True).splitlines()[:1]:
        target = "arm64" if _target_machine() == "aarch64" else "x64"
        listing = subprocess.check_output(f'cmd /u /c ""{script}" {target} >nul && set"')
        for line in listing.decode("utf-16le").splitlines():
            name, _, value = line.partition("=")
            if name and value:
                os.environ[name] = value


@functools.cache
def find_compiler() -> Compiler | None:
    if WINDOWS and not shutil.which("cl"):
        _enter_visual_studio()
    chosen = os.environ.get("CXX")
    for name in [chosen] if chosen else ["cl"] if WINDOWS else ["c++", "g++", "clang++"]:
        program, *arguments = [name] if shutil.which(name) else shlex.split(name)
        if path := shutil.which(program):
            return Compiler((path, *arguments), _target_machine())
    return None


def _describe_nvcc(path: str) -> Nvcc:
    release = re.search(r"release (\d+)", subprocess.check_output([path, "--version"], text=True))
    listing = subprocess.check_output([path, "--list-gpu-arch"], text=True)
    architectures = sorted({int(number) for number in re.findall(r"compute_(\d+)", listing)})
    return Nvcc(path, int(release[1]) if release else 0, tuple(architectures))


def find_nvcc(torch: Torch) -> Nvcc | None:
    """The one in CUDA_HOME if that is set; else one of torch's CUDA major if there is one."""
    home = os.environ.get("CUDA_HOME")
    homes = [os.environ.get("CUDA_PATH"), *sorted(Path("/usr/local").glob("cuda*"), reverse=True)]
    folders = [f"{home}/bin"] if home else [None, *(f"{each}/bin" for each in homes if each)]
    paths = [path for folder in folders if (path := shutil.which("nvcc", path=folder))]
    found = [_describe_nvcc(path) for path in paths]
    return min(found, key=lambda nvcc: nvcc.major != torch.cuda_major, default=None)
