"""How a build finds its tools, on made-up machines. scripts/installs.py runs real installs."""

import ctypes
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from build_tools import compiler, environments, libraries, nvcc, package, toolchain, zig
from build_tools.ninja import Build

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="makes up POSIX programs and paths")

TORCH = environments.Torch((2, 14), (13, 0), Path("include"), ())
NVCC_13 = "echo release 13.0, V13.0.88 compute_75 compute_86 compute_90"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def made_up_torch(prefix, version="2.14.1", headers_under_prefix=False):
    root = prefix / "lib/python3.11/site-packages/torch"
    ((prefix if headers_under_prefix else root) / "include/torch/csrc").mkdir(parents=True)
    (root / "include").mkdir(parents=True, exist_ok=True)
    (root / "version.py").write_text(f"__version__ = '{version}'\ncuda: Optional[str] = '12.8'\n")
    (prefix / "pyvenv.cfg").touch()
    return root


def test_condas_headers_and_libraries_lie_under_its_prefix(tmp_path, monkeypatch):
    root = made_up_torch(tmp_path, headers_under_prefix=True)
    monkeypatch.setattr(environments, "_own_folders", lambda: [root.parent])
    expected = (2, 14), (12, 8), tmp_path / "include", (root / "lib", tmp_path / "lib")
    assert environments.find_torch() == environments.Torch(*expected)


def test_a_build_by_uv_finds_the_users_torch_if_it_is_new_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(environments, "_own_folders", list)
    monkeypatch.setenv("PWD", str(tmp_path / "project" / "docs"))
    monkeypatch.setenv("PATH", f"{tmp_path}/old/bin:{tmp_path}/activated/bin")
    made_up_torch(tmp_path / "old", "2.4.0")
    assert environments.find_torch() is None
    for prefix in ("project/.venv", "activated"):
        root = made_up_torch(tmp_path / prefix)
        assert environments.find_torch().headers == root / "include"


def test_pips_nvcc_is_found_and_preferred_to_one_of_another_major(tmp_path, monkeypatch):
    pips = program(tmp_path / "nvidia/cu13/bin/nvcc", NVCC_13)
    program(tmp_path / "bin/nvcc", "echo release 12.6, compute_61")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("CUDA_HOME", raising=False)
    assert nvcc.find_nvccs(TORCH)[0] == nvcc.Nvcc(str(pips), 13, (75, 86, 90))


@pytest.mark.parametrize(
    ("requested", "codes", "left_out"),
    [
        ("5.2 7.0 8.6", {75: "sm_86"}, ["5.2", "7.0"]),
        ("Pascal;Hopper+PTX", {90: "sm_90,compute_90"}, ["6.0", "6.1"]),
        ("9.0a", {90: "sm_90a"}, []),
        ("3.5+PTX", {75: "sm_75", 90: "sm_90,compute_90"}, ["3.5+PTX"]),
    ],
)
def test_cards_that_nvcc_cannot_build_are_left_out(monkeypatch, requested, codes, left_out, capsys):
    monkeypatch.setattr(nvcc, "cards_present", list)
    flags = nvcc.architecture_flags(nvcc.Nvcc("nvcc", 13, (75, 86, 90)), requested)
    assert flags == flags_for(codes)
    assert [line.split()[3][:-1] for line in capsys.readouterr().err.splitlines()] == left_out


def flags_for(codes):
    return [f"-gencode=arch=compute_{source},code=[{each}]" for source, each in codes.items()]


CUDA_12, CUDA_13 = (60, 61, 70, 75, 80, 86, 90), (75, 80, 86, 90, 100, 110, 120)
EVERY_CARD_OF_13 = {75: "sm_75,sm_80", 90: "sm_90,sm_100,sm_110,sm_120,compute_90"}


@pytest.mark.parametrize("requested", [None, "", "native"])
@pytest.mark.parametrize(
    ("known", "present", "codes"),
    [
        (CUDA_13, [], EVERY_CARD_OF_13),
        (CUDA_13, [61], EVERY_CARD_OF_13),
        (CUDA_13, [86], {75: "sm_86,compute_75"}),
        (CUDA_13, [80, 120], {75: "sm_80,compute_75", 90: "sm_120"}),
        (CUDA_12, [61], {60: "sm_61,compute_60"}),
        (CUDA_12, [], {60: "sm_60", 70: "sm_70,sm_75,sm_80", 90: "sm_90,compute_90"}),
    ],
)
def test_by_default_this_machines_cards_get_machine_code_and_the_others_ptx(
    monkeypatch, requested, known, present, codes
):
    monkeypatch.setattr(nvcc, "cards_present", lambda: present)
    assert nvcc.architecture_flags(nvcc.Nvcc("nvcc", 13, known), requested) == flags_for(codes)


