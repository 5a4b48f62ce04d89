"""Chooses the compiler, and says what a build must download because this machine lacks it."""

import os
import sys

from . import zig
from .compiler import WINDOWS, Compiler, find_system_compiler, target_machine
from .environments import OLDEST_TORCH, Torch, find_torch
from .nvcc import find_nvccs, has_driver

# Before that, pip's package of nvcc holds no compiler.
_FIRST_CUDA_FROM_PIP = (13, 0)


def switch(variable: str) -> bool | None:
    """An environment variable that is 1, 0 or unset."""
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise ValueError(f"{variable} is {value!r}, expected 0 or 1")
    return value == "1" if value else None


def _prefers_zig() -> bool:
    """On Windows it is the compiler that we test."""
    return (WINDOWS and not os.environ.get("CXX")) or find_system_compiler() is None


def find_cpu_compiler() -> Compiler | None:
    return (zig.find_zig() if _prefers_zig() else None) or find_system_compiler()


def _nvcc_from_pip(torch: Torch) -> list[str]:
    if torch.cuda is None or torch.cuda < _FIRST_CUDA_FROM_PIP:
        return []
    if switch("ROI_OPS_CUDA") is False or os.environ.get("CUDA_HOME"):
        return []  # the user wants no nvcc, or has chosen one
    if not has_driver() or find_system_compiler() is None:
        return []
    if any(nvcc.fault is None for nvcc in find_nvccs(torch)):
        return []
    # The driver suits torch's version, and maybe no later one.
    major, minor = torch.cuda
    return [f"cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={major}.{minor}.*"]


def missing_requirements() -> list[str]:
    """Each is hundreds of megabytes or more, so none is asked for unless it will be used."""
    torch = find_torch()
    if torch is not None and torch.version < OLDEST_TORCH:
        return []
    may_download = switch("ROI_OPS_DOWNLOAD_COMPILERS") is not False
    requirements = []
    if may_download and _prefers_zig() and zig.can_build_for(target_machine(), sys.platform):
        requirements.append(zig.REQUIREMENT)
    if torch is None:
        has_compiler = bool(requirements) or find_cpu_compiler() is not None
        return [*requirements, "torch>=2.10"] if has_compiler else []
    return requirements + (_nvcc_from_pip(torch) if may_download else [])
