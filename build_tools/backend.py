"""setuptools' build backend, which also asks for torch's headers where none are installed."""

from typing import Any

from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403

from . import toolchain


def _headers() -> list[str]:
    # An unconditional requirement would install gigabytes for every build.
    return ["torch>=2.10"] if toolchain.find_compiler() and not toolchain.find_torch() else []


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_wheel(config_settings), *_headers()]


def get_requires_for_build_editable(config_settings: Any = None) -> list[str]:  # type: ignore[no-redef]
    return [*build_meta.get_requires_for_build_editable(config_settings), *_headers()]
