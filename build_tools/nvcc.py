"""Finds nvcc, and chooses the cards to compile for."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from .compiler import WINDOWS
from .environments import Torch, pip_toolkits

OLDEST_NVCC = 12
OLDEST_CARD = 60  # the first with atomic additions of float64

# A binary for x.0 runs on every x.y card, and the newest also goes in as PTX for later cards.
COMMON_CARDS = (60, 70, 75, 80, 90, 100, 110, 120)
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


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if WINDOWS else "libcuda.so.1")
    except OSError:
        return False
    return True


def architecture_flags(nvcc: Nvcc, requested: str | None) -> list[str]:
    """`requested` is a TORCH_CUDA_ARCH_LIST, such as "8.0;9.0+PTX" or "native"."""
    if requested == "native" and has_driver():
        return ["-arch=native"]
    if requested is None or requested == "native":
        requested = ""
    for name, numbers in CARD_NAMES.items():
        requested = requested.replace(name, numbers)
    targets = []
    for entry in re.findall(r"[^;,\s]+", requested):
        match = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", entry)
        if not match:
            raise ValueError(
                f"TORCH_CUDA_ARCH_LIST has {entry!r}, expected the form 8.6 or 9.0+PTX"
            )
        card = match[1] + match[2]
        if int(card) in nvcc.architectures:
            targets += [(card + match[3], code) for code in ["sm", "compute"][: 1 + bool(match[4])]]
        else:  # container images set this list for their own toolkit
            print(f"roi-ops: leaving out {entry}, which {nvcc.path} cannot build", file=sys.stderr)
    if not targets:
        targets = [(str(card), "sm") for card in COMMON_CARDS if card in nvcc.architectures]
        targets += [(card, "compute") for card, _ in targets[-1:]]
    return [f"-gencode=arch=compute_{n},code={code}_{n}" for n, code in dict.fromkeys(targets)]
