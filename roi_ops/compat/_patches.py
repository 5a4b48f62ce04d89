"""Replaces names in another package's modules, now or as soon as those are imported."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ._stand_in import pass_on_to_new_processes

# For each module, what its names get. A name may be that of a method, as in "Class.method".
Replacements = Mapping[str, Mapping[str, object]]


def _patch(module: ModuleType, replacements: Mapping[str, object]) -> None:
    for name, replacement in replacements.items():
        class_name, _, attribute = name.rpartition(".")
        setattr(getattr(module, class_name) if class_name else module, attribute, replacement)


class _Patcher(MetaPathFinder):
    def __init__(self, replacements: Replacements, in_a_new_process: Callable[[], None]) -> None:
        self.replacements, self.in_a_new_process = replacements, in_a_new_process

    def __reduce__(self) -> tuple[Any, ...]:
        return self.in_a_new_process, ()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.replacements else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            _patch(module, self.replacements[name])

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def install(package: str, replacements: Replacements, in_a_new_process: Callable[[], None]) -> None:
    for name in replacements.keys() & sys.modules.keys():
        _patch(sys.modules[name], replacements[name])
    if not any(getattr(each, "replacements", None) is replacements for each in sys.meta_path):
        patcher = _Patcher(replacements, in_a_new_process)
        sys.meta_path.insert(0, patcher)
        pass_on_to_new_processes(package, patcher)
