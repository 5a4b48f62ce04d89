"""Swaps torchvision's ROI modules for ours, without importing torchvision."""

import inspect
from collections.abc import Sequence

from torch import nn


def swap_classes(model: nn.Module, classes: Sequence[type[nn.Module]]) -> None:
    by_name = {each.__name__: each for each in classes}
    for module in model.modules():
        theirs = type(module)
        ours = by_name.get(theirs.__name__)
        if ours is None or not theirs.__module__.startswith("torchvision.ops."):
            continue
        if ours.__name__ == "MultiScaleRoIAlign":
            vars(module).update(scales=None, map_levels=None, _skip_missing=True)
        for name, parameter in inspect.signature(ours).parameters.items():
            vars(module).setdefault(name, parameter.default)
        module.__class__ = ours
