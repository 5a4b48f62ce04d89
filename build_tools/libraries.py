"""What the CPU and CUDA libraries are made of, and with which flags."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .ninja import Build
from .toolchain import WINDOWS, Nvcc, Torch, find_compiler, find_nvcc, find_torch

CSRC = Path(__file__).resolve().parents[1] / "csrc"
SUFFIX = ".dll" if WINDOWS else ".so"

# 2.10 is the first release whose stable interface has lists and parallel_for.
OLDEST_TORCH = (2, 10)
TARGET_VERSION = "-DTORCH_TARGET_VERSION=0x020a000000000000"

# The C++ runtime comes first: libtorch_cpu exports parts of its own copy, and an upgrade may not.
TORCH_LIBRARIES = ("-lstdc++", "-ltorch_cpu")

# A binary for x.0 runs on every x.y card, and the newest also goes in as PTX for later cards.
COMMON_CARDS = (70, 75, 80, 90, 100, 120)
CARD_NAMES = {
    "Volta": "7.0",
    "Turing": "7.5",
    "Ampere": "8.0 8.6",
    "Ada": "8.9",
    "Hopper": "9.0",
    "Blackwell": "10.0 12.0",
}


def _user_flags(*variables: str) -> list[str]:
    return [flag for name in variables for flag in shlex.split(os.environ.get(name, ""))]


def compile_flags(build: Build, torch: Torch | None = None) -> list[str]:
    """Ours come last: the kernels need -O3, and contraction would move samples."""
    if build.compiler.is_msvc:
        flags = ["/nologo", "/std:c++17", "/O2", "/fp:precise", "/EHsc", "/MD", "/bigobj", "/W3"]
        flags += ["/permissive-", "/Zc:__cplusplus", "/Zc:preprocessor", "-DNOMINMAX"]
    else:
        flags = ["-std=c++17", "-O3", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"]
        flags += ["-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"]
    if torch:
        system = "-I" if build.compiler.is_msvc else "-isystem"
        flags += [TARGET_VERSION, system, str(torch.root / "include")]
    return [*_user_flags("ARCHFLAGS", "CXXFLAGS"), *flags, f"-I{CSRC}"]


def link_flags(build: Build, torch: Torch) -> list[str]:
    """No run path: torch's libraries are in the process before ours load."""
    folder = torch.root / "lib"
    if build.compiler.is_msvc:
        return ["/LD", str(folder / "torch_cpu.lib")]
    return ["-shared", *_user_flags("ARCHFLAGS", "LDFLAGS"), f"-L{folder}", *TORCH_LIBRARIES]


def add_cpu_engine(build: Build, extra: Sequence[str] = ()) -> list[Path]:
    """The objects that need no torch."""
    flags = [*compile_flags(build), *extra]
    instruction_sets: dict[str, list[str]] = {"generic": []}
    if build.compiler.machine == "x86_64":
        gnu = ["-mavx2", "-mfma", "-mf16c"]
        instruction_sets["avx2"] = ["/arch:AVX2"] if build.compiler.is_msvc else gnu
    if build.compiler.machine == "aarch64":
        instruction_sets["neon"] = []
    objects = [
        build.compile(
            f"kernels_{name}",
            CSRC / "cpu/simd/kernels.cpp",
            [*flags, *own, f"-DROI_ISA={name}", f"-DROI_ISA_{name.upper()}"],
        )
        for name, own in instruction_sets.items()
    ]
    flags += [f"-DROI_HAS_{name.upper()}" for name in instruction_sets]
    sources = [path for path in sorted((CSRC / "cpu").glob("*.cpp")) if path.stem != "ops"]
    return objects + [build.compile(f"cpu_{path.stem}", path, flags) for path in sources]


def add_cpu_library(build: Build, torch: Torch, extra: Sequence[str] = ()) -> Path:
    ops = build.compile("cpu_ops", CSRC / "cpu/ops.cpp", [*compile_flags(build, torch), *extra])
    objects = [*add_cpu_engine(build, extra), ops]
    return build.link(f"roi_ops_cpu{SUFFIX}", objects, [*link_flags(build, torch), *extra])


