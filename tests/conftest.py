"""The `backend` fixture runs a test on each back end; `--backends` picks among them."""

import os
import platform
import sys
from dataclasses import dataclass

import pytest
import torch

from roi_ops._backends import choice
from roi_ops._backends.native import library, passes
from roi_ops._backends.portable.engine import PortableBackend

from . import native_builds

VECTOR_SET = "neon" if platform.machine().lower() in ("arm64", "aarch64") else "avx2"
FAMILIES = {
    "cpu": ["generic", VECTOR_SET],
    "portable": ["portable"],
    "cuda-on-host": [
        "cuda-on-host",
        "cuda-on-host-reversed",
        "cuda-on-host-deterministic",
        "cuda-on-host-deterministic-reversed",
    ],
    "cuda": ["cuda", "cuda-deterministic"],
}


@dataclass(frozen=True)
class Backend:
    name: str
    device: str

    @property
    def emulated(self):
        return self.name.startswith("cuda-on-host")


def pytest_addoption(parser):
    parser.addoption(
        "--backends", type=lambda text: text.split(","), help=f"some of {','.join(FAMILIES)}"
    )
    parser.addoption("--thorough", action="store_true", help="add the tests that take long")
    parser.addoption("--exhaustive", action="store_true", help="add those too long for CI")
    parser.addoption("--cases", type=int, default=40, help="random cases for each back end")


def pytest_sessionstart(session):
    if hasattr(session.config, "workerinput"):  # xdist's workers already fill the cores
        torch.set_num_threads(1)
    wants_kernels = "cpu" in (session.config.getoption("--backends") or FAMILIES)
    if wants_kernels and (reason := choice.why_portable(torch.device("cpu"))):
        raise pytest.UsageError(f"the compiled kernels are not in use: {reason}")


def _is_a_twin(name):
    """Whether it differs from another only in its instructions, or in the order of its threads."""
    return "reversed" in name or (name == "generic" and name != BEST_SET)


def _backends_for(test, families):
    named = test.config.getoption("--backends")
    families = [each for each in families if each in (named or FAMILIES)]
    if only := test.get_closest_marker("backends"):
        families = [each for each in families if each in only.args]
    if test.get_closest_marker("python_side"):
        on_the_cpu = [each for each in families if each != "cuda"]
        families = [each for each in families if each not in on_the_cpu[1:]]
    marks = {"cuda": [pytest.mark.cuda], "cuda-on-host": [pytest.mark.toolchain]}
    for family in families:
        names = FAMILIES[family]
        if test.get_closest_marker("python_side"):
            names = [BEST_SET] if family == "cpu" and BEST_SET else names[:1]
        if test.get_closest_marker("no_map_gradient"):
            names = [name for name in names if "deterministic" not in name]
        family_marks = marks.get(family, [])
        for name in names:
            if not _is_a_twin(name):
                yield pytest.param(name, marks=family_marks)
            elif named or test.config.getoption("--thorough"):
                yield pytest.param(name, marks=[*family_marks, pytest.mark.twin])


# Last, so that the back ends of one case follow each other, and can share its reference.
@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc):
    """`cpu_kernels` is `backend` without the portable and CUDA ones."""
    for fixture, families in (("backend", FAMILIES), ("cpu_kernels", ["cpu"])):
        if fixture in metafunc.fixturenames:
            names = list(_backends_for(metafunc.definition, families))
            metafunc.parametrize(fixture, names, indirect=True)


def pytest_collection_modifyitems(config, items):
    left_out = {
        "thorough": not config.getoption("--thorough"),
        "exhaustive": not config.getoption("--exhaustive"),
        "cuda": not torch.cuda.is_available(),
    }
    kept, others = [], []
    for each in items:
        is_left_out = any(left_out.get(mark.name) for mark in each.iter_markers())
        (others if is_left_out else kept).append(each)
    items[:] = kept
    config.hook.pytest_deselected(items=others)


def pytest_terminal_summary(terminalreporter):
    if not torch.cuda.is_available():
        terminalreporter.write_line("There is no GPU, so the tests marked cuda were left out.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("toolchain") and sys.platform != "linux":
        pytest.skip("the tests' own native builds are written for Linux")


def pytest_runtest_logfinish():
    """After a fault on the device, or a failed capture of a graph, later tests would fail too."""
    if not torch.cuda.is_initialized():
        return
    try:
        torch.cuda.synchronize()
        torch.rand(1, device="cuda")  # a failed capture can leave the generator capturing
    except RuntimeError as error:
        if "PYTEST_XDIST_WORKER" in os.environ:
            os._exit(1)  # xdist names the test, and starts another worker for the rest
        pytest.exit(f"the GPU is unusable ({error}); with -n, the other tests would still run", 1)


BEST_SET = None if choice.why_portable(torch.device("cpu")) else library.instruction_set()


def implementation_of(name):
    if name == "portable":
        return PortableBackend()
    if name.startswith("cuda-on-host"):
        torch.ops.load_library(native_builds.cuda_on_host())
        torch.ops._roi_ops_cuda_on_host.run_threads_in_reverse("reversed" in name)
        # Each call then gets just the workspace that it asks for, so a sanitizer sees an overrun.
        return passes.CudaBackend("_roi_ops_cuda_on_host", usual_workspace=0)
    if library.instruction_set(name) != name:
        pytest.skip(f"this processor does not run {name}")
    return passes.CpuBackend()


@pytest.fixture
def backend(request, monkeypatch):
    name = request.param
    on_gpu = name in FAMILIES["cuda"]
    if on_gpu:
        assert library.gpu_problem(0) is None
    else:
        monkeypatch.setitem(choice.chosen, torch.device("cpu"), implementation_of(name))
    # This also fills new tensors with NaN, which shows any element that a kernel leaves unwritten.
    torch.use_deterministic_algorithms("deterministic" in name or name in FAMILIES["cpu"])
    yield Backend(name, "cuda" if on_gpu else "cpu")
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def cpu_kernels(request, monkeypatch):
    monkeypatch.setitem(choice.chosen, torch.device("cpu"), implementation_of(request.param))
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)
    if BEST_SET:
        library.instruction_set(BEST_SET)
