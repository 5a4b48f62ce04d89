"""Writes and runs a ninja file."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .compiler import WINDOWS, Compiler

RULES = """\
rule run
  command = $line
rule compile
  command = $line
  depfile = $out.d
  deps = gcc
rule compile_msvc
  command = $line
  deps = msvc
"""


def _escape(path: Path) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


class Build:
    """Steps that produce files in one folder. Only stale ones run."""

    def __init__(self, folder: Path, compiler: Compiler) -> None:
        self.folder = folder.resolve()
        self.compiler = compiler
        self._steps: list[str] = []

    def step(
        self, rule: str, output: Path, inputs: Sequence[Path], words: Sequence[object]
    ) -> Path:
        line = (subprocess.list2cmdline if WINDOWS else shlex.join)([str(word) for word in words])
        self._steps.append(
            f"build {_escape(output)}: {rule} {' '.join(map(_escape, inputs))}\n"
            f"  line = {line.replace('$', '$$')}\n"
            f"  description = {output.name}\n"
        )
        return output

    def compile(self, name: str, source: Path, flags: Sequence[str]) -> Path:
        output = self.folder / f"{name}.o"
        if self.compiler.is_msvc:
            rule, rest = "compile_msvc", ["/showIncludes", "/c", source, f"/Fo{output}"]
        else:
            rule, rest = "compile", ["-MMD", "-MF", f"{output}.d", "-c", source, "-o", output]
        return self.step(rule, output, [source], [*self.compiler.command, *flags, *rest])

    def link(self, name: str, objects: Sequence[Path], flags: Sequence[str]) -> Path:
        output = self.folder / name
        target = ["/nologo", f"/Fe{output}"] if self.compiler.is_msvc else ["-o", str(output)]
        return self.step(
            "run", output, objects, [*self.compiler.command, *objects, *target, *flags]
        )

    def run(self) -> None:
        """A failure's CalledProcessError has the compilers' output."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "build.ninja").write_text(RULES + "".join(self._steps), encoding="utf-8")
        jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
        command = [_find_ninja(), "-C", str(self.folder), "-j", jobs]
        lines = []
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, errors="replace"
        ) as ninja:
            for line in ninja.stdout or ():  # as they come, so that `pip install -v` shows progress
                print(line, end="", file=sys.stderr, flush=True)
                lines.append(line)
        if ninja.returncode:
            raise subprocess.CalledProcessError(ninja.returncode, command, "".join(lines))


def _find_ninja() -> str:
    if path := shutil.which("ninja"):
        return path
    import ninja  # an environment that is not activated has it off the PATH

    return str(Path(ninja.BIN_DIR) / "ninja")