@pytest.mark.toolchain
@pytest.mark.parametrize(("status", "cards"), [(0, [86, 120]), (100, [])])
def test_the_driver_names_the_cards(tmp_path, monkeypatch, status, cards):
    """A stand-in with the driver's C interface. Status 100 is that of a machine without a card."""
    (tmp_path / "driver.cpp").write_text(
        f"""extern "C" {{
        int cuInit(unsigned) {{ return {status}; }}
        int cuDeviceGetCount(int* count) {{ return *count = 3, 0; }}
        int cuDeviceGet(int* device, int index) {{ return *device = index + 7, 0; }}
        int cuDeviceGetAttribute(int* value, int attribute, int device) {{
          const int card = device == 8 ? 120 : 86;
          return *value = attribute == 75 ? card / 10 : attribute == 76 ? card % 10 : -1, 0;
        }}
        }}"""
    )
    command = [*compiler.find_system_compiler().command, "-shared", "-fPIC", "driver.cpp"]
    subprocess.run([*command, "-o", "driver.so"], cwd=tmp_path, check=True)
    monkeypatch.setattr(nvcc, "_driver", lambda: ctypes.CDLL(str(tmp_path / "driver.so")))
    assert nvcc.cards_present() == cards


@pytest.mark.thorough
@pytest.mark.toolchain
def test_cuda_compiles_beside_the_rsqrt_of_a_new_glibc(tmp_path, monkeypatch):
    found = [each for each in nvcc.find_nvccs(TORCH) if each.fault is None]
    if not found:
        pytest.skip("needs nvcc")
    (tmp_path / "math.h").write_text(
        "#include_next <math.h>\n#ifdef __USE_GNU\n"
        'extern "C" double rsqrt(double) noexcept(true);\n#endif\n'
    )
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-I{tmp_path}")
    build = Build(tmp_path, compiler.find_system_compiler())
    steps = {}
    monkeypatch.setattr(build, "step", lambda _, to, __, words: steps.setdefault(to.stem, words))
    libraries.add_cuda_library(build, TORCH, found[0])
    assert subprocess.run(steps["cuda_status"]).returncode == 0


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo release 11.8, V11.8.89", "is of CUDA 11.8, older than 12"),
        ("exit 3", "does not run"),
        ("echo nonsense", "gives no version"),
        (
            f"[ $# = 1 ] && {NVCC_13} && exit; echo 'a.h:1: error: unsupported GNU'; exit 1",
            "failed (unsupported GNU)",
        ),
    ],
)
def test_an_unfit_nvcc_costs_only_the_cuda_library(tmp_path, monkeypatch, script, reason):
    program(tmp_path / "bin/nvcc", script)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(package, "_build_cpu", lambda *args: program(tmp_path / "cpu.so", ""))
    monkeypatch.delenv("ROI_OPS_CUDA", raising=False)
    package.build_package(tmp_path / "lib", tmp_path / "build")
    assert (tmp_path / "lib/cpu.so").exists()
    code, cause = json.loads((tmp_path / "lib/build.json").read_text())["left_out"]["cuda"]
    assert code == "unfit_cuda_home" and reason in cause
    monkeypatch.setenv("ROI_OPS_CUDA", "1")
    with pytest.raises(SystemExit, match="ROI_OPS_CUDA is 1, but"):
        package.build_package(tmp_path / "lib", tmp_path / "build")


