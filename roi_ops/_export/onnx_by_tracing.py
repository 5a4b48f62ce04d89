"""What torch.onnx.export(dynamo=False) needs beyond onnx.py. That exporter runs torch.jit.trace."""

import sys
from typing import Any

import torch
from torch import Tensor

from .._backends.choice import backend_for
from .._core.call import Boxes, Call
from .._core.options import Options
from .._core.tensors import empty_crops
from .._core.watchers import outside_the_trace

_LEAST_OPSET, _LEAST_FOR_ALIGNED = 11, 16


def opset() -> int:
    """That of the running export. torch keeps it under a private name; without it, the least."""
    settings = sys.modules.get("torch.onnx._internal.torchscript_exporter._globals")
    return getattr(getattr(settings, "GLOBALS", None), "export_onnx_opset_version", _LEAST_OPSET)


def _require(graph: Any, opset: int, what: str) -> None:
    if graph.opset < opset:
        raise ValueError(
            f"roi_ops: {what} has no ONNX form in opset {graph.opset}; "
            f"export with opset_version={opset} or later"
        )


class _OpsetCheck(torch.autograd.Function):
    """Raises once the trace is translated, when the graph tells its opset."""

    @staticmethod
    def forward(ctx: Any, boxes: Tensor, name: str) -> Tensor:
        return boxes.clone()

    @staticmethod
    def symbolic(graph: Any, boxes: Any, name: str) -> Any:
        _require(graph, _LEAST_OPSET, name)
        return boxes


def after_opset_check(boxes: Boxes, options: Options) -> Boxes:
    return Boxes(_OpsetCheck.apply(boxes.coordinates, options.name), boxes.indices, boxes.levels)


class RoiAlignNode(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, feature_map: Tensor, boxes: Tensor, images: Tensor, _: Any, options: Options
    ) -> Tensor:
        """The rest of the model runs on these values. How they are made stays out of the trace."""
        with outside_the_trace():
            crops = empty_crops(feature_map, len(boxes), options)
            call = Call([feature_map], Boxes(boxes, images), options)
            backend_for(crops).forward(call, crops, winners=None)
        return crops.clone()  # the tracer wants a result that it has seen being made

    @staticmethod
    def symbolic(
        graph: Any, feature_map: Any, boxes: Any, images: Any, attributes: dict[str, Any], _: Any
    ) -> Any:
        # This exporter reads an attribute's type from the end of its name.
        suffixes = {int: "i", float: "f", str: "s"}
        typed = {f"{name}_{suffixes[type(value)]}": value for name, value in attributes.items()}
        if typed["coordinate_transformation_mode_s"] == "half_pixel":
            _require(graph, _LEAST_FOR_ALIGNED, "aligned=True")
        if graph.opset < _LEAST_FOR_ALIGNED:
            del typed["coordinate_transformation_mode_s"]
        return graph.op("RoiAlign", feature_map, boxes, images, **typed)


class GridSampleNode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, grid: Tensor, padding: str) -> Tensor:
        return torch.nn.functional.grid_sample(maps, grid, "bilinear", padding, align_corners=False)

    @staticmethod
    def symbolic(graph: Any, maps: Any, grid: Any, padding: str) -> Any:
        node = graph.op("GridSample", maps, grid, padding_mode_s=padding)
        return node.setType(maps.type().with_sizes([None] * 4))
