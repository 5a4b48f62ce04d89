"""Finds nvcc, and chooses the cards to compile for."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .compiler import WINDOWS
from .environments import Torch, pip_toolkits

OLDEST_NVCC = 12
OLDEST_CARD = 60  # the first with atomic additions of float64

# Machine code for x.0 runs on every x.y card. The driver compiles PTX for any later card.
COMMON_CARDS = (60, 70, 75, 80, 90, 100, 110, 120)
# The kernels' source changes only at these: constant parameters, and vector atomics.
_FEATURE_LEVELS = (60, 70, 90)
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # the driver's numbers for these attributes
CARD_NAMES = {
    "Kepler": "3.5",
    "Maxwell": "5.2",
    "Pascal": "6.0 6.1",
    "Volta": "7.0",
    "Turing": "7.5",
    "Ampere": "8.0 8.6",
    "Ada": "8.9",
    "Hopper": "9.0",
    "Blackwell": "10.0 12.0",
}


@dataclass(frozen=True)
class Nvcc:
    path: str
    major: int = 0
    architectures: tuple[int, ...] = ()
    fault: str | None = None


def _describe(path: str) -> Nvcc:
    def ask(option: str) -> str:
        return subprocess.check_output([path, option], text=True, errors="replace", timeout=60)

    try:
        release = re.search(r"release ((\d+)\S*\d)", ask("--version"))
        if release is None:
            return Nvcc(path, fault="gives no version")
        if int(release[2]) < OLDEST_NVCC:
            return Nvcc(path, fault=f"is of CUDA {release[1]}, older than {OLDEST_NVCC}")
        cards = {int(number) for number in re.findall(r"compute_(\d+)", ask("--list-gpu-arch"))}
    except (OSError, subprocess.SubprocessError) as error:
        return Nvcc(path, fault=f"does not run ({error})")
    return Nvcc(path, int(release[2]), tuple(sorted(n for n in cards if n >= OLDEST_CARD)))


def find_nvccs(torch: Torch) -> list[Nvcc]:
    """In the order to try them: those of torch's CUDA major first. CUDA_HOME rules out others."""
    system = os.environ.get("CUDA_PATH"), *sorted(Path("/usr/local").glob("cuda*"), reverse=True)
    folders = [None, *(f"{home}/bin" for home in (*pip_toolkits(), *system) if home)]
    if home := os.environ.get("CUDA_HOME"):
        folders = [f"{home}/bin"]
    paths = filter(None, (shutil.which("nvcc", path=folder) for folder in folders))
    distinct: dict[str, str] = {}
    for path in paths:
        distinct.setdefault(os.path.realpath(path), path)
    wanted_major = torch.cuda[0] if torch.cuda else None
    return sorted(map(_describe, distinct.values()), key=lambda nvcc: nvcc.major != wanted_major)


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if WINDOWS else "libcuda.so.1")
    except OSError:
        return None


def has_driver() -> bool:
    return _driver() is not None


def cards_present() -> list[int]:
    """Their compute capabilities, such as 86. A login node may have a driver and no card."""
    driver, count = _driver(), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    cards = set()
    for index in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        cards.add(10 * major.value + minor.value)
    return sorted(cards)


class _Code(NamedTuple):
    card: int
    is_ptx: bool = False
    suffix: str = ""  # "a" or "f", for code that runs on fewer cards


def _requested_codes(nvcc: Nvcc, requested: str) -> list[_Code]:
    for name, numbers in CARD_NAMES.items():
        requested = requested.replace(name, numbers)
    codes = []
    for entry in re.findall(r"[^;,\s]+", requested):
        match = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", entry)
        if not match:
            raise ValueError(
                f"TORCH_CUDA_ARCH_LIST has {entry!r}, expected the form 8.6 or 9.0+PTX"
            )
        card = int(match[1] + match[2])
        if card in nvcc.architectures:
            codes.append(_Code(card, suffix=match[3]))
            if match[4]:
                codes.append(_Code(card, is_ptx=True))
        else:  # container images set this list for their own toolkit
            print(f"roi-ops: leaving out {entry}, which {nvcc.path} cannot build", file=sys.stderr)
    return codes


def _default_codes(nvcc: Nvcc) -> list[_Code]:
    if present := [card for card in cards_present() if card in nvcc.architectures]:
        return [*map(_Code, present), _Code(nvcc.architectures[0], is_ptx=True)]
    common = [card for card in COMMON_CARDS if card in nvcc.architectures]
    return [*map(_Code, common), _Code(_source_for(nvcc, common[-1]), is_ptx=True)]


def _source_for(nvcc: Nvcc, card: int) -> int:
    """The oldest card whose PTX has all that the kernels use on this one."""
    level = max(each for each in _FEATURE_LEVELS if each <= card)
    return min(each for each in nvcc.architectures if each >= level)


def architecture_flags(nvcc: Nvcc, requested: str | None) -> list[str]:
    """`requested` is a TORCH_CUDA_ARCH_LIST, such as "8.0;9.0+PTX".

    Most of nvcc's time goes into making PTX, so cards share theirs where they can.
    """
    listed = _requested_codes(nvcc, "" if requested in (None, "native") else str(requested))
    by_source: dict[int, dict[str, None]] = {}
    for card, is_ptx, suffix in listed or _default_codes(nvcc):
        source = _source_for(nvcc, card)
        code = f"compute_{source}" if is_ptx else f"sm_{card}{suffix}"
        by_source.setdefault(source, {})[code] = None
    return [
        f"-gencode=arch=compute_{source},code=[{','.join(codes)}]"
        for source, codes in by_source.items()
    ]
