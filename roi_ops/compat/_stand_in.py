"""Supplies a module of ours where another package imports its missing compiled extension."""

import importlib.util
import multiprocessing
import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn


class _Loaded(Loader):
    """Hands over the real extension, which may not be initialised twice."""

    def __init__(self, module: ModuleType) -> None:
        self.module, self.spec = module, module.__spec__

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self.spec


class _StandIn(MetaPathFinder, Loader):
    """Decides at the import, since the package need not be on the path before."""

    def __init__(self, name: str, source: str) -> None:
        self.name, self.source = name, source
        self.real: _Loaded | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return install, (self.name, self.source)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name:
            return None
        found = None if self.real else PathFinder.find_spec(name, path)
        if found is not None and found.loader is not None and found.has_location:
            try:
                module = importlib.util.module_from_spec(found)
                found.loader.exec_module(module)
                self.real = _Loaded(module)
            except ImportError:
                pass  # built for another torch, CUDA or Python
        return ModuleSpec(name, self.real or self)

    def exec_module(self, module: ModuleType) -> None:
        ours = importlib.import_module(self.source)
        vars(module).update({name: getattr(ours, name) for name in ours.__all__})
        vars(module)["__getattr__"] = self._missing

    def _missing(self, name: str) -> Callable[..., NoReturn]:
        """The package looks up all its functions at import, long before it calls any."""
        if name.startswith("_"):
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(
                f"roi-ops does not supply {self.name}.{name}; it needs the real extension"
            )

        return missing


def pass_on_to_new_processes(name: str, finder: MetaPathFinder) -> None:
    """Unpickling `finder` must install it.

    A spawned process unpickles its parent's configuration before its own work, such as a
    DataLoader's dataset.
    """
    multiprocessing.current_process()._config[f"roi_ops {name}"] = finder  # type: ignore[attr-defined]


def install(name: str, source: str) -> _StandIn:
    """`name` gets the `__all__` of the module `source`."""
    finders = [each for each in sys.meta_path if isinstance(each, _StandIn) and each.name == name]
    if not finders:
        finders.append(_StandIn(name, source))
        sys.meta_path.insert(0, finders[0])
    pass_on_to_new_processes(name, finders[0])
    return finders[0]
