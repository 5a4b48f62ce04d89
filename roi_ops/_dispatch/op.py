"""What an internal op has to say of itself, for the rest of this folder to connect it to torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .._core.call import Call
from .eager import in_profile

MaybeTensors = Sequence[Tensor | None]


class Gradients(NamedTuple):
    operands: MaybeTensors  # to the leading ones; the others get none
    coordinates: Tensor | None


class Op:
    """A function from a Call to a list of tensors."""

    # Whether channels are independent, so that vmap can lay its batch along them.
    keeps_channels_apart = True

    # Its two forms in torch.ops. See registration.py.
    outer: Any
    inner: Any

    def __init__(self, name: str, profile_suffix: str) -> None:
        self.name, self.profile_suffix = name, profile_suffix

    def __call__(self, call: Call) -> list[Tensor]:
        """Runs it in whatever way autograd, a transform or a compiler needs."""
        raise NotImplementedError

    def allocate(self, call: Call) -> list[Tensor]:
        """The results, still empty. Compilers call this with fake tensors."""
        raise NotImplementedError

    def compute(self, call: Call) -> list[Tensor]:
        raise NotImplementedError

    def compute_in_profile(self, call: Call) -> list[Tensor]:
        """`compute`, under its name if a profiler is running."""
        with in_profile(call.options.name + self.profile_suffix):
            return self.compute(call)

    def to_onnx(self, call: Call) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no ONNX form")

    def for_backward(self, call: Call) -> Call:
        """The call to make if autograd records it. A new one adds a result, just for `save`."""
        return call

    def save(self, call: Call, results: Sequence[Tensor]) -> Call:
        """What `backward` and `jvp` get as `saved`. Its operands are the tensors to keep."""
        return Call((), call.boxes, call.options)

    def backward(
        self, saved: Call, gradients: MaybeTensors, *, to_operands: bool, to_boxes: bool
    ) -> Gradients:
        """At least one of `gradients` is not None."""
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")

    def jvp(self, saved: Call, tangents: MaybeTensors) -> list[Tensor]:
        raise NotImplementedError(f"roi_ops: {self.name} has no derivative")
