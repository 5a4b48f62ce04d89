"""Builds for this machine's GPUs, tests and times the kernels, and prints a summary to report.

Installs nothing. Needs Linux, nvcc, torch and the package's `test` extra. Each step has a process
and a time limit of its own, and only a failed build keeps the others from running. The most telling
steps come first, and the summary is written again after each.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.workloads import WORKLOADS

from . import STARTED
from .common import ROOT

LIMIT_SECONDS, GRACE_SECONDS = 465, 10
FOLDER = ROOT / "build" / "gpu"
BUILD = f"""
from pathlib import Path
from build_tools.package import build_package
build_package(Path({str(FOLDER / "libraries")!r}), Path({str(FOLDER / "objects")!r}))
"""
CHOICES = ("tests", "replays", "benchmark", "memcheck", "racecheck")
# The part of a choice that runs ahead of all the others.
AHEAD = {"tests": "first_tests", "replays": "headlines"}
FIRST_TESTS = (
    "backends/test_recorded.py",
    "backends/test_reference.py",
    "backends/native/test_gpu.py",
)
HEADLINES = (
    *("box_head", "mask_head", "c4", "crop_features", "crop_images", "fpn", "pool"),
    *("photos", "photos_plain", "pose_crops", "faces_back"),
)
SANITIZED = ("backends/test_reference.py", "api/test_masks.py", "backends/test_recorded.py")


@dataclass(frozen=True)
class Outcome:
    verdict: str
    seconds: float = 0
    lines: Sequence[str] = ()


def commands(rehearsal: bool) -> dict[str, list[str]]:
    """In the order in which they run."""
    python = [sys.executable, "-m"]
    pytest = [*python, "pytest", "-q", "-rfE", "--tb=short"]
    if rehearsal:
        pytest += ["--backends=cuda-on-host", "-k", "cuda-on-host and pool"]
    else:
        pytest += ["--backends=cuda", "-m", "cuda", "--thorough"]
    # A worker whose GPU has failed ends itself, and another takes over.
    in_workers = [*pytest, "-n", "auto", "--maxprocesses=4", "--max-worker-restart=40"]
    benchmark = [*python, "benchmarks", "--memory=kept"]
    benchmark += ["--rehearse"] if rehearsal else ["--rounds=3", "--device=cuda"]
    replays = [*benchmark, "--tables", "replays", "--only"]
    sanitizer = ["compute-sanitizer", "--error-exitcode=1", "--kernel-name", "kns=roi_ops"]
    sanitized = [*pytest, *(f"tests/{each}" for each in SANITIZED)]
    # memcheck sees a tensor's true bounds only without the caching allocator.
    memcheck = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", *sanitizer, "--tool=memcheck"]
    return {
        "build": [sys.executable, "-c", BUILD],
        "report": [*python, "roi_ops", "--require", "cpu", "cuda"],
        "first_tests": [*in_workers, *(f"tests/{each}" for each in FIRST_TESTS)],
        "headlines": [*replays, *HEADLINES],
        "tests": [*in_workers, *(f"--ignore=tests/{each}" for each in FIRST_TESTS)],
        "replays": [*replays, *(name for name in WORKLOADS if name not in HEADLINES)],
        "benchmark": [*benchmark, "--tables", "batch", "forward", "backward", "formats"],
        "memcheck": [*memcheck, "--destroy-on-device-error=kernel", *sanitized],
        "racecheck": [*sanitizer, "--tool=racecheck", *sanitized],
    }


def run_step(command: Sequence[str], log: Path, limit: float = LIMIT_SECONDS) -> Outcome:
    """An interrupt at the limit lets pytest say what it has found so far."""
    limited = ["timeout", "--signal=INT", f"--kill-after={GRACE_SECONDS}", str(limit), *command]
    begin, unbuffered = time.monotonic(), os.environ | {"PYTHONUNBUFFERED": "1"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        log.open("wb", 0) as file,
        subprocess.Popen(limited, cwd=ROOT, env=unbuffered, **pipes) as process,
    ):
        try:
            while chunk := process.stdout.read1():
                file.write(chunk)
                print(chunk.decode(errors="replace"), end="", flush=True)
        except KeyboardInterrupt:  # `timeout` leaves the terminal's process group
            process.terminate()
            raise
    seconds = time.monotonic() - begin
    verdict = "ok" if process.returncode == 0 else "TIMED OUT" if seconds >= limit else "FAILED"
    return Outcome(verdict, seconds, log.read_text(errors="replace").splitlines())


def time_limit(seconds_left: float, may_take_all: bool) -> float:
    """A step gets half of what is left, so that one that hangs leaves time for the others."""
    share = seconds_left if may_take_all else seconds_left / 2
    return min(share - GRACE_SECONDS, LIMIT_SECONDS)


def run_steps(
    steps: Mapping[str, Sequence[str]],
    logs: Path,
    report: Callable[[Mapping[str, Outcome]], object],
    deadline: float = math.inf,
) -> dict[str, Outcome]:
    """Calls `report` after each step, since a borrowed machine may be taken back at any time."""
    last = list(steps)[-1]
    outcomes = dict.fromkeys(steps, Outcome("not run"))
    report(outcomes)
    for name, command in steps.items():
        limit = time_limit(deadline - time.monotonic(), may_take_all=name in ("build", last))
        if limit > 0:
            print(f"\n== {name}", flush=True)
            outcomes[name] = run_step(command, logs / f"{name}.log", limit)
            report(outcomes)
        if name == "build" and outcomes[name].verdict != "ok":
            break
    return outcomes


def summarise(outcomes: Mapping[str, Outcome]) -> str:
    totals = r"\d+ (passed|failed).* in |(ERROR|RACECHECK) SUMMARY"
    telling = rf"{totals}|^\| (Replays|{'|'.join(HEADLINES)}) "
    summary = []
    for name, outcome in outcomes.items():
        lines = [line for line in outcome.lines if line.strip()]
        kept = [
            line for line in lines if re.search(telling if name == "headlines" else totals, line)
        ]
        if outcome.verdict != "ok":
            kept += [line for line in lines if re.match("FAILED|ERROR", line)][:5] or lines[-2:]
        summary.append(f"{name:<11} {outcome.verdict}, {outcome.seconds:.0f} s")
        summary += [f"    {line[:140]}" for line in dict.fromkeys(kept)]
    return "\n".join(summary)


def describe_machine(cards: Sequence[str]) -> str:
    def output(command: str) -> str:
        return subprocess.getoutput(f"{command} 2>/dev/null | tail -n 1") or "unknown"

    names = sorted({torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())})
    driver = output("nvidia-smi --query-gpu=driver_version --format=csv,noheader")
    return (
        f"roi-ops {output('git describe --always --dirty')}, torch {torch.__version__}\n"
        f"{', '.join(names) or 'No GPU'} ({', '.join(cards)}), driver {driver}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "steps", nargs="*", help=f"any of {', '.join(CHOICES)} (default: the first three)"
    )
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="for the whole run; 600 is a useful least"
    )
    parser.add_argument("--logs", type=Path, default=FOLDER / "logs", metavar="FOLDER")
    parser.add_argument(
        "--installed", action="store_true", help="use the installed libraries; needs no nvcc"
    )
    parser.add_argument(
        "--rehearse", action="store_true", help="without a GPU: each step, small, on the host"
    )
    options = parser.parse_args()
    if unknown := set(options.steps) - set(CHOICES):
        parser.error(f"unknown steps: {sorted(unknown)}")
    if not (options.rehearse or torch.cuda.is_available()):
        sys.exit("torch finds no GPU; --rehearse runs without one")

    found = map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
    cards = sorted({f"{major}.{minor}" for major, minor in found}) or ["8.0"]
    chosen = options.steps or CHOICES[:3]
    wanted = {"report", *chosen, *(AHEAD[each] for each in chosen if each in AHEAD)}
    if not options.installed:
        wanted.add("build")
        os.environ.update(ROI_OPS_CUDA="1", TORCH_CUDA_ARCH_LIST=";".join(cards))
        os.environ["_ROI_OPS_LIBRARIES"] = str(FOLDER / "libraries")
    steps = {name: words for name, words in commands(options.rehearse).items() if name in wanted}
    machine = "A rehearsal: nothing ran on a GPU" if options.rehearse else describe_machine(cards)
    summary = options.logs / "summary.txt"
    options.logs.mkdir(parents=True, exist_ok=True)
    outcomes = run_steps(
        steps,
        options.logs,
        report=lambda so_far: summary.write_text(f"{machine}\n{summarise(so_far)}\n"),
        deadline=STARTED + options.seconds,
    )
    print(f"\n== summary (the logs are in {options.logs})\n{summary.read_text()}", end="")
    sys.exit(any(each.verdict != "ok" for each in outcomes.values()))


if __name__ == "__main__":
    main()
