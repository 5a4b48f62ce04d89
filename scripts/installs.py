"""Installs the committed tree as users do, and runs it there. Needs Linux, micromamba and uv."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .common import ROOT, conda_environment, new_environment, run

CPU_KERNELS = "instruction set"
NO_COMPILER = {"CXX": "no-such-compiler", "ROI_OPS_DOWNLOAD_COMPILERS": 0}


class Machine:
    """A user's: a clone, an environment, and only the system's programs on the PATH."""

    def __init__(self, folder: Path, torch: str) -> None:
        self.folder, self.clone = folder, folder / "clone"
        run("git", "clone", "--quiet", ROOT, self.clone)
        run(sys.executable, "-m", "build", "--quiet", "--sdist", "--outdir", folder, self.clone)
        self.sdist, self.git = next(folder.glob("*.tar.gz")), f"git+{self.clone.as_uri()}"
        self.python = self.with_torch = new_environment(folder / "env")
        run(self.python, "-m", "pip", "install", "--quiet", torch)
        (folder / "bin").mkdir()
        (folder / "bin" / "uv").symlink_to(shutil.which("uv") or sys.exit("uv was not found"))

    def expect(self, command: str, *texts: str, fails: bool = False, **variables: object) -> str:
        environment = {k: v for k, v in os.environ.items() if not re.search("CUDA|VIRTUAL_ENV", k)}
        environment |= {"PATH": f"{self.python.parent}:{self.folder}/bin:/usr/bin:/bin"}
        environment |= {"TORCH_CUDA_ARCH_LIST": "8.6"} | {k: str(v) for k, v in variables.items()}
        result = subprocess.run(
            command, shell=True, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        output = result.stdout + result.stderr
        if bool(result.returncode) != fails or not all(text in output for text in texts):
            raise AssertionError(f"{command} should have given {texts}:\n{output[-4000:]}")
        return output

    def install(
        self, source: object, *texts: str, fails: bool = False, **variables: object
    ) -> None:
        command = f"python -m pip uninstall -y roi-ops; python -m pip install -v {source}"
        self.expect(f"{command} --no-cache-dir", *texts, fails=fails, **variables)

    def report(self, *texts: str) -> str:
        output = self.expect("python -m roi_ops", *texts)
        assert "Warning" not in output, output
        return output

    def follow_the_cure(self, report: str, **variables: object) -> None:
        for command in re.findall("`(.*?)`", report):
            self.expect(command, **variables)

    def fake_nvcc(self, script: str) -> Path:
        path = self.folder / "fake" / "bin" / "nvcc"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path.parents[1]

    def nvcc_12_6(self) -> Path:
        home = self.folder / "nvcc-12.6"
        packages = "cuda-nvcc-impl=12.6", "cuda-cudart-static=12.6"
        return home if home.exists() else conda_environment(home, *packages)


WAYS: dict[str, Callable[[Machine], None]] = {}


def way(function: Callable[[Machine], None]) -> None:
    WAYS[function.__name__] = function


@way
def sdist(user: Machine) -> None:
    user.install(user.sdist, ROI_OPS_CUDA=0)
    user.report(CPU_KERNELS)


@way
def readme(user: Machine) -> None:
    user.install(user.clone, ROI_OPS_CUDA=0)
    user.expect(f"cd {user.clone} && python -m roi_ops", CPU_KERNELS)


@way
def git_without_torch(user: Machine) -> None:
    user.python = new_environment(user.folder / "empty")
    user.install(user.git, ROI_OPS_CUDA=0)
    user.report(CPU_KERNELS)


@way
def readme_without_a_compiler(user: Machine) -> None:
    only_python = {"PATH": user.python.parent}
    first_command = f"cd {user.clone} && pip install -v . && python -m roi_ops"
    user.expect(first_command, "ziglang", "nvcc had no host compiler", CPU_KERNELS, **only_python)
    example = re.search("```python\n(.*?)```", (user.clone / "README.md").read_text(), re.DOTALL)
    (user.folder / "example.py").write_text(example[1])
    user.expect("python -W error::RuntimeWarning example.py", **only_python)


@way
def no_compiler_and_no_download_then_the_cure(user: Machine) -> None:
    for source in (user.clone, user.git):
        user.install(source, **NO_COMPILER)
        report = user.report("no C++ compiler was found")
        user.follow_the_cure(re.findall("cpu .*", report)[0], ROI_OPS_CUDA=0)
        user.report(CPU_KERNELS)


@way
def failing_compiler(user: Machine) -> None:
    user.install(user.sdist, "compiling failed", fails=True, CXX="false")


@way
def unfit_nvcc(user: Machine) -> None:
    for script, reason in {
        "echo 'Cuda compilation tools, release 10.2, V10.2.89'": "older than 12",
        "exit 1": "does not run",
    }.items():
        user.install(user.clone, CUDA_HOME=user.fake_nvcc(script))
        user.report(CPU_KERNELS, reason)
    home = user.fake_nvcc("exit 1")
    user.install(user.clone, "ROI_OPS_CUDA is 1, but", fails=True, CUDA_HOME=home, ROI_OPS_CUDA=1)


@way
def nvcc_refuses_the_compiler(user: Machine) -> None:
    gcc = conda_environment(user.folder / "gcc-14", "gxx=14") / "bin" / "g++"
    user.install(user.clone, CUDA_HOME=user.nvcc_12_6(), NVCC_PREPEND_FLAGS=f"-ccbin={gcc}")
    user.report(CPU_KERNELS, "unsupported GNU version")


@way
def pascal_with_nvcc_12_6(user: Machine) -> None:
    user.install(user.clone, CUDA_HOME=user.nvcc_12_6(), TORCH_CUDA_ARCH_LIST="6.1")
    user.expect("python -m roi_ops --require cpu cuda")


@way
def a_driver_but_no_nvcc(user: Machine) -> None:
    """Any library will do for the driver. The system's own nvcc is hidden from this build."""
    driver = user.folder / "driver"
    driver.mkdir()
    user.expect(f"cc -shared -x c /dev/null -o {driver}/libcuda.so.1")
    hide = "for each in /usr/local/cuda*/bin; do [ ! -d $each ] || mount -t tmpfs none $each; done"
    install = f"python -m pip install -v --force-reinstall --no-deps {user.clone}"
    command = f"unshare --map-root-user --mount sh -c '{hide}; {install}'"
    user.expect(command, "nvidia/cu13/bin/nvcc", "pip-build-env", LD_LIBRARY_PATH=driver)
    user.expect("python -m roi_ops --require cpu cuda")


