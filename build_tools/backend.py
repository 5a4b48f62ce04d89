"""setuptools' build backend, which also asks for torch's headers where none are installed."""

from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

from .compiler import find_compiler
from .environments import find_torch


def _headers() -> list[str]:
    # An unconditional requirement would install gigabytes for every build.
    return ["torch>=2.10"] if find_compiler() and not find_torch() else []


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *_headers()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_editable(config_settings), *_headers()]
