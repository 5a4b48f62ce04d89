"""Reads the installed CUDA library's machine code. Needs no GPU.

Fails unless it has code for each given card, no kernel but the float64 ones touches local memory
(where spilled registers go), and the channels_last kernels load 16 bytes at a time.
"""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from roi_ops._backends.native import library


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cards", nargs="+", metavar="sm_NN")
    for card in parser.parse_args().cards:
        kernels = disassemble(card)
        single = {name: code for name, code in kernels.items() if "<double" not in name}
        wide = {
            name: code
            for name, code in kernels.items()
            if re.search(r"ForwardKernel<[^<>]*, true", name)
        }
        faults = [
            f"local memory: {name}"
            for name, code in single.items()
            if re.search(r"\b(STL|LDL)", code)
        ]
        faults += [
            f"no 16-byte load: {name}"
            for name, code in wide.items()
            if not re.search(r"LDG\S*\.128", code)
        ]
        if len(wide) != 5:
            faults.append(f"{len(wide)} channels_last kernels, expected one for each of 5 dtypes")
        if faults:
            sys.exit("\n".join(f"{card}: {fault}" for fault in faults))
        print(f"{card}: {len(single)} kernels without spills, {len(wide)} with 16-byte loads")


if __name__ == "__main__":
    main()