def architecture_flags(nvcc: Nvcc, requested: str | None) -> list[str]:
    """`requested` is a TORCH_CUDA_ARCH_LIST, such as "8.0;9.0+PTX"."""
    if not requested:
        cards = [card for card in COMMON_CARDS if card in nvcc.architectures]
        requested = " ".join(f"{card // 10}.{card % 10}" for card in cards) + "+PTX"
    for name, numbers in CARD_NAMES.items():
        requested = requested.replace(name, numbers)
    flags = []
    for entry in re.findall(r"[^;,\s]+", requested):
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)
        if not match:
            raise ValueError(
                f"TORCH_CUDA_ARCH_LIST has {entry!r}, expected the form 8.6 or 9.0+PTX"
            )
        number = match[1] + match[2]
        for code in ("sm", "compute") if match[3] else ("sm",):
            flags.append(f"-gencode=arch=compute_{number},code={code}_{number}")
    return list(dict.fromkeys(flags))


def add_cuda_library(build: Build, torch: Torch, nvcc: Nvcc) -> Path:
    host = (
        [nvcc.path, "-ccbin", build.compiler.command[-1]] if os.environ.get("CXX") else [nvcc.path]
    )
    if build.compiler.is_msvc:
        host_flags = "/MD,/EHsc,/Zc:preprocessor,/DNOMINMAX"
        torch_libraries = ["-ltorch_cpu", "-ltorch_cuda"]
    else:
        host_flags = "-fPIC,-fvisibility=hidden,-Wall"
        # libtorch brings in libtorch_cuda where it runs, so a CPU torch can build this too.
        torch_libraries = [
            "-Xlinker=--no-as-needed,--exclude-libs=ALL",
            *TORCH_LIBRARIES,
            "-ltorch",
        ]
    cards = architecture_flags(nvcc, os.environ.get("TORCH_CUDA_ARCH_LIST"))
    flags = ["-std=c++17", "-O3", "-fmad=false", f"-Xcompiler={host_flags}", f"-I{CSRC}", *cards]
    objects = []
    for source in [*sorted((CSRC / "cuda").glob("*.cu")), CSRC / "cuda/ops.cpp"]:
        output = build.folder / f"cuda_{source.stem}.o"
        own = ["--threads=0"]
        if source.suffix == ".cpp":
            own = ["-DUSE_CUDA", TARGET_VERSION, "-isystem", str(torch.root / "include")]
        rest = ["-MMD", "-MF", f"{output}.d", "-c", source, "-o", output]
        objects.append(build.step("compile", output, [source], [*host, *flags, *own, *rest]))
    output = build.folder / f"roi_ops_cuda{SUFFIX}"
    link = ["-shared", "--no-device-link", "-cudart=static", f"-L{torch.root / 'lib'}"]
    words = [*host, *cards, *objects, *link, *torch_libraries, "-o", output]
    return build.step("run", output, objects, words)


def _add_libraries(folder: Path) -> tuple[Build | None, list[Path], dict[str, str]]:
    """Also returns why a library is left out."""
    setting = os.environ.get("ROI_OPS_CUDA", "")
    if setting not in ("", "0", "1"):
        raise ValueError(f"ROI_OPS_CUDA is {setting!r}, expected 0 or 1")
    compiler, torch = find_compiler(), find_torch()
    build, outputs, reasons = None, [], {}
    if compiler is None:
        reasons["cpu"] = reasons["cuda"] = "no C++ compiler was found"
    elif torch is None:
        raise RuntimeError("torch's headers were not found: install torch first")
    elif torch.version < OLDEST_TORCH:
        reasons["cpu"] = reasons["cuda"] = "torch was older than 2.10"
    else:
        build = Build(folder, compiler)
        outputs.append(add_cpu_library(build, torch))
        if setting == "0":
            reasons["cuda"] = "ROI_OPS_CUDA was 0"
        elif WINDOWS and torch.cuda_major is None:
            reasons["cuda"] = "torch was a CPU build"
        elif nvcc := find_nvcc(torch):
            outputs.append(add_cuda_library(build, torch, nvcc))
        else:
            reasons["cuda"] = "nvcc was not found"
    if setting == "1" and reasons:
        raise RuntimeError(f"ROI_OPS_CUDA is 1, but {reasons['cuda']}")
    return build, outputs, reasons


def build_package(destination: Path, folder: Path) -> None:
    """Fills `destination` with the libraries that can be built here."""
    build, outputs, reasons = _add_libraries(folder)
    if build:
        try:
            build.run()
        except subprocess.CalledProcessError:
            sys.exit(
                "roi-ops: compiling failed; the compiler's message is above. "
                "CXX chooses another compiler, and ROI_OPS_CUDA=0 leaves out the CUDA library."
            )
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True)
    for output in outputs:
        shutil.copy(output, destination)
    (destination / "not_built.json").write_text(json.dumps(reasons))
    for name, reason in reasons.items():
        print(f"roi-ops: the {name.upper()} library is left out because {reason}", file=sys.stderr)
