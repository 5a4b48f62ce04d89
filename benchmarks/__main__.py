"""Times roi-ops beside its peers. In the tables, a peer's column is its time over ours."""

import argparse

import torch

from . import measure, reports
from .models import models
from .sweep import sweep
from .workloads import WORKLOADS

TABLES = {
    each.__name__: each
    for each in (reports.forward, reports.backward, reports.formats, sweep, models)
}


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
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print(measure.machine(options.device))
    for name in options.tables:
        TABLES[name](options)


if __name__ == "__main__":
    main()
