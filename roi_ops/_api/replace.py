"""Swaps torchvision's ROI modules for ours, without importing torchvision."""

import inspect
import warnings
from typing import Any, TypeVar

from torch import nn

from .align import PSRoIAlign, RoIAlign
from .pool import PSRoIPool, RoIPool
from .pyramid import MultiScaleRoIAlign

Model = TypeVar("Model", bound=nn.Module)

_BY_NAME: dict[str, type[nn.Module]] = {
    each.__name__: each for each in (MultiScaleRoIAlign, PSRoIAlign, PSRoIPool, RoIAlign, RoIPool)
}


# The packages that have ROI layers of their own, and the module of roi_ops.compat for each.
_STAND_INS = {
    "detectron2": "detectron2",
    "mmcv": "mmcv",
    "mmdet": "mmcv",
    "maskrcnn_benchmark": "maskrcnn_benchmark",
    "model.faster_rcnn": "faster_rcnn",
    "model.roi_layers": "faster_rcnn",
}


def _advice(model: nn.Module) -> str:
    homes = {f"{kind.__module__}." for each in model.modules() for kind in type(each).__mro__}
    for package, stand_in in _STAND_INS.items():
        if any(home.startswith(f"{package}.") for home in homes):
            return f"For {package}, call roi_ops.compat.{stand_in}.install() before you import it"
    return (
        "It leaves subclasses and calls of functions alone: there, use roi_ops.roi_align and the "
        "like. Other code bases have a stand-in in roi_ops.compat"
    )


def _pyramid_state(module: Any) -> dict[str, Any]:
    mapper, state = module.map_levels, {"scales": None, "map_levels": None, "_skip_missing": True}
    if module.scales is None or mapper is None:  # torchvision would infer both at its next call
        return state
    scales = [float(each) for each in module.scales]
    canonical = {"canonical_scale": mapper.s0, "canonical_level": mapper.lvl0}
    return state | canonical | {"scales": scales, "_held": (scales, mapper.k_min)}


def replace_torchvision_ops(model: Model) -> Model:
    """Turns each of torchvision's ROI modules in a model into ours, in place.

    The modules keep their options and hooks, and the `state_dict` does not change. Subclasses are
    left alone, since they may compute something else. A `MultiScaleRoIAlign` that has been called
    keeps its scales until you set its `scales` to None.

    It warns if the model has no such module, and names the function of `roi_ops.compat` that fits
    the model, if there is one.

    Example:
        >>> model = torch.nn.ModuleDict({"pool": RoIAlign(7)})
        >>> replace_torchvision_ops(model) is model
        True

    Args:
        model: any `torch.nn.Module`, such as torchvision's Mask R-CNN.

    Returns:
        The same model.
    """
    for module in model.modules():
        theirs = type(module)
        ours = _BY_NAME.get(theirs.__name__)
        if ours is None or not theirs.__module__.startswith("torchvision.ops."):
            continue
        if ours is MultiScaleRoIAlign:
            vars(module).update(_pyramid_state(module))
        for name, parameter in inspect.signature(ours).parameters.items():
            vars(module).setdefault(name, parameter.default)
        module.__class__ = ours
    if not any(type(each) in _BY_NAME.values() for each in model.modules()):
        found_nothing = "replace_torchvision_ops found none of torchvision's ROI modules"
        warnings.warn(f"{found_nothing}. {_advice(model)}", stacklevel=2)
    return model
