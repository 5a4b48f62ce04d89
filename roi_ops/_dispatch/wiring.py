"""Sends a call the shortest way that autograd, torch.func, compile and export allow."""

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.call import Call
from . import stored
from .autograd import Request, RoiOp
from .eager import is_being_exported_to_onnx, is_plain, is_profiling
from .op import Op
from .registration import register


class WiredOp(Op):
    def __init__(self, name: str, profile_suffix: str) -> None:
        super().__init__(name, profile_suffix)
        outer, inner = f"_{name}", f"_{name}_kernel"
        # If the package is imported a second time, the first import's kernels go on serving.
        if not hasattr(torch.ops.roi_ops, outer):
            self._library = register(self, outer, inner)
        self.outer = getattr(torch.ops.roi_ops, outer).default
        self.inner = getattr(torch.ops.roi_ops, inner).default

    def __call__(self, call: Call) -> list[Tensor]:
        operands, boxes = call.operands, call.boxes
        if not is_plain((*operands, *boxes)):
            # Sizes that depend on data can be traced here, but not inside an op.
            if not is_dynamo_compiling() and is_being_exported_to_onnx(operands, boxes):
                return self.to_onnx(call)
            return self.outer(*stored.to_arguments(call))
        for tensor in (*operands, boxes.coordinates):
            if tensor.requires_grad and torch.is_grad_enabled():
                return self._record(call)
        return self.compute_in_profile(call) if is_profiling() else self.compute(call)

    def _record(self, call: Call) -> list[Tensor]:
        request = Request(self, call.options, call.this_pass, is_recorded=True, is_plain=True)
        # A gradient to the boxes is one to their coordinates alone.
        boxes = call.boxes.apart() if call.options.box_grad else call.boxes
        return list(RoiOp.apply(request, *boxes, *call.operands))
