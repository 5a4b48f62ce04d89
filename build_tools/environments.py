"""Finds what Python environments hold: torch's headers, and pip's CUDA toolkit."""

import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# 2.10 is the first release whose stable interface has lists and parallel_for.
OLDEST_TORCH = (2, 10)


@dataclass(frozen=True)
class Torch:
    version: tuple[int, int]
    cuda: tuple[int, int] | None  # the version that it was built for
    headers: Path
    libraries: tuple[Path, ...]


def _site_packages(prefix: Path) -> Iterator[Path]:
    return prefix.glob("Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages")


def _own_folders() -> Iterator[Path]:
    """Includes the environment that pip installs into, which build isolation hides from import."""
    yield from map(Path, sys.path)
    yield Path(sysconfig.get_path("platlib"))
    yield from map(Path, site.getsitepackages())
    if site.ENABLE_USER_SITE is not False:
        yield Path(site.getusersitepackages())
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            yield from _site_packages(Path(prefix))


def _nearby_folders() -> Iterator[Path]:
    """uv builds in an environment of its own. The user's is an activated one, or a `.venv`."""
    start = Path(os.environ.get("PWD", ".")).absolute()
    activated = [Path(folder).parent for folder in os.get_exec_path()]
    for prefix in (*activated, *(folder / ".venv" for folder in (start, *start.parents))):
        if os.path.isfile(prefix / "pyvenv.cfg"):
            yield from _site_packages(prefix)


def torch_in(folder: Path) -> Torch | None:
    """The one in that folder of packages, which may be another platform's."""
    root = folder.resolve() / "torch"
    if not os.path.isfile(root / "version.py"):
        return None
    text = (root / "version.py").read_text()
    version = re.search(r"__version__ = .(\d+)\.(\d+)", text)
    cuda = re.search(r"^cuda\b.*= .(\d+)\.(\d+)", text, re.MULTILINE)
    # conda keeps the headers and some libraries under its prefix, which on Windows has Library/.
    homes = [root, *(home for each in root.parents[:4] for home in (each, each / "Library"))]
    home = next((each for each in homes if (each / "include/torch/csrc").is_dir()), None)
    if version is None or home is None:
        return None
    libraries = tuple(dict.fromkeys([root / "lib", home / "lib"]))
    return Torch(
        version=(int(version[1]), int(version[2])),
        cuda=(int(cuda[1]), int(cuda[2])) if cuda else None,
        headers=home / "include",
        libraries=libraries,
    )


def find_torch() -> Torch | None:
    """The user's. Failing that, any that is new enough will do: the binary suits them all."""
    own = filter(None, map(torch_in, _own_folders()))
    nearby = filter(None, map(torch_in, _nearby_folders()))
    return next(own, None) or next((each for each in nearby if each.version >= OLDEST_TORCH), None)


def pip_toolkits() -> list[Path]:
    folders = *_own_folders(), *_nearby_folders()
    return [home for folder in folders for home in folder.glob("nvidia/cu[0-9][0-9]")]
