"""Swaps torchvision's ROI modules for ours, without importing torchvision."""

import inspect
from collections.abc import Sequence
from typing import Any

from torch import nn


def _pyramid_state(module: Any) -> dict[str, Any]:
    mapper, state = module.map_levels, {"scales": None, "map_levels": None, "_skip_missing": True}
    if module.scales is None or mapper is None:  # torchvision would infer both at its next call
        return state
    scales = [float(each) for each in module.scales]
    canonical = {"canonical_scale": mapper.s0, "canonical_level": mapper.lvl0}
    return state | canonical | {"scales": scales, "_held": (scales, mapper.k_min)}


def swap_classes(model: nn.Module, classes: Sequence[type[nn.Module]]) -> None:
    by_name = {each.__name__: each for each in classes}
    for module in model.modules():
        theirs = type(module)
        ours = by_name.get(theirs.__name__)
        if ours is None or not theirs.__module__.startswith("torchvision.ops."):
            continue
        if ours.__name__ == "MultiScaleRoIAlign":
            vars(module).update(_pyramid_state(module))
        for name, parameter in inspect.signature(ours).parameters.items():
            vars(module).setdefault(name, parameter.default)
        module.__class__ = ours
