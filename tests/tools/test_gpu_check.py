"""A first run on a GPU must show every failure, so these make failures without one."""

import importlib
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from ..helpers import import_torchvision

import_torchvision()
gpu_check = importlib.import_module("scripts.gpu_check")  # which needs torchvision
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the check is written for Linux"),
]


def python(code):
    return [sys.executable, "-c", code]


def test_a_failed_step_leaves_the_others_and_shows_in_the_summary(tmp_path, capsys):
    steps = {
        "tests": python("print('FAILED test_a'); print('1 failed, 2 passed in 3s'); exit(1)"),
        "headlines": python("print('| tiny | 1 |'); print('| box_head | 2 |')"),
    }
    summary = gpu_check.summarise(gpu_check.run_steps(steps, tmp_path, report=len))
    assert [line.split(",")[0].split() for line in summary.splitlines()] == [
        ["tests", "FAILED"],
        ["1", "failed"],
        ["FAILED", "test_a"],
        ["headlines", "ok"],
        ["|", "box_head", "|", "2", "|"],
    ]
    assert "| tiny |" in (tmp_path / "headlines.log").read_text()
    assert "| tiny |" in capsys.readouterr().out


def test_nothing_runs_on_a_failed_build(tmp_path):
    steps = {"build": python("exit(1)"), "tests": python("")}
    outcomes = gpu_check.run_steps(steps, tmp_path, report=len)
    assert [each.verdict for each in outcomes.values()] == ["FAILED", "not run"]


def test_the_whole_run_keeps_its_time_and_reports_after_each_step(tmp_path, monkeypatch):
    """Every step but the build hangs, on a clock of our own."""
    clock, reports = [0.0], []

    def run_step(command, log, limit):
        seconds = 100 if log.stem == "build" else limit + gpu_check.GRACE_SECONDS
        clock[0] += seconds
        return gpu_check.Outcome("ok" if log.stem == "build" else "TIMED OUT", seconds)

    monkeypatch.setattr(gpu_check, "run_step", run_step)
    monkeypatch.setattr(gpu_check, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    names = ["build", "first_tests", "headlines", "tests"]
    assert [name for name in gpu_check.commands(False) if name in names] == names
    gpu_check.run_steps(
        dict.fromkeys(names),
        tmp_path,
        report=lambda outcomes: reports.append([each.seconds for each in outcomes.values()]),
        deadline=600,
    )
    assert reports[2:] == [[100, 250, 0, 0], [100, 250, 125, 0], [100, 250, 125, 125]]


@pytest.mark.thorough
def test_the_time_limit_counts_the_imports(tmp_path):
    """They seem to take 600 s here, which leaves no time for any step."""
    (tmp_path / "sitecustomize.py").write_text(
        """
import sys, time
real = time.monotonic
time.monotonic = lambda: real() + 600 * ("torch" in sys.modules)
"""
    )
    options = "--rehearse", "--installed", "--seconds=600", f"--logs={tmp_path}", "tests"
    assert run_with(tmp_path, "scripts.gpu_check", *options).stdout.count("not run") == 3


@pytest.mark.exhaustive
def test_a_missing_peer_loses_only_its_column(tmp_path):
    for name in "cv2", "cykooz_resizer", "onnxruntime":
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    options = "--memory=kept", "--rehearse", "--only", "tiny", "text_lines", "--tables", "forward"
    result = run_with(tmp_path, "benchmarks", *options)
    assert result.returncode == 0, result.stderr
    assert "| tiny |" in result.stdout and "| text_lines |" in result.stdout


@pytest.mark.thorough
def test_a_step_that_hangs_is_ended_with_its_children_and_keeps_its_output(tmp_path):
    child = python("import time; print('so far'); time.sleep(60); print('too', 'late')")
    hangs = python(f"import subprocess; subprocess.run({child})")
    outcome = gpu_check.run_step(hangs, tmp_path / "log", limit=5)
    assert (outcome.verdict, outcome.lines[0]) == ("TIMED OUT", "so far")
    assert "too late" not in outcome.lines


def run_with(path, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(path), str(gpu_check.ROOT)])}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=path, env=environment, capture_output=True, text=True)


@pytest.mark.thorough
def test_tests_go_on_after_a_fault_on_the_device(tmp_path):
    (tmp_path / "test_fault.py").write_text(
        """
import torch

def lost():
    raise RuntimeError("device-side assert triggered")

def test_first():
    torch.cuda.is_initialized, torch.cuda.synchronize = lambda: True, lost
    lost()

def test_second():
    assert torch.cuda.synchronize is not lost
"""
    )
    options = "-p", "tests.conftest", "--backends=portable", "-n", "1", "-rA"
    output = run_with(tmp_path, "pytest", *options).stdout
    assert "FAILED test_fault.py::test_first" in output
    assert "PASSED test_fault.py::test_second" in output


@pytest.mark.exhaustive
def test_the_benchmark_goes_on_after_a_wrong_row(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        """
import roi_ops
right = roi_ops.roi_align
roi_ops.roi_align = lambda x, *args, **kwargs: right(x, *args, **kwargs) + (x.shape[1] == 1)
"""
    )
    options = "--memory=kept", "--rehearse", "--only", "smallest", "tiny", "--tables", "replays"
    result = run_with(tmp_path, "benchmarks", *options)
    assert result.returncode == 1 and "smallest: 1 of 1 elements differ" in result.stderr
    assert "| tiny |" in result.stdout and "| smallest |" not in result.stdout


def test_every_device_gets_the_same_random_numbers():
    from benchmarks import workloads

    for name in workloads.WORKLOADS:
        states = []
        for device in ("cpu", "meta"):
            assert workloads.make(name, device).maps[0].device.type == device
            states.append(torch.get_rng_state())
        assert torch.equal(*states), name


@pytest.mark.exhaustive
@pytest.mark.skipif(torch.__version__ < "2.10", reason="the peers lack float16 on the CPU")
def test_every_call_that_a_gpu_would_time_works(tmp_path):
    from benchmarks.workloads import WORKLOADS

    tables = "replays", "forward", "backward", "formats"
    result = run_with(
        tmp_path, "benchmarks", "--memory=kept", "--rehearse", "--tables", "batch", *tables
    )
    assert result.returncode == 0, result.stderr
    assert all(f"| {name} |" in result.stdout for name in WORKLOADS)
    replays = result.stdout.partition("| Replays")[2].partition("| Forward")[0]
    assert all(f"| {name} |" in replays for name in WORKLOADS)
    assert "| 12 images" in result.stdout
    assert result.stdout.count("| fpn |") == len(tables)
