"""Tells when nothing is watching a call, so that it may skip the dispatcher's Python layers.

Those layers cost more than a small crop. The tests here use private names of torch: if one goes,
every call takes the long way.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)

is_profiling = getattr(torch.autograd, "_profiler_enabled", bool)

try:
    _transforms, _is_tracing = torch._C._are_functorch_transforms_active, torch._C._is_tracing
    _dispatch_modes = torch._C._len_torch_dispatch_stack
    _function_modes, _has_storage = torch._C._len_torch_function_stack, torch._C._has_storage
    _CAN_TELL = isinstance(forward_ad._current_level, int)
except AttributeError:
    _CAN_TELL = False


def is_plain(tensors: Iterable[Tensor | None]) -> bool:
    if is_dynamo_compiling() or not _CAN_TELL or forward_ad._current_level >= 0:
        return False
    if _transforms() or _dispatch_modes() or _function_modes() or _is_tracing():
        return False
    for tensor in tensors:
        if tensor is None:
            continue
        # Batched gradients, and tensors that outlive a transform, have no storage.
        if type(tensor) not in _PLAIN_TYPES or tensor.is_meta or not _has_storage(tensor):
            return False
    return True
