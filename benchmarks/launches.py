"""Counts what a call would cost on a GPU, on any device: its ops, and its waits for the device."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from roi_ops._backends.portable.engine import PortableBackend

# These read a value on the host, or have a result whose size depends on values.
_WAITING_TAGS = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
_INDEXING = ("index", "index_put", "index_put_")  # which wait only for a mask
# On the CPU these do nothing, so the dispatcher never sees them.
_TRANSFERS = [(Tensor, "cpu"), (Tensor, "tolist"), (torch, "from_numpy"), (torch, "tensor")]


@dataclass
class Launches:
    ops: list[str] = field(default_factory=list)  # that are not views
    waits: list[str] = field(default_factory=list)
    dtypes: set[torch.dtype] = field(default_factory=set)
    writes_to_parts: set[str] = field(default_factory=set)  # ops in place, on a view with an offset


class _Recorder(TorchDispatchMode):
    def __init__(self, launches: Launches) -> None:
        super().__init__()
        self.launches = launches

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name, result = op.overloadpacket.__name__, op(*args, **kwargs or {})
        if not op.is_view and name != "_unsafe_view":
            self.launches.ops.append(name)
        if name.endswith("_") and args[0].storage_offset() > 0:
            self.launches.writes_to_parts.add(name)
        if name in _INDEXING:
            waits = any(each is not None and each.dtype == torch.bool for each in args[1])
        else:
            waits = any(tag in op.tags for tag in _WAITING_TAGS)
        self.launches.waits += [name] * waits
        self.launches.dtypes |= {
            each.dtype for each in tree_leaves(result) if torch.is_tensor(each)
        }
        return result


@contextlib.contextmanager
def recording(launches: Launches) -> Iterator[None]:
    def noting(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: (launches.waits.append(name), function(*args, **kwargs))[1]

    with contextlib.ExitStack() as stack:
        for owner, name in _TRANSFERS:
            stack.enter_context(mock.patch.object(owner, name, noting(name, getattr(owner, name))))
        stack.enter_context(_Recorder(launches))
        yield


def count_launches(task: Callable[[], object]) -> Launches:
    """Of the portable back end, within `task`. A mode around the call would see just one op."""
    launches = Launches()
    passes = {
        name: recording(launches)(getattr(PortableBackend, name))
        for name in ("forward", "spread", "box_gradient")
    }
    with mock.patch.multiple(PortableBackend, **passes):
        task()
    return launches
