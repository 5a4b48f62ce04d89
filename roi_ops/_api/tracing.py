"""Lets torch.fx and TorchScript pass over the argument checks of a public function."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch.compiler import is_dynamo_compiling
from torch.fx import Proxy

from .._dispatch.eager import is_jit_tracing
from .._dispatch.torchscript import explain_onnx_failures, scriptable_twin

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_HOLDS_NO_PROXY = frozenset((torch.Tensor, int, float, bool, str))


def _find_proxy(values: Any) -> Proxy | None:
    for value in values:
        if isinstance(value, Proxy):
            return value
        if isinstance(value, dict):
            value = list(value.values())
        if isinstance(value, (list, tuple)) and (proxy := _find_proxy(value)) is not None:
            return proxy
    return None


def traced_whole(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Under torch.fx the call becomes one node, since proxies have no shapes to check."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_dynamo_compiling():
            return function(*args, **kwargs)
        given = (*args, *kwargs.values()) if kwargs else args
        proxy = None if _HOLDS_NO_PROXY.issuperset(map(type, given)) else _find_proxy(given)
        if proxy is not None:
            node: Any = proxy.tracer.create_proxy("call_function", wrapper, args, kwargs)
            return node
        if is_jit_tracing():
            explain_onnx_failures()
            with warnings.catch_warnings():
                # The checks compare sizes, but only to raise: the trace does not depend on them.
                warnings.filterwarnings("ignore", "Converting a tensor to a Python boolean")
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    vars(wrapper)["__prepare_scriptable__"] = functools.cache(lambda: scriptable_twin(wrapper))
    return wrapper
