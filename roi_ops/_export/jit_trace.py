"""Keeps torch.jit.trace from taking an option that comes from a tensor for a constant.

In a trace a tensor's sizes are tensors too, so `image.shape[-2:]` is such an option. The exporter
`torch.onnx.export(dynamo=False)` traces as well.
"""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._arguments import checks
from .._arguments.boxes import holds_a_tensor
from .._core.watchers import is_being_exported_to_onnx
from .torchscript import explain_onnx_failures, scripted_whole

# The arguments that the ops take as tensors, which a trace follows by itself.
_MAPS = "input", "image", "volume", "masks", "features", "crops", "alpha"
_BOXES = "boxes", "rois", "quads", "matrices", "offsets"
_INDICES = "box_indices", "box_ind", "mask_indices", "indices", "levels"
# A pyramid's strides belong to the model, so those of the example hold for every input.
_NO_OPTIONS = *_MAPS, *_BOXES, *_INDICES, "image_shapes"

# The options that an ONNX model can compute with.
_FOLLOWED_IN_ONNX = {
    "paste_masks": "image_size",
    "resized_crop": "output_size",
    "resized_crop_3d": "output_size",
    "crop_quads": "output_size",
    "crop_affine": "output_size",
    "affine_from_boxes": "output_size",
    "fitted_boxes": "output_size",
}

# By which a runtime's float32 may differ from torch's.
_ROUNDING = 1e-5


def _for_a_script(value: Any) -> Any:
    """The tracer follows the tensors in a tuple, but not in every list."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        return tuple(_for_a_script(each) for each in value)
    return value


def _frozen(value: Any, changes: list[Tensor]) -> Any:
    """As Python's numbers. `changes` gets a test for each tensor, of whether it has changed."""
    if isinstance(value, (list, tuple)):
        return [_frozen(each, changes) for each in value]
    if not isinstance(value, Tensor):
        return value
    numbers = value.tolist()
    now, then = value.double(), torch.tensor(numbers, dtype=torch.float64, device=value.device)
    has_changed = (now - then).abs() > then.abs() * _ROUNDING
    changes.append(has_changed.long().sum().cpu())
    return numbers


def _call_for_onnx(
    function: Callable[..., Tensor], arguments: dict[str, Any], options: list[str]
) -> Tensor:
    changes: list[Tensor] = []
    for name in options:
        if name != _FOLLOWED_IN_ONNX.get(function.__name__):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # torch's own, which do not name the argument
                arguments[name] = _frozen(arguments[name], changes)
            warnings.warn(
                f"roi_ops: {name} of {function.__name__} comes from a tensor, but ONNX needs a "
                f"constant. The model has {arguments[name]}, and fails with an index out of bounds "
                "on an input that gives another value",
                stacklevel=4,
            )
    result = function(**arguments)
    if not changes:
        return result
    # ONNX has no assertion, but a runtime refuses any index but 0 into one element.
    change_count = torch.stack(changes).sum()[None]
    zero_unless_it_fails = torch.zeros_like(change_count).index_select(0, change_count)[0]
    return result[zero_unless_it_fails:]  # the result must depend on it, or it would be pruned


def call_in_a_trace(function: Callable[..., Any], public: Any, args: Any, kwargs: Any) -> Tensor:
    """`public` is the wrapper of `function` that users call."""
    explain_onnx_failures()
    bound = inspect.signature(function).bind(*args, **kwargs)
    given = dict(bound.arguments)
    options = [name for name in given if name not in _NO_OPTIONS and holds_a_tensor(given[name])]
    if options and not is_being_exported_to_onnx():
        # A script checks its arguments each time it runs.
        bound.apply_defaults()
        if "interpolation" in given:
            bound.arguments["interpolation"] = checks.filter_name(given["interpolation"])
        return scripted_whole(public)(*_for_a_script(list(bound.arguments.values())))
    with warnings.catch_warnings():
        # The checks read sizes, but only to raise: the trace does not depend on them.
        warnings.filterwarnings("ignore", "Converting a tensor to a Python (boolean|integer)")
        return _call_for_onnx(function, given, options) if options else function(**given)
