"""What every module shares."""

import inspect

from torch import nn


class OptionsModule(nn.Module):
    """Keeps its constructor's arguments as attributes, and shows them."""

    def extra_repr(self) -> str:
        names = [name for name in inspect.signature(type(self)).parameters if name in vars(self)]
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
