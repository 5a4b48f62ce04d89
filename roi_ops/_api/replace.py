"""Swaps torchvision's ROI modules for ours, without importing torchvision."""

import inspect
from typing import Any, TypeVar

from torch import nn

from .modules.align import PSRoIAlign, RoIAlign
from .modules.pool import PSRoIPool, RoIPool
from .modules.pyramid import MultiScaleRoIAlign

Model = TypeVar("Model", bound=nn.Module)

_BY_NAME: dict[str, type[nn.Module]] = {
    each.__name__: each for each in (MultiScaleRoIAlign, PSRoIAlign, PSRoIPool, RoIAlign, RoIPool)
}


def _pyramid_state(module: Any) -> dict[str, Any]:
    mapper, state = module.map_levels, {"scales": None, "map_levels": None, "_skip_missing": True}
    if module.scales is None or mapper is None:  # torchvision would infer both at its next call
        return state
    scales = [float(each) for each in module.scales]
    canonical = {"canonical_scale": mapper.s0, "canonical_level": mapper.lvl0}
    return state | canonical | {"scales": scales, "_held": (scales, mapper.k_min)}


def replace_torchvision_ops(model: Model) -> Model:
    """Turns each torchvision ROI module of `model` into ours, in place, and returns `model`.

    The modules keep their identity, options and hooks, and the `state_dict` does not change.
    Subclasses are left alone, since they may compute something else. A `MultiScaleRoIAlign` that
    has been called keeps its scales, until its `scales` is set to None.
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
    return model
