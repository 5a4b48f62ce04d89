"""Checks the instruction set that this machine lacks, under qemu-user.

Needs qemu-user and Debian's g++-aarch64-linux-gnu or g++-x86-64-linux-gnu.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from build_tools import libraries
from build_tools.compiler import Compiler, find_compiler
from tests import native_builds

from .common import run

# For each architecture: emulated processors, and the instruction set to be chosen on each.
PROCESSORS = {
    "aarch64": {"cortex-a53": "neon"},
    "x86_64": {"max": "avx2", "Nehalem": "generic"},
}


def check_nothing_is_shared(vector_object: Path, machine: str) -> None:
    """The linker could hand a function from here to callers that run without these instructions."""
    command = [f"{machine}-linux-gnu-nm", "--defined-only", "--extern-only", str(vector_object)]
    names = [line.split()[-1] for line in subprocess.check_output(command, text=True).splitlines()]
    if shared := [name for name in names if not re.search("4(avx2|neon)|^DW.ref", name)]:
        sys.exit(f"{vector_object.name} defines symbols outside its namespace: {shared}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    other = "aarch64" if find_compiler().machine == "x86_64" else "x86_64"
    parser.add_argument("machine", nargs="?", choices=PROCESSORS, default=other)
    machine = parser.parse_args().machine
    with native_builds.building(machine, Compiler((f"{machine}-linux-gnu-g++",), machine)) as build:
        source = native_builds.NATIVE / "compare_instruction_sets.cpp"
        objects = [
            *libraries.add_cpu_engine(build),
            build.compile("compare", source, libraries.compile_flags(build)),
        ]
        program = build.link("compare", objects, ["-static"])
    check_nothing_is_shared(objects[1], machine)
    for processor, instruction_set in PROCESSORS[machine].items():
        run(f"qemu-{machine}", "-cpu", processor, program, instruction_set)


if __name__ == "__main__":
    main()
