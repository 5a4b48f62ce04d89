"""Tells what is watching a call. If nothing is, it may skip the dispatcher's Python layers.

Those layers cost more than a small crop. The tests here use private names of torch: if one goes,
every call takes the long way.
"""

import contextlib
import importlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .subclasses import PLAIN_TYPES

is_profiling = getattr(torch.autograd, "_profiler_enabled", bool)
is_exporting = getattr(torch.compiler, "is_exporting", lambda: True)  # as is safe to assume
is_jit_tracing = getattr(torch._C, "_is_tracing", bool)

try:
    _transforms = torch._C._are_functorch_transforms_active
    _dispatch_modes = torch._C._len_torch_dispatch_stack
    _mode_of, _ModeKey = torch._C._get_dispatch_mode, torch._C._TorchDispatchModeKey
    _has_storage = torch._C._has_storage
    has_function_modes = torch._C._is_torch_function_mode_enabled
    _function_modes = torch.overrides._get_current_function_mode_stack
    _DefaultDevice = importlib.import_module("torch.utils._device").DeviceContext
    without_function_modes = torch._C.DisableTorchFunction
    _CAN_TELL = isinstance(forward_ad._current_level, int)
except (AttributeError, ImportError):
    _CAN_TELL, has_function_modes = False, bool


def only_the_default_device_watches() -> bool:
    """`torch.set_default_device` is a function mode, but our results follow their inputs."""
    return all(type(each) is _DefaultDevice for each in _function_modes())


@contextlib.contextmanager
def outside_the_trace() -> Iterator[None]:
    """Hides what happens within from torch.jit.trace, which must be running."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def is_plain(tensors: Iterable[Any]) -> bool:
    """Whether nothing watches, and each of these is an ordinary tensor or array, or None."""
    if is_dynamo_compiling() or not _CAN_TELL or forward_ad._current_level >= 0:
        return False
    if _transforms() or _dispatch_modes() or has_function_modes() or is_jit_tracing():
        return False
    for tensor in tensors:
        if tensor is None or type(tensor) is np.ndarray:
            continue
        # Batched gradients, and tensors that outlive a transform, have no storage.
        if type(tensor) not in PLAIN_TYPES or tensor.is_meta or not _has_storage(tensor):
            return False
    return True


def is_transforming() -> bool:
    """Whether torch.func or forward-mode autograd is at work, outside a compiled function."""
    if is_dynamo_compiling() or not _CAN_TELL:
        return False
    return _transforms() or forward_ad._current_level >= 0


def has_values(tensor: Tensor) -> bool:
    """That Python can read, as it cannot under vmap."""
    return not tensor.is_meta and (not _CAN_TELL or _has_storage(tensor))


def is_making_a_program() -> bool:
    """Whether a tracer is at work, to which numbers read on the host would be constants."""
    keys = (_ModeKey.PROXY, _ModeKey.FAKE) if _CAN_TELL else ()
    return is_jit_tracing() or any(_mode_of(each) is not None for each in keys)


def is_being_exported_to_onnx(*groups: Iterable[Tensor | None]) -> bool:
    onnx = sys.modules.get("torch.onnx")  # too slow to import, and no export runs without it
    # It may be there in part, while another thread imports it.
    if not getattr(onnx, "is_in_onnx_export", bool)():
        return False
    # That flag is the whole process's, and an exporter also runs models to check its files.
    traced = is_jit_tracing() or any(
        each is not None and type(each) not in PLAIN_TYPES for group in groups for each in group
    )
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return traced and any(name.startswith("torch.onnx") for name in callers)


def floats_for_onnx(tensor: Tensor) -> Tensor:
    """TensorRT lets no node but Cast take bytes, not even one that only reshapes them."""
    is_exported = (
        tensor.dtype == torch.uint8
        and not is_dynamo_compiling()
        and is_being_exported_to_onnx([tensor])
    )
    return tensor.float() if is_exported else tensor
