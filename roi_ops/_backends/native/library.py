"""Finds and loads the compiled libraries, or says why it cannot."""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch

from . import cures, record, status

# Mirrors csrc/cpu/instruction_sets.h.
INSTRUCTION_SETS = ("generic", "avx2", "neon")

_PACKAGE = Path(__file__).parents[2]
_LAST_OP = {"cpu": "last_error", "cuda": "last_cuda_error"}

# The CUDA errors that say the driver is too old or unfit, or the library has no code for the card.
_LASTING_ERRORS = {34, 35, 36, 98, 200, 209, 218, 221, 222, 223, 300, 500, 803, 804}
_gpu_status: dict[int, int] = {}


def _record_in(folder: Path) -> dict[str, Any]:
    file = folder / record.FILE_NAME
    return json.loads(file.read_text()) if os.path.isfile(file) else {}


@functools.cache
def _folder() -> Path | None:
    """A checkout hides the installed package. It takes any libraries built from its own C++."""
    if chosen := os.environ.get("_ROI_OPS_LIBRARIES"):  # by the scripts that build their own
        return Path(chosen)
    sources = _PACKAGE.parent / "csrc"
    if not (sources / "problem.h").is_file():  # so this is no checkout
        return _PACKAGE / "_lib"
    digest = record.digest_of(sources)
    for folder in (_PACKAGE / "_lib", *(Path(each, "roi_ops", "_lib") for each in sys.path)):
        if _record_in(folder).get("sources") == digest:
            return folder
    return None


def library_path(kind: str) -> Path:
    folder, suffix = _folder() or _PACKAGE / "_lib", ".dll" if sys.platform == "win32" else ".so"
    return folder / f"roi_ops_{kind}{suffix}"


@functools.cache
def load(kind: str) -> str | None:
    """Loads the "cpu" or "cuda" library. If that fails, returns the cause and the cure."""
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 10):
        return (
            f"torch {torch.__version__} is older than 2.10; upgrade torch, then {cures.rebuild()}"
        )
    if kind == "cuda" and torch.version.cuda is None:
        return "this build of torch has no CUDA; on an NVIDIA card, install one that has"
    if kind == "cuda" and (problem := load("cpu")):
        return problem  # that library defines the ops
    path, folder = library_path(kind), _folder()
    built = _record_in(folder) if folder else {}
    if not built:
        cure = cures.install(_PACKAGE.parent)
        return (
            f"{_PACKAGE} is a source folder that was never built, or whose C++ has changed; {cure}"
        )
    if not path.is_file():
        if kind not in built["left_out"]:
            return f"the {kind.upper()} library is missing from {folder}; {cures.reinstall()}"
        code, cause = built["left_out"][kind]
        return f"the {kind.upper()} library was not built because {cause}; {cures.build(code)}"
    try:
        torch.ops.load_library(str(path))
    except (OSError, RuntimeError) as error:
        return f"{path} did not load ({error.__cause__ or error}); {cures.reinstall()}"
    if not hasattr(torch.ops._roi_ops_native, _LAST_OP[kind]):
        return f"{path} did not define its ops; {cures.reinstall()}"
    return None


def gpu_problem(index: int) -> str | None:
    """Why the CUDA library cannot serve this GPU, if so."""
    if problem := load("cuda"):
        return problem
    if index not in _gpu_status or may_recover(index):
        answer = torch.ops._roi_ops_native.cuda_status(index)
        if answer < 0:
            raise status.exception_for(answer, torch.ops._roi_ops_native.last_cuda_error)
        _gpu_status[index] = answer
    code = _gpu_status[index]
    if code in _LASTING_ERRORS:
        return (
            f"the CUDA library cannot run on GPU {index} (CUDA error {code}); with an nvcc that "
            f"the driver supports and this card in TORCH_CUDA_ARCH_LIST, {cures.rebuild()}"
        )
    return f"GPU {index} gave CUDA error {code}; the next call tries again" if code else None


def may_recover(index: int) -> bool:
    """Whether the GPU's last problem was one that can pass, such as a lack of memory."""
    return _gpu_status.get(index, 0) not in (0, *_LASTING_ERRORS)


def instruction_set(wanted: str | None = None) -> str:
    """The one that the CPU kernels use, after changing to `wanted` if this processor runs it."""
    number = -1 if wanted is None else INSTRUCTION_SETS.index(wanted)
    return INSTRUCTION_SETS[torch.ops._roi_ops_native.use_instruction_set(number)]
