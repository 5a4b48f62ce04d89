"""Chooses the back end that serves a tensor."""

import os
import warnings
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from .._core.call import Call
from .._core.watchers import is_plain
from .native import library, passes


class Backend(Protocol):
    """Fills tensors that the caller made, for the boxes and options of a call."""

    def forward(self, call: Call, crops: Tensor, winners: Tensor | None) -> None:
        """From the maps in `call.operands`. `winners` get where each maximum lies, or -1."""

    def spread(
        self, call: Call, crops: Tensor, winners: Tensor | None, into: Sequence[Tensor]
    ) -> None:
        """The gradient that `crops` sends to each map. A maximum needs its `winners`."""

    def box_gradient(self, call: Call, maps: Sequence[Tensor], crops: Tensor, into: Tensor) -> None:
        """The gradient that `crops` sends to the boxes."""


_SETTING = os.environ.get("ROI_OPS_BACKEND", "")
if _SETTING not in ("", "portable"):
    raise ValueError(f"ROI_OPS_BACKEND is {_SETTING!r}, expected 'portable' or nothing")

if not _SETTING:
    # Loaded now, because loading a library while another thread runs ops is not safe.
    library.load("cpu")
    library.load("cuda")

chosen: dict[torch.device, Backend] = {}
_warned: set[str] = set()
_CPU = torch.device("cpu")


def why_portable(device: torch.device) -> str | None:
    """The cause and the cure, or None where compiled kernels serve the device."""
    if _SETTING:
        return "ROI_OPS_BACKEND=portable asks for it"
    if device.type == "cpu":
        return library.load("cpu")
    if device.type == "cuda" and torch.version.hip is None:
        return library.gpu_problem(device.index)
    kind = "ROCm" if device.type == "cuda" else device.type
    return f"there are no compiled kernels for {kind} devices, only for the CPU and NVIDIA GPUs"


def _choose(device: torch.device) -> Backend:
    reason = why_portable(device)
    if reason is None:
        return passes.CpuBackend() if device.type == "cpu" else passes.CudaBackend()
    if not _SETTING and reason not in _warned:
        _warned.add(reason)
        warnings.warn(
            f"roi-ops is using its slower plain-PyTorch back end on {device.type}: {reason}. "
            "ROI_OPS_BACKEND=portable chooses that back end without this warning.",
            RuntimeWarning,
            stacklevel=2,
        )
    from .portable.engine import PortableBackend

    return PortableBackend()


def backend_for(tensor: Tensor) -> Backend:
    device = _CPU if tensor.is_cpu else tensor.device  # which would make a new object
    backend = chosen.get(device)
    if backend is None:
        backend = _choose(device)
        if device.type != "cuda" or not library.may_recover(device.index):
            chosen[device] = backend
    return backend


def kernels_for(boxes: Tensor) -> passes.CpuBackend | None:
    """For a formula of boxes alone, whose dozens of torch ops would take as long as a crop."""
    if not (is_plain([boxes]) and boxes.is_cpu) or boxes.requires_grad:
        return None
    backend = backend_for(boxes)
    return backend if isinstance(backend, passes.CpuBackend) else None
