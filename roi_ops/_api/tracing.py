"""Lets torch.fx and TorchScript pass over the argument checks of a public function."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from .._dispatch.eager import is_jit_tracing
from .._dispatch.torchscript import scriptable_twin
from .jit_trace import call_in_a_trace

Arguments = ParamSpec("Arguments")

_HOLDS_NO_PROXY = frozenset((Tensor, int, float, bool, str))


def _find_proxy(values: Any) -> Proxy | None:
    for value in values:
        if isinstance(value, Proxy):
            return value
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, (list, tuple)) and (proxy := _find_proxy(value)) is not None:
            return proxy
    return None


def traced_whole(function: Callable[Arguments, Tensor]) -> Callable[Arguments, Tensor]:
    """Under torch.fx the call becomes one node, since proxies have no shapes to check."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Tensor:
        if is_dynamo_compiling():
            return function(*args, **kwargs)
        given = (*args, *kwargs.values()) if kwargs else args
        proxy = None if _HOLDS_NO_PROXY.issuperset(map(type, given)) else _find_proxy(given)
        if proxy is not None:
            node: Any = proxy.tracer.create_proxy("call_function", wrapper, args, kwargs)
            return node
        if is_jit_tracing():
            return call_in_a_trace(function, wrapper, args, kwargs)
        return function(*args, **kwargs)

    vars(wrapper)["__prepare_scriptable__"] = functools.cache(lambda: scriptable_twin(wrapper))
    return wrapper
