"""What the CPU and CUDA libraries are made of, and with which flags."""

import os
from collections.abc import Sequence
from pathlib import Path

from .compiler import split_words
from .environments import Torch
from .ninja import Build
from .nvcc import Nvcc, architecture_flags

CSRC = Path(__file__).resolve().parents[1] / "csrc"

TARGET_VERSION = "-DTORCH_TARGET_VERSION=0x020a000000000000"

# The C++ runtime comes first: libtorch_cpu exports parts of its own copy, and an upgrade may not.
TORCH_LIBRARIES = ("-lstdc++", "-ltorch_cpu")

# From 2.42 on, glibc's GNU extensions declare an `rsqrt` that clashes with nvcc 13.0's and 13.1's.
_WITHOUT_GNU_MATHS = ("-U_GNU_SOURCE", "-D_DEFAULT_SOURCE")


def _library_name(kind: str, build: Build) -> str:
    return f"roi_ops_{kind}{'.dll' if build.compiler.system == 'win32' else '.so'}"


def _user_flags(*variables: str) -> list[str]:
    return [flag for name in variables for flag in split_words(os.environ.get(name, ""))]


def _torch_flags(torch: Torch, include: str = "-isystem") -> list[str]:
    # Naming the compiler's own folder would upset the order in which it searches.
    known = torch.headers.resolve() == Path("/usr/include")
    return [TARGET_VERSION, *([] if known else [include, str(torch.headers)])]


def compile_flags(build: Build, torch: Torch | None = None) -> list[str]:
    """Ours come last: the kernels need -O3, and contraction would move samples.

    A switch that misses a case, such as a new convention, is an error.
    """
    if build.compiler.is_msvc:
        flags = ["/nologo", "/std:c++17", "/O2", "/fp:precise", "/EHsc", "/MD", "/bigobj", "/W3"]
        flags += ["/permissive-", "/Zc:__cplusplus", "/Zc:preprocessor", "/Zc:externConstexpr"]
        flags += ["-DNOMINMAX", "/we4062"]
    else:
        flags = ["-std=c++17", "-O3", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno"]
        flags += ["-fno-trapping-math"]  # changes no value, and lets GCC vectorise a choice
        flags += ["-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Werror=switch"]
    if build.compiler.is_zig:
        flags += ["-g0"]  # unlike others, it adds debug information unasked
    if torch:
        flags += _torch_flags(torch, "-I" if build.compiler.is_msvc else "-isystem")
    return [*_user_flags("ARCHFLAGS", "CXXFLAGS"), *flags, f"-I{CSRC}"]


def link_flags(build: Build, torch: Torch) -> list[str]:
    """No run path: torch's libraries are in the process before ours load."""
    if build.compiler.is_msvc:
        return ["/LD", "torch_cpu.lib", "/link", *(f"/LIBPATH:{each}" for each in torch.libraries)]
    folders = [f"-L{each}" for each in torch.libraries]
    flags = ["-shared", *_user_flags("ARCHFLAGS", "LDFLAGS"), *folders, *TORCH_LIBRARIES]
    if build.compiler.is_zig:
        flags += ["-s"]
    return flags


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
            f"{source.stem}_{name}",
            source,
            [*flags, *own, f"-DROI_ISA={name}", f"-DROI_ISA_{name.upper()}"],
        )
        for name, own in instruction_sets.items()
        for source in sorted(CSRC.glob("cpu/simd/*.cpp"))
    ]
    flags += [f"-DROI_HAS_{name.upper()}" for name in instruction_sets]
    sources = [path for path in sorted(CSRC.glob("cpu/**/*.cpp")) if path.parent.name != "simd"]
    return objects + [build.compile(f"cpu_{path.stem}", path, flags) for path in sources]


def add_cpu_library(build: Build, torch: Torch, extra: Sequence[str] = ()) -> Path:
    ops = build.compile(
        "cpu_ops", CSRC / "torch/cpu_ops.cpp", [*compile_flags(build, torch), *extra]
    )
    objects = [*add_cpu_engine(build, extra), ops]
    return build.link(_library_name("cpu", build), objects, [*link_flags(build, torch), *extra])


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
    flags += ["-Wno-deprecated-gpu-targets", "-Xfatbin=-compress-all"]
    objects = []
    for source in [*sorted((CSRC / "cuda").glob("*.cu")), CSRC / "torch/cuda_ops.cpp"]:
        output = build.folder / f"cuda_{source.stem}.o"
        own = ["--threads=0", *(_WITHOUT_GNU_MATHS if build.compiler.system == "linux" else ())]
        if source.suffix == ".cpp":
            own = ["-DUSE_CUDA", *_torch_flags(torch)]
        rest = ["-MMD", "-MF", f"{output}.d", "-c", source, "-o", output]
        objects.append(build.step("compile", output, [source], [*host, *flags, *own, *rest]))
    output = build.folder / _library_name("cuda", build)
    link = ["-shared", "--no-device-link", "-cudart=static"]
    # pip's toolkit has its libraries in lib/, where its nvcc does not look.
    link += [f"-L{each}" for each in (Path(nvcc.path).parents[1] / "lib", *torch.libraries)]
    words = [*host, *cards, *objects, *link, *torch_libraries, "-o", output]
    return build.step("run", output, objects, words)
