"""What is loaded, what happens when it cannot be, and `python -m roi_ops`."""

import json
import re
import shlex
import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import roi_align
import roi_ops
from build_tools.package import LeftOut, write_record
from roi_ops import __main__ as report
from roi_ops._backends import choice
from roi_ops._backends.native import cures, library, passes
from roi_ops._backends.portable.engine import PortableBackend

from ..helpers import run_python
from ..native_builds import ROOT

pytestmark = pytest.mark.slow

BY_UV = any("uv" in (d.read_text("INSTALLER") or "") for d in distributions(name="roi-ops"))
INSTALL = "uv pip install --python " if BY_UV else "-m pip install "

CROP_TWICE_THEN_REPORT = """
    import runpy, warnings, torch, roi_align
    warnings.simplefilter("always")
    for _ in range(2):
        crop = roi_align.CropAndResize(1, 1)
        assert crop(torch.ones(1, 1, 3, 3), torch.zeros(1, 4), torch.zeros(1)).item() == 1
    runpy.run_module("roi_ops", run_name="__main__")
"""


@pytest.fixture
def libraries(tmp_path):
    """The library folder of a copy of the packages, which Python finds when run in tmp_path."""
    if reason := library.load("cpu"):
        pytest.skip(f"needs the CPU library to take away: {reason}")
    for package in (roi_ops, roi_align):
        shutil.copytree(Path(package.__file__).parent, tmp_path / package.__name__)
    built = library.library_path("cpu").parent
    return Path(shutil.copytree(built, tmp_path / "roi_ops" / "_lib", dirs_exist_ok=True))


def never_built(folder):
    """With C++ unlike that of the installed package, whose libraries it would borrow."""
    shutil.rmtree(folder)
    with_changed_sources(folder)


def with_changed_sources(folder):
    with open(shutil.copytree(ROOT / "csrc", folder.parents[1] / "csrc") / "scalar.h", "a") as file:
        file.write("// changed\n")


def no_compiler(folder):
    (folder / library.library_path("cpu").name).unlink()
    write_record(folder, {"cpu": LeftOut("no_compiler", "no C++ compiler was found")})


def corrupt(folder, kind="cpu"):
    (folder / library.library_path(kind).name).write_bytes(b"not a library")


@pytest.mark.parametrize(
    ("damage", "cause", "cure"),
    [
        pytest.param(
            never_built, "a source folder that was never built", INSTALL, marks=pytest.mark.thorough
        ),
        pytest.param(
            with_changed_sources, "whose C++ has changed", INSTALL, marks=pytest.mark.thorough
        ),
        (no_compiler, "because no C++ compiler was found", "with a C++17 compiler on the PATH"),
        pytest.param(corrupt, "did not load", "--force-reinstall", marks=pytest.mark.thorough),
    ],
)
def test_falling_back_warns_once_with_cause_and_cure(libraries, tmp_path, damage, cause, cure):
    damage(libraries)
    result = run_python(CROP_TWICE_THEN_REPORT, cwd=tmp_path, ROI_OPS_BACKEND="")
    assert result.stderr.count("RuntimeWarning: roi-ops is using") == 1
    for text in (result.stderr, result.stdout):
        assert cause in text
        assert cure in text


