"""Swaps torchvision's ROI modules for ours, without importing torchvision."""

import inspect
from typing import TypeVar

from torch import nn

from ._modules import MultiScaleRoIAlign, PSRoIAlign, PSRoIPool, RoIAlign, RoIPool

Model = TypeVar("Model", bound=nn.Module)

_OURS = {
    each.__name__: each for each in (MultiScaleRoIAlign, PSRoIAlign, PSRoIPool, RoIAlign, RoIPool)
}


def replace_torchvision_ops(model: Model) -> Model:
    """Turns each torchvision ROI module of `model` into ours, in place, and returns `model`.

    The modules keep their identity, options and hooks, and the `state_dict` does not change.
    Subclasses are left alone, since they may compute something else.
    """
    for module in model.modules():
        theirs = type(module)
        ours = _OURS.get(theirs.__name__)
        if ours is None or not theirs.__module__.startswith("torchvision.ops."):
            continue
        if ours is MultiScaleRoIAlign:
            vars(module).update(scales=None, map_levels=None, _skip_missing=True)
        for name, parameter in inspect.signature(ours).parameters.items():
            vars(module).setdefault(name, parameter.default)
        module.__class__ = ours
    return model
