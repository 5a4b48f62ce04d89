"""torch.jit.script, for the releases of torch that have it. Importing this needs none.

TorchScript cannot compile the argument checks, so it gets a twin of each function. That hands the
arguments to one op, which calls the function when the script runs. Saved scripts hold the op's
schema, the function's path and the names of its arguments.
"""

import functools
import importlib
import inspect
import linecache
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor


def _call(path: str, names: str, values: Sequence[Any]) -> Tensor:
    # A file names the function, so it must be one that we offered.
    is_ours = path.startswith(("roi_ops:", "roi_ops.", "roi_align."))
    function = pkgutil.resolve_name(path) if is_ours else None
    if function is None or not hasattr(function, "__prepare_scriptable__"):
        raise ValueError(f"a script calls {path}, which is no function of roi-ops")
    arguments = dict(zip(names.split(", "), values))
    if isinstance(arguments.get("dtype"), int):  # TorchScript knows a dtype only by its number
        arguments["dtype"] = torch.ops.aten.empty([0], dtype=arguments["dtype"]).dtype
    return function(**arguments)


if not hasattr(torch.ops.roi_ops, "_scripted"):  # the package may be imported a second time
    _library = torch.library.Library("roi_ops", "FRAGMENT")
    _library.define("_scripted(str path, str names, Any[] values) -> Tensor")
    _library.impl("_scripted", _call, "CompositeImplicitAutograd")


def _refuse_onnx(*_: object) -> NoReturn:
    raise NotImplementedError(
        "roi_ops: a script or trace has no ONNX form; export the model before torch.jit.script "
        "or torch.jit.trace"
    )


def _twin(function: Callable[..., Any], parameters: Sequence[inspect.Parameter]) -> Any:
    names = ", ".join(each.name for each in parameters)
    declared = [
        f"{each.name}: Any" + ("" if each.default is each.empty else f" = {each.default!r}")
        for each in parameters
    ]
    path = f"{function.__module__}:{function.__name__}"
    lines = [
        f"def {function.__name__}({', '.join(declared)}) -> Tensor:\n",
        f"    values: list[Any] = [{names}]\n",
        f"    return torch.ops.roi_ops._scripted({path!r}, {names!r}, values)\n",
    ]
    file = f"<{path}/{len(parameters)}>"
    linecache.cache[file] = 0, None, lines, file  # where TorchScript looks for the source
    namespace = {"__name__": function.__module__, "torch": torch, "Any": Any, "Tensor": Tensor}
    exec(compile("".join(lines), file, "exec"), namespace)
    return namespace[function.__name__]


@functools.cache
def explain_onnx_failures() -> None:
    onnx = importlib.import_module("torch.onnx")  # too slow to import for everyone
    for name in "_scripted", "_sample":
        onnx.register_custom_op_symbolic(f"roi_ops::{name}", _refuse_onnx, 9)


@functools.cache
def scripted_whole(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """It takes every argument by position."""
    parameters = list(inspect.signature(function).parameters.values())
    return torch.jit.script(_twin(function, parameters))


def scriptable_twin(function: Callable[..., Any]) -> Any:
    explain_onnx_failures()
    parameters = list(inspect.signature(function).parameters.values())
    # A function that is saved by itself loses its defaults, so it has torchvision's arguments and
    # no more. One that scripted code calls is prepared a second time, and then gets them all.
    twin = _twin(function, [each for each in parameters if each.kind != each.KEYWORD_ONLY])
    whole = _twin(function, parameters)
    twin.__prepare_scriptable__ = lambda: whole
    return twin
