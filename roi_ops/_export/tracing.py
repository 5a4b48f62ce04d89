"""Lets torch.fx and TorchScript pass over the argument checks of a public function."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from .._core import watchers
from .._core.watchers import has_function_modes, is_jit_tracing, only_the_default_device_watches
from .jit_trace import call_in_a_trace
from .torchscript import scriptable_twin

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_HOLDS_NO_PROXY = frozenset((Tensor, np.ndarray, int, float, bool, str, type(None), torch.dtype))


def _find_proxy(values: Any) -> Proxy | None:
    for value in values:
        if type(value) in _HOLDS_NO_PROXY:
            continue
        if isinstance(value, (list, tuple)):
            value = None if _HOLDS_NO_PROXY.issuperset(map(type, value)) else _find_proxy(value)
        elif isinstance(value, dict):
            value = _find_proxy(value.values())
        if isinstance(value, Proxy):
            return value
    return None


def traced_whole(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Under torch.fx the call becomes one node, since proxies have no shapes to check."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        if is_dynamo_compiling():
            return function(*args, **kwargs)
        proxy = _find_proxy((*args, *kwargs.values()) if kwargs else args)
        if proxy is not None:
            node: Any = proxy.tracer.create_proxy("call_function", wrapper, args, kwargs)
            return node
        if is_jit_tracing():
            return call_in_a_trace(function, wrapper, args, kwargs)
        if has_function_modes() and only_the_default_device_watches():
            with watchers.without_function_modes():  # which would slow every tensor's attribute
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    vars(wrapper)["__prepare_scriptable__"] = functools.cache(lambda: scriptable_twin(wrapper))
    return wrapper


def unscriptable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For one that may write to its argument, which a script would not know of, and might drop."""

    def refuse() -> NoReturn:
        raise NotImplementedError(f"roi_ops: a script cannot hold {function.__name__}")

    vars(function)["__prepare_scriptable__"] = refuse
    return function
