"""Decides which libraries a package gets, builds them, and records why it lacks the others."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .compiler import WINDOWS, Compiler, find_system_compiler
from .environments import OLDEST_TORCH, Torch, find_torch
from .libraries import CSRC, add_cpu_library, add_cuda_library
from .ninja import Build
from .nvcc import find_nvccs
from .toolchain import find_cpu_compiler, switch

# Importing it as part of the package would need torch.
_RECORD = runpy.run_path(str(CSRC.parent / "roi_ops" / "_backends" / "native" / "record.py"))


class LeftOut(NamedTuple):
    code: str  # by which the package chooses a cure
    cause: str


Outcome = Path | LeftOut


def _build_cpu(folder: Path, compiler: Compiler, torch: Torch) -> Path:
    print(f"roi-ops: building the CPU library with {compiler.command[0]}", file=sys.stderr)
    build = Build(folder / "cpu", compiler)
    library = add_cpu_library(build, torch)
    try:
        build.run()
    except subprocess.CalledProcessError:
        sys.exit("roi-ops: compiling failed; the compiler's message is above. CXX chooses another.")
    return library


def _first_error(output: str) -> str:
    """Among ninja's lines, which repeat the command after the one that says FAILED."""
    lines = output.partition("FAILED:")[2].splitlines()[2:] or ["no message"]
    line = next((each for each in lines if re.search("error|fatal", each, re.I)), lines[0])
    return re.sub(r"^.*?error: ", "", line).strip()[:300]


def _build_cuda(folder: Path, torch: Torch) -> Outcome:
    if WINDOWS and torch.cuda is None:
        return LeftOut("unfit_torch", "torch was a CPU build")
    compiler = find_system_compiler()
    if compiler is None:
        return LeftOut("no_host_compiler", "nvcc had no host compiler")
    faults = []
    for nvcc in find_nvccs(torch):
        if nvcc.fault:
            faults.append(f"{nvcc.path} {nvcc.fault}")
            continue
        print(f"roi-ops: building the CUDA library with {nvcc.path}", file=sys.stderr)
        build = Build(folder / "cuda", compiler)
        library = add_cuda_library(build, torch, nvcc)
        try:
            build.run()
            return library
        except subprocess.CalledProcessError as error:
            faults.append(f"{nvcc.path} failed ({_first_error(error.output)})")
    cause = ", and ".join(faults) or "nvcc was not found"
    if os.environ.get("CUDA_HOME"):
        return LeftOut("unfit_cuda_home", f"{cause} (CUDA_HOME chose the toolkit)")
    return LeftOut("no_fit_nvcc", cause)


def _build(folder: Path, wants_cuda: bool) -> tuple[Outcome, Outcome]:
    compiler, torch = find_cpu_compiler(), find_torch()
    if torch is not None and torch.version < OLDEST_TORCH:
        return (LeftOut("unfit_torch", "torch was older than 2.10"),) * 2
    if compiler is None:
        return (LeftOut("no_compiler", "no C++ compiler was found"),) * 2
    if torch is None:
        raise RuntimeError("torch's headers were not found: install torch first")
    cpu = _build_cpu(folder, compiler, torch)
    if not wants_cuda:
        return cpu, LeftOut("switched_off", "ROI_OPS_CUDA was 0")
    return cpu, _build_cuda(folder, torch)


def write_record(destination: Path, left_out: dict[str, LeftOut]) -> None:
    record = {"sources": _RECORD["digest_of"](CSRC), "left_out": left_out}
    (destination / _RECORD["FILE_NAME"]).write_text(json.dumps(record))


def build_package(destination: Path, folder: Path) -> None:
    """Fills `destination` with the libraries that can be built here."""
    cuda_setting = switch("ROI_OPS_CUDA")
    cpu, cuda = _build(folder, wants_cuda=cuda_setting is not False)
    outcomes = {"cpu": cpu, "cuda": cuda}
    reasons = {kind: each for kind, each in outcomes.items() if isinstance(each, LeftOut)}
    if cuda_setting and reasons:
        sys.exit(f"roi-ops: ROI_OPS_CUDA is 1, but {reasons['cuda'].cause}")
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True)
    for each in outcomes.values():
        if isinstance(each, Path):
            shutil.copy(each, destination)
    write_record(destination, reasons)
    for kind, reason in reasons.items():
        print(
            f"roi-ops: the {kind.upper()} library is left out because {reason.cause}",
            file=sys.stderr,
        )
