"""Times roi-ops beside its peers. In the tables, a peer's column is its time over ours."""

import argparse
import multiprocessing
import os
import sys
from unittest import mock

from .tables import TABLES, print_table
from .workloads import WORKLOADS

# glibc returns large blocks to the system, and fresh pages can cost several times a kernel.
MEMORY = {
    "kept": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)},
    "default": {},
}


def run_table(name: str, memory: str, options: argparse.Namespace) -> bool:
    """A failing row ends its process, whose GPU may be unusable. A new one takes the next row."""
    context = multiprocessing.get_context("spawn")
    options.rows_begun, passed = context.Value("i", 0), True
    # The allocator and the back end are chosen when a process starts.
    backend = {"ROI_OPS_BACKEND": "portable"} if name.startswith("portable") else {}
    while True:
        before = options.rows_begun.value
        with mock.patch.dict(os.environ, MEMORY[memory] | backend):
            process = context.Process(target=print_table, args=(name, memory, options))
            process.start()
        process.join()
        if process.exitcode == 0:
            return passed
        passed = False
        print(f"FAILED: row {options.rows_begun.value} of the {name} table", flush=True)
        if options.rows_begun.value == before:
            return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=["forward", "backward"])
    parser.add_argument(
        "--only", nargs="+", choices=WORKLOADS, metavar="WORKLOAD", help=", ".join(WORKLOADS)
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contender")
    parser.add_argument(
        "--odd", action="store_true", help="neighbouring shapes, with odd channels and sides"
    )
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="every call that a GPU would time, once, on few channels; the times mean nothing",
    )
    parser.add_argument(
        "--memory", nargs="+", choices=MEMORY, help="glibc's allocator (default: both on the CPU)"
    )
    options = parser.parse_args()
    failed = [
        name
        for memory in options.memory or (MEMORY if options.device == "cpu" else ["kept"])
        for name in options.tables
        if not run_table(name, memory, options)
    ]
    if failed:
        sys.exit(f"rows failed in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