@way
def pips_nvcc_by_the_cure_with_inherited_cards(user: Machine) -> None:
    user.install(user.clone, CUDA_HOME=user.fake_nvcc("exit 1"))
    get_nvcc, rebuild = re.findall("`(.*?)`", user.report("cuda-toolkit[nvcc"))
    user.expect(get_nvcc)
    texts = "nvidia/cu13/bin/nvcc", "leaving out 5.2", "leaving out 7.0"
    user.expect(f"{rebuild} -v", *texts, TORCH_CUDA_ARCH_LIST="5.2 7.0 8.6")
    user.expect("python -m pip check && python -m roi_ops --require cpu cuda")


@way
def uv_uses_the_installed_torch(user: Machine) -> None:
    user.expect(f"uv pip install --reinstall --no-deps {user.clone}", **NO_COMPILER)
    rebuild = re.findall("`(uv .*?)`", user.report("no C++ compiler was found"))[0]
    log = user.expect(f"{rebuild} -v", ROI_OPS_CUDA=0)
    assert not re.search(r"torch[>=]=|torch-\d", log), "uv fetched a torch for the build"
    user.report(CPU_KERNELS)


@way
def conda_pytorch(user: Machine) -> None:
    user.python = conda_environment(user.folder / "conda", "pytorch-cpu", "pip") / "bin" / "python"
    user.install(user.clone, ROI_OPS_CUDA=0)
    user.report(CPU_KERNELS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--torch", default="torch", help="a CUDA 13 build, to install first")
    options, failed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as name:
        user = Machine(Path(name), options.torch)
        for each in options.ways:
            user.python = user.with_torch
            try:
                WAYS[each](user)
                print(f"{each}: as expected", flush=True)
            except AssertionError as error:
                print(f"{each}: FAILED: {error}", flush=True)
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