@pytest.mark.parametrize("status", [0, 2])
def test_a_mac_without_its_tools_has_no_compiler(monkeypatch, tmp_path, status):
    answer = subprocess.CompletedProcess([], status, "" if status else f"{tmp_path}\n")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(compiler.sys, "platform", "darwin")
    monkeypatch.setattr(compiler.shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(compiler.subprocess, "run", lambda *args, **kwargs: answer)
    assert (compiler.find_system_compiler.__wrapped__() is None) == bool(status)


def test_windows_keeps_backslashes_and_refuses_a_32_bit_compiler(monkeypatch):
    monkeypatch.setattr(compiler, "WINDOWS", True)
    assert compiler.split_words(r'/IC:\a\b "/IC:\c d"') == [r"/IC:\a\b", r"/IC:\c d"]
    monkeypatch.setenv("ARCHFLAGS", "x86_64")
    for target, usable in ("x86", False), ("x64", True):
        monkeypatch.setattr(compiler.shutil, "which", lambda name: f"/Hostx64/{target}/cl.exe")
        assert bool(compiler._usable("cl")) == usable


GCC = compiler.Compiler(("g++",), "x86_64")
ZIG = compiler.Compiler(("zig", "c++"), "x86_64")
PIPS_NVCC = "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.2.*"
NO_DOWNLOADS = {"ROI_OPS_DOWNLOAD_COMPILERS": "0"}


@pytest.fixture
def pretend(monkeypatch):
    """A machine with GCC, a driver, a torch for CUDA 13.2 and no nvcc, but for some changes."""

    def machine(
        gcc=GCC,
        torch=replace(TORCH, cuda=(13, 2)),  # noqa: B008 (it is frozen)
        driver=True,
        nvccs=(),
        windows=False,
        processor="x86_64",
        installed_zig=None,
        variables=None,
    ):
        monkeypatch.setattr(toolchain, "find_system_compiler", lambda: gcc)
        monkeypatch.setattr(toolchain, "find_torch", lambda: torch)
        monkeypatch.setattr(toolchain, "has_driver", lambda: driver)
        monkeypatch.setattr(toolchain, "find_nvccs", lambda torch: nvccs)
        monkeypatch.setattr(toolchain, "WINDOWS", windows)
        monkeypatch.setattr(toolchain, "target_machine", lambda: processor)
        monkeypatch.setattr(zig, "find_zig", lambda: installed_zig)
        for name in "CXX", "CUDA_HOME", "ROI_OPS_CUDA", *NO_DOWNLOADS:
            monkeypatch.setenv(name, (variables or {}).get(name, ""))

    return machine


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [PIPS_NVCC]),
        ({"nvccs": [nvcc.Nvcc("old", fault="is too old")]}, [PIPS_NVCC]),
        ({"nvccs": [nvcc.Nvcc("nvcc", 12)]}, []),
        ({"driver": False}, []),
        ({"torch": replace(TORCH, cuda=(12, 8))}, []),
        ({"torch": replace(TORCH, cuda=None)}, []),
        ({"variables": {"ROI_OPS_CUDA": "0"}}, []),
        ({"variables": {"CUDA_HOME": "/chosen"}}, []),
        ({"variables": NO_DOWNLOADS}, []),
        ({"gcc": None}, [zig.REQUIREMENT]),
        ({"gcc": None, "variables": NO_DOWNLOADS}, []),
        ({"gcc": None, "processor": "other"}, []),
        ({"gcc": None, "torch": replace(TORCH, version=(2, 9))}, []),
        ({"torch": None}, ["torch>=2.10"]),
        ({"gcc": None, "torch": None}, [zig.REQUIREMENT, "torch>=2.10"]),
        ({"gcc": None, "torch": None, "variables": NO_DOWNLOADS}, []),
        ({"windows": True}, [zig.REQUIREMENT, PIPS_NVCC]),
        ({"windows": True, "variables": {"CXX": "cl"}}, [PIPS_NVCC]),
    ],
)
def test_a_build_asks_only_for_what_it_lacks_and_can_use(pretend, changes, expected):
    pretend(**changes)
    assert toolchain.missing_requirements() == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"installed_zig": ZIG}, GCC),
        ({"installed_zig": ZIG, "gcc": None}, ZIG),
        ({"installed_zig": ZIG, "windows": True}, ZIG),
        ({"installed_zig": ZIG, "windows": True, "variables": {"CXX": "g++"}}, GCC),
        ({"windows": True}, GCC),
        ({"gcc": None}, None),
    ],
)
def test_which_compiler_builds_the_cpu_library(pretend, changes, expected):
    pretend(**changes)
    assert toolchain.find_cpu_compiler() == expected
