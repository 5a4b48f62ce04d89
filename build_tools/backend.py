"""setuptools' build backend, which also asks for the compilers and headers that are missing."""

from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

from .toolchain import missing_requirements


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *missing_requirements()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_editable(config_settings), *missing_requirements()]
