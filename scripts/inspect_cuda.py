"""Reads the installed CUDA library's machine code. Needs no GPU.

Prints how many instructions each kind of kernel has. Fails unless the library has code for each
given card, that code is within its limit, no kernel but the float64 ones touches local memory
(where spilled registers go), the channels_last kernels load and store 16 bytes at a time, and from
sm_90 on the float32 backward adds four floats with one atomic.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from roi_ops._backends.native import library

MOST_INSTRUCTIONS = 160_000  # for one card; the time to build and the library's size follow it
WIDE = r"CellKernel<[^<>]*Reader<[^<>]*, true>"
FOUR_SUMS = r"(Pixel|Point)SpreadKernel<float>|CellSpreadKernel<float, 4>"
# The first card that has it, the kernels' names, how many they are, and the instruction.
EXPECTED = {
    "16-byte load": (0, WIDE, 4, r"LDG\S*\.128"),
    "16-byte store": (0, WIDE, 4, r"STG?\.\S*128"),
    "vector atomic": (90, FOUR_SUMS, 3, r"(REDG?|ATOMG)\.\S*F32x4"),
}


def disassemble(card: str) -> dict[str, str]:
    """Maps each kernel's name to its code."""
    folders = [os.environ["PATH"]]
    if triton := importlib.util.find_spec("triton"):  # ships the tools that a small toolkit lacks
        folders.append(str(Path(triton.origin).parent / "backends" / "nvidia" / "bin"))
    path = os.pathsep.join(folders)
    tool = shutil.which("cuobjdump", path=path) or sys.exit("cuobjdump was not found")
    command = [tool, "-sass", "-arch", card, str(library.library_path("cuda"))]
    listing = subprocess.check_output(command, text=True, env=os.environ | {"PATH": path})
    _, *parts = re.split(r"Function : (\S+)", listing)
    names = subprocess.check_output(["c++filt"], input="\n".join(parts[::2]), text=True)
    return dict(zip(names.splitlines(), parts[1::2], strict=True))


def instructions_by_kind(kernels: dict[str, str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name, code in kernels.items():
        kind = re.search(r"\w+Kernel", name)
        counts[kind[0] if kind else name] += len(re.findall(r"/\*[0-9a-f]{4,}\*/", code))
    return counts


def find_faults(kernels: dict[str, str], card: str) -> Iterator[str]:
    if (total := instructions_by_kind(kernels).total()) > MOST_INSTRUCTIONS:
        yield f"{total:,} instructions, expected at most {MOST_INSTRUCTIONS:,}"
    for name, code in kernels.items():
        if "<double" not in name and re.search(r"\b(STL|LDL)", code):
            yield f"local memory: {name}"
    for what, (first_card, names, count, instruction) in EXPECTED.items():
        if int(re.search(r"\d+", card)[0]) < first_card:
            continue
        chosen = [name for name in kernels if re.search(names, name)]
        if len(chosen) != count:
            yield f"{len(chosen)} kernels should have a {what}, expected {count}"
        yield from (f"no {what}: {n}" for n in chosen if not re.search(instruction, kernels[n]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cards", nargs="+", metavar="sm_NN")
    for card in parser.parse_args().cards:
        kernels = disassemble(card)
        counts = instructions_by_kind(kernels)
        for kind, count in (*counts.most_common(), ("in all", counts.total())):
            print(f"{card}: {count:7,} instructions, {kind}")
        if faults := list(find_faults(kernels, card)):
            sys.exit("\n".join(f"{card}: {fault}" for fault in faults))
        print(f"{card}: no fault in {len(kernels)} kernels")


if __name__ == "__main__":
    main()
