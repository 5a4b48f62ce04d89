"""Tells when nothing is watching a call, so that it may skip the dispatcher's Python layers.

Those layers cost more than a small crop. The tests here use private names of torch: if one goes,
every call takes the long way.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.autograd import forward_ad

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

is_profiling = getattr(torch.autograd, "_profiler_enabled", bool)


def _transform_is_active() -> bool:
    return bool(
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._len_torch_function_stack()
        or torch._C._is_tracing()
        or forward_ad._current_level >= 0
    )


try:
    _transform_is_active()
    _has_storage = torch._C._has_storage
    _CAN_TELL = True
except (AttributeError, TypeError):
    _CAN_TELL = False


def is_plain(tensors: Iterable[Tensor | None]) -> bool:
    if torch.compiler.is_compiling() or not _CAN_TELL or _transform_is_active():
        return False
    for tensor in tensors:
        if tensor is None:
            continue
        # Batched gradients, and tensors that outlive a transform, have no storage.
        if type(tensor) not in _PLAIN_TYPES or tensor.is_meta or not _has_storage(tensor):
            return False
    return True
