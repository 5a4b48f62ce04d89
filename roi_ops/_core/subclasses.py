"""Takes the subclass off tensors such as MONAI's MetaTensor and torchvision's tv_tensors.

Their methods differ from a tensor's, and they would pass on metadata that a crop makes false.
"""

import torch
from torch import Tensor

PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def as_plain(tensor: Tensor) -> Tensor:
    """A view, so gradients reach the original."""
    kind = type(tensor)
    # Fake, functional and distributed tensors have no memory of their own to view.
    if kind in PLAIN_TYPES or kind.__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return tensor
    return tensor.as_subclass(Tensor)