@pytest.mark.thorough
def test_a_checkout_borrows_the_libraries_of_the_install_that_it_hides(libraries, tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("roi_ops", "roi_align"):
        shutil.copytree(tmp_path / name, checkout / name, ignore=shutil.ignore_patterns("_lib"))
    shutil.copytree(ROOT / "csrc", checkout / "csrc")
    result = run_python(CROP_TWICE_THEN_REPORT, cwd=checkout, PYTHONPATH=str(tmp_path))
    assert f"roi_align  {checkout}" in result.stdout
    assert f"cpu        {libraries}" in result.stdout


@pytest.mark.thorough
def test_importing_again():
    run_python(
        """
        import gc, sys, torch
        for _ in range(3):
            import roi_ops
            x = torch.ones(1, 1, 3, 3)
            crop = lambda x: roi_ops.roi_align(x, torch.zeros(1, 5), 2).sum()
            assert crop(x) == torch.func.grad(crop)(x).sum() == 4
            module, inputs = roi_ops.RoIPool(1), (x, torch.zeros(1, 5))
            assert torch.export.export(module, inputs).module()(*inputs) == 1
            for name in [name for name in sys.modules if name.startswith("roi_")]:
                del sys.modules[name]
            del roi_ops, module
            gc.collect()
        """
    )


@pytest.mark.thorough
def test_broken_cuda_library_leaves_the_cpu_alone(libraries, tmp_path):
    corrupt(libraries, "cuda")
    result = run_python(CROP_TWICE_THEN_REPORT, cwd=tmp_path, ROI_OPS_BACKEND="")
    assert "instruction set" in result.stdout
    assert "roi-ops is using" not in result.stderr
    assert ("did not load" in result.stdout) == (torch.version.cuda is not None)


@pytest.mark.parametrize("damage", [no_compiler, corrupt])
@pytest.mark.thorough
def test_only_the_flag_makes_the_fallback_a_failure(libraries, tmp_path, damage):
    code = "import runpy, sys; sys.argv += {}; runpy.run_module('roi_ops', run_name='__main__')"
    strict = code.format(["--require", "cpu"])
    assert "required   cpu: loads" in run_python(strict, cwd=tmp_path).stdout
    damage(libraries)
    run_python(code.format([]), cwd=tmp_path)
    result = run_python(strict, cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert "required   cpu: FAILED" in result.stdout


@pytest.mark.parametrize(("code", "lasts"), [(2, False), (46, False), (35, True), (209, True)])
def test_only_a_lasting_cuda_error_is_remembered(monkeypatch, code, lasts):
    answers, tensor = [code, 0], SimpleNamespace(is_cpu=False, device=torch.device("cuda", 0))
    ops = torch.ops._roi_ops_native
    monkeypatch.setattr(ops, "cuda_status", lambda index: answers.pop(0), raising=False)
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(library, "load", lambda kind: None)
    monkeypatch.setattr(library, "_gpu_status", {})
    monkeypatch.setattr(passes, "CudaBackend", str)
    for name, value in {"_SETTING": "", "chosen": {}, "_warned": set()}.items():
        monkeypatch.setattr(choice, name, value)
    with pytest.warns(RuntimeWarning, match=f"CUDA error {code}"):
        assert type(choice.backend_for(tensor)) is PortableBackend
    for _ in range(2):
        assert type(choice.backend_for(tensor)) is (PortableBackend if lasts else str)
    assert (library.gpu_problem(0) is not None) == lasts


@pytest.mark.skipif(sys.platform == "win32", reason="reads the commands as a POSIX shell does")
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_cures_name_the_installer_and_the_source(monkeypatch, tmp_path, installer):
    clone, wheel = tmp_path / "my clone", tmp_path / "roi_ops.whl"
    clone.mkdir()
    wheel.touch()
    git = {"url": "https://example.org/r.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    for record, again, from_source in [
        ({"url": clone.as_uri()}, [str(clone)], None),
        ({"url": clone.as_uri(), "dir_info": {"editable": True}}, ["-e", str(clone)], None),
        (git, ["git+https://example.org/r.git@abc"], None),
        ({"url": wheel.as_uri()}, [str(wheel)], ["."]),
        ({"url": (tmp_path / "gone").as_uri()}, ["."], None),
        ({}, ["."], None),
    ]:
        files = {"INSTALLER": installer, "direct_url.json": json.dumps(record)}
        monkeypatch.setattr(cures, "_installed", files.get)
        for cure, source in (cures.reinstall(), again), (cures.rebuild(), from_source or again):
            words = shlex.split(re.search("`(.*)`", cure)[1])
            assert words[0] == ("uv" if installer == "uv" else sys.executable)
            assert words[words.index("--no-cache-dir") + 1 :] == source
            assert cure.endswith("in a clone of roi-ops") == (source == ["."])


@pytest.mark.parametrize(("cuda", "version"), [("13.2", "13.2"), ("12.8", "13.0")])
def test_the_cure_for_no_nvcc_keeps_torchs_toolkit(monkeypatch, cuda, version):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    cure = cures.build("no_fit_nvcc")
    assert f"cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={version}.*" in cure
    assert ("nvcc 12" in cure) == (cuda == "12.8")


def test_the_cure_for_no_host_compiler_names_one():
    cure = cures.build("no_host_compiler")
    assert cure.startswith("install Visual Studio" if sys.platform == "win32" else "install g++, ")


@pytest.mark.thorough
def test_portable_on_request_is_quiet_and_a_misspelling_is_not():
    result = run_python(CROP_TWICE_THEN_REPORT, ROI_OPS_BACKEND="portable")
    assert "portable back end, because ROI_OPS_BACKEND=portable" in result.stdout
    assert "roi-ops is using" not in result.stderr
    assert (
        "expected 'portable'"
        in run_python("import roi_ops", check=False, ROI_OPS_BACKEND="portible").stderr
    )


def test_devices_without_kernels_say_so(monkeypatch):
    monkeypatch.setattr(choice, "_SETTING", "")
    assert "no compiled kernels for mps" in choice.why_portable(torch.device("mps"))
    monkeypatch.setattr(torch.version, "hip", "6.2")
    assert "no compiled kernels for ROCm" in choice.why_portable(torch.device("cuda", 0))


def test_report_fails_on_wrong_values(monkeypatch, capsys):
    assert report._main() == 0
    monkeypatch.setattr(
        report, "crop_and_resize", lambda *args: roi_ops.crop_and_resize(*args).flip(-1)
    )
    assert report._main() == 1
    assert "FAILED: wrong values" in capsys.readouterr().out


def test_report_finds_a_stale_roi_align_folder(tmp_path):
    (tmp_path / "roi_align").mkdir()
    (tmp_path / "roi_align" / "__init__.py").touch()
    result = run_python(
        "import runpy; runpy.run_module('roi_ops', run_name='__main__')",
        cwd=tmp_path,
        PYTHONPATH=str(Path(roi_ops.__file__).parents[1]),
    )
    assert "not from roi-ops; remove or rename that copy" in result.stdout


def test_import_brings_in_nothing_heavy():
    run_python(
        """
        import sys, torch
        before = set(sys.modules)
        import roi_align, roi_ops
        added = {name for name in set(sys.modules) - before if not name.startswith("roi_")}
        heavy = ("torch._dynamo", "torch._inductor", "torch.onnx", "sympy", "torchvision")
        assert not [name for name in added if name.startswith(heavy)], added
        """
    )


def test_losing_private_torch_names_costs_only_the_shortcut():
    run_python(
        """
        import torch
        hidden = torch._C._len_torch_dispatch_stack
        del torch._C._len_torch_dispatch_stack
        import roi_ops
        torch._C._len_torch_dispatch_stack = hidden
        x = torch.ones(1, 1, 3, 3, requires_grad=True)
        roi_ops.roi_align(x, torch.zeros(1, 5), 2).sum().backward()
        assert not roi_ops._core.watchers.is_plain([x]) and x.grad.sum() == 4
        """
    )
