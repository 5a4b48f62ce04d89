"""The commands that messages prescribe, for the installer and the source that this copy came by."""

import json
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse

import torch

_AFRESH = "--force-reinstall", "--no-deps", "--no-cache-dir"


def _installed(name: str) -> str:
    """A file of the installer's record."""
    found = (each.read_text(name) for each in metadata.distributions(name="roi-ops"))
    return next(filter(None, found), "").strip()


def _command(*arguments: str) -> str:
    words = [sys.executable, "-m", "pip", "install"]
    if _installed("INSTALLER") == "uv":  # whose environments have no pip
        words = ["uv", "pip", "install", "--python", sys.executable]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return f"`{join([*words, *arguments])}`"


def _origin() -> list[str]:
    """The arguments that install it again; none if that is unknown, or gone."""
    from urllib.request import url2pathname  # slow to import

    record = json.loads(_installed("direct_url.json") or "{}")
    url = record.get("url", "")
    if vcs := record.get("vcs_info"):
        return [f"{vcs['vcs']}+{url}@{vcs['commit_id']}"]
    if not url.startswith("file:"):
        return [url] if url else []
    path = url2pathname(urlparse(url).path)
    editable = ["-e"] if record.get("dir_info", {}).get("editable") else []
    return [*editable, path] if Path(path).exists() else []


def _run(origin: list[str]) -> str:
    where = "" if origin else " in a clone of roi-ops"
    return f"run {_command(*_AFRESH, *(origin or ['.']))}{where}"


def reinstall() -> str:
    return _run(_origin())


def rebuild() -> str:
    """Installing a wheel again would compile nothing."""
    return _run([each for each in _origin() if not each.endswith(".whl")])


def install(checkout: Path) -> str:
    return f"run {_command(str(checkout))}"


def build(code: str) -> str:
    """For a library that was left out, by the code that build_tools/package.py gave the cause."""
    if code == "unfit_torch":  # but no longer, or nothing would have looked for the library
        return rebuild()
    if code == "no_compiler":
        or_zig = "or with ROI_OPS_DOWNLOAD_COMPILERS unset so that the build fetches one"
        return f"with a C++17 compiler on the PATH, {or_zig}, {rebuild()}"
    # torch pins the toolkit's version, and the driver suits that one.
    major, minor = (torch.version.cuda or "13.0").split(".")[:2]
    version = f"{major}.{minor}" if int(major) >= 13 else "13.0"
    nvcc = f"run {_command(f'cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={version}.*')}"
    if int(major) < 13:
        nvcc = f"put nvcc 12 on the PATH, or with a driver from 580 and a card from 7.5 {nvcc}"
    host = "Visual Studio's C++ tools" if sys.platform == "win32" else "g++"
    first = {
        "no_host_compiler": f"install {host}, ",
        "unfit_cuda_home": "unset CUDA_HOME, ",
        "switched_off": "unset ROI_OPS_CUDA, ",
        "no_fit_nvcc": "",
    }
    return f"{first[code]}{nvcc}, then {rebuild()}"
