"""Loads the compiled libraries and calls their ops."""

import functools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import _cures
from ._options import Boxes, Options
from ._tensors import find_winners, zeroed_sums

# Mirrors csrc/cpu/instruction_sets.h. The later of two that run is the faster.
INSTRUCTION_SETS = ("generic", "avx2", "neon")

_FOLDER = Path(__file__).parent / "_lib"

# The CUDA errors that say the driver is too old or unfit, or the library has no code for the card.
_LASTING_ERRORS = {34, 35, 36, 98, 200, 209, 218, 221, 222, 223, 300, 500, 803, 804}
_gpu_status: dict[int, int] = {}


def library_path(kind: str) -> Path:
    return _FOLDER / f"roi_ops_{kind}{'.dll' if sys.platform == 'win32' else '.so'}"


@functools.cache
def load(kind: str) -> str | None:
    """Loads the "cpu" or "cuda" library. If that fails, returns the cause and the cure."""
    if tuple(int(part) for part in torch.__version__.split(".")[:2]) < (2, 10):
        return (
            f"torch {torch.__version__} is older than 2.10; upgrade torch, then {_cures.rebuild()}"
        )
    if kind == "cuda" and torch.version.cuda is None:
        return "this build of torch has no CUDA; on an NVIDIA card, install one that has"
    if kind == "cuda" and (problem := load("cpu")):
        return problem  # that library defines the ops
    path, record = library_path(kind), _FOLDER / "not_built.json"
    if not record.is_file():
        cure = _cures.install(_FOLDER.parents[2])
        return f"{_FOLDER.parent} is a source folder that was never built; {cure}"
    if not path.is_file():
        cause = json.loads(record.read_text()).get(kind)
        if cause is None:
            return f"the {kind.upper()} library is missing from {_FOLDER}; {_cures.reinstall()}"
        return (
            f"the {kind.upper()} library was not built because {cause}; {_cures.build(kind, cause)}"
        )
    try:
        torch.ops.load_library(str(path))
    except (OSError, RuntimeError) as error:
        return f"{path} did not load ({error.__cause__ or error}); {_cures.reinstall()}"
    return None


def gpu_problem(index: int) -> str | None:
    """Why the CUDA library cannot serve this GPU, if so."""
    if problem := load("cuda"):
        return problem
    if index not in _gpu_status or may_recover(index):
        _gpu_status[index] = torch.ops._roi_ops_native.cuda_status(index)
    code = _gpu_status[index]
    if code in _LASTING_ERRORS:
        return (
            f"the CUDA library cannot run on GPU {index} (CUDA error {code}); with an nvcc that "
            f"the driver supports and this card in TORCH_CUDA_ARCH_LIST, {_cures.rebuild()}"
        )
    return f"GPU {index} gave CUDA error {code}; the next call tries again" if code else None


def may_recover(index: int) -> bool:
    """Whether the GPU's last problem was one that can pass, such as a lack of memory."""
    return _gpu_status.get(index, 0) not in (0, *_LASTING_ERRORS)


def instruction_sets() -> list[str]:
    """Those of the CPU library that this processor runs."""
    runs = torch.ops._roi_ops_native.runs_instruction_set
    return [name for number, name in enumerate(INSTRUCTION_SETS) if runs(number)]


class CpuBackend:
    def __init__(
        self, instruction_set: str = "generic", namespace: str = "_roi_ops_native"
    ) -> None:
        ops = getattr(torch.ops, namespace)
        self.instruction_set = INSTRUCTION_SETS.index(instruction_set)
        self._sample, self._spread = ops.sample.default, ops.spread.default
        self._box_gradient = ops.box_gradient.default

    def _run(self, op: Any, tensors: tuple[Any, ...], boxes: Boxes, options: Options) -> None:
        try:
            op(
                *tensors,
                *boxes,
                options.convention,
                options.mode,
                options.scales,
                options.sampling_ratio,
                *options.empty_values(),
                options.threshold or 0.0,
                self.instruction_set,
            )
        except RuntimeError as error:
            # Some releases of torch turn std::invalid_argument into RuntimeError.
            message = str(error)
            if "roi_ops: expected" in message or "expected a whole number" in message:
                raise ValueError(message) from None
            raise

    def sample(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        winners: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        self._run(self._sample, (maps, crops, winners, None), boxes, options)

    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        guide: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        self._run(self._spread, (maps, crops, guide, None), boxes, options)

    def box_gradient(
        self, maps: Sequence[Tensor], crops: Tensor, result: Tensor, boxes: Boxes, options: Options
    ) -> None:
        self._run(self._box_gradient, (maps, crops, None, result), boxes, options)


class CudaBackend(CpuBackend):
    def spread(
        self,
        maps: Sequence[Tensor],
        crops: Tensor,
        guide: Tensor | None,
        boxes: Boxes,
        options: Options,
    ) -> None:
        winners = None if guide is None else find_winners(self.sample, guide, boxes, options)
        if torch.are_deterministic_algorithms_enabled():
            footprints = crops.new_empty((crops.shape[0], 6), dtype=torch.int32)
            self._run(self._spread, (maps, crops, winners, footprints), boxes, options)
            return
        with zeroed_sums(maps) as sums:
            self._run(self._spread, (sums, crops, winners, None), boxes, options)
