"""Checks the choice among the x86-64 kernels, with and without AVX2, under qemu-user.

It needs no torch, so it also runs on Arm. Needs Debian's qemu-user and g++-x86-64-linux-gnu.
"""

import re
import subprocess
import sys
from pathlib import Path

from build_tools import libraries
from build_tools.compiler import Compiler
from tests import native_builds

from .common import run

# Emulated processors, and the instruction set to be chosen on each.
PROCESSORS = {"max": "avx2", "Nehalem": "generic"}


def check_nothing_is_shared(avx2_object: Path) -> None:
    """The linker could hand a function from here to callers that run without these instructions."""
    command = ["x86_64-linux-gnu-nm", "--defined-only", "--extern-only", str(avx2_object)]
    names = [line.split()[-1] for line in subprocess.check_output(command, text=True).splitlines()]
    if shared := [name for name in names if not re.search("4avx2|^DW.ref", name)]:
        sys.exit(f"{avx2_object.name} defines symbols outside its namespace: {shared}")


def main() -> None:
    with native_builds.building("x86_64", Compiler(("x86_64-linux-gnu-g++",), "x86_64")) as build:
        source = native_builds.NATIVE / "compare_instruction_sets.cpp"
        objects = [
            *libraries.add_cpu_engine(build),
            build.compile("compare", source, libraries.compile_flags(build)),
        ]
        program = build.link("compare", objects, ["-static"])
    for each in objects:
        if each.stem.endswith("_avx2"):
            check_nothing_is_shared(each)
    for processor, instruction_set in PROCESSORS.items():
        run("qemu-x86_64", "-cpu", processor, program, instruction_set)


if __name__ == "__main__":
    main()
