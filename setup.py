"""Connects the native build in build_tools/ to setuptools. Metadata is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))

from build_tools.package import build_package  # noqa: E402


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class BuildLibraries(build_ext):
    def run(self) -> None:
        packages = ROOT if self.inplace or self.editable_mode else Path(self.build_lib)
        build_package(packages / "roi_ops" / "_lib", Path(self.build_temp))


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The libraries use no Python API.
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=NativeDistribution,
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": AnyPythonWheel},
)
