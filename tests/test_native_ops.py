"""Direct calls of the native ops are refused, or stay inside their tensors."""

import platform

import pytest
import torch

import roi_ops
from roi_ops import _backends
from roi_ops._options import Convention, Mode

from .helpers import assert_matches

WINNERS = torch.zeros(3, 4, 2, 2, 2)
FAULTS = {
    "no maps": {"maps": []},
    "too many maps": {"maps": [torch.ones(2, 4, 5, 6)] * 17, "scales": [1.0] * 34},
    "map of another rank": {"maps": [torch.ones(2, 4, 5)]},
    "map of other channels": {"maps": [torch.ones(2, 3, 5, 6)]},
    "empty map": {"maps": [torch.ones(2, 4, 0, 6)]},
    "map too long": {"maps": [torch.ones(1).expand(2, 4, 5, 2**24 + 1)]},
    "integer map": {"maps": [torch.ones(2, 4, 5, 6).int()]},
    "maps of two batches": {
        "maps": [torch.ones(2, 4, 5, 6), torch.ones(1, 4, 5, 6)],
        "scales": [1.0] * 4,
    },
    "maps of two dtypes": {
        "maps": [torch.ones(2, 4, 5, 6), torch.ones(2, 4, 5, 6).half()],
        "scales": [1.0] * 4,
    },
    "too few crops": {"crops": torch.ones(2, 4, 2, 2)},
    "crops without cells": {"crops": torch.ones(3, 4, 0, 2)},
    "crops of another precision": {"crops": torch.ones(3, 4, 2, 2).double()},
    "crops of bytes": {"crops": torch.ones(3, 4, 2, 2).byte()},
    "boxes too narrow": {"boxes": torch.ones(3, 3)},
    "boxes of half": {"boxes": torch.ones(3, 4).half()},
    "too few indices": {"indices": torch.zeros(2)},
    "indices of bytes": {"indices": torch.zeros(3).byte()},
    "too few levels": {"levels": torch.zeros(2)},
    "too few scales": {"scales": [1.0]},
    "unknown convention": {"convention": 99},
    "negative mode": {"mode": -1},
    "ratio too large": {"sampling_ratio": 2**32 + 1},
    "rotated with four columns": {"convention": Convention.ROTATED},
    "maximum of a crop": {"convention": Convention.CROP, "mode": Mode.MAX},
    "position-sensitive without its channels": {"mode": Mode.POSITION_SENSITIVE},
    "winners of a sum": {"winners": WINNERS},
    "too few winners": {"mode": Mode.MAX, "winners": WINNERS[:2]},
    "guide of another size": {"mode": Mode.MAX, "winners": torch.ones(2, 4, 5, 5)},
    "too little per box": {"per_box": torch.zeros(2, 4)},
    "unknown instruction set": {"instruction_set": 7},
}


def arguments(name):
    return {
        "maps": [torch.ones(2, 4, 5, 6)],
        "crops": torch.ones(3, 4, 2, 2),
        "winners": None,
        "per_box": torch.ones(3, 4) if name == "box_gradient" else None,
        "boxes": torch.tensor([[1.0, 1, 3, 3]] * 3),
        "indices": torch.zeros(3),
        "levels": None,
        "convention": Convention.ALIGNED,
        "mode": Mode.SUM,
        "scales": [1.0, 1.0],
        "sampling_ratio": 2,
        "fill": 0.0,
        "invalid": 0.0,
        "threshold": 0.0,
        "instruction_set": 0,
    }


@pytest.mark.parametrize("name", ["sample", "spread", "box_gradient"])
def test_malformed_calls_are_refused(cpu_kernels, name):
    op = getattr(torch.ops._roi_ops_native, name)
    op(**arguments(name))
    for fault, changes in FAULTS.items():
        with pytest.raises((ValueError, RuntimeError), match="roi_ops: expected"):
            op(**arguments(name) | changes)
            pytest.fail(f"accepted: {fault}")


@pytest.mark.parametrize("scale", [float("nan"), float("inf"), -1e38, 0.0])
def test_any_scale_writes_only_the_crops(cpu_kernels, scale):
    for convention in range(Convention.ROTATED + 1):
        canvas = torch.full((5, 6, 4, 4), 7.0)
        crops = canvas[1:-1, 1:-1, 1:-1, 1:-1]
        boxes = torch.randn(3, 5 if convention == Convention.ROTATED else 4)
        changes = {"convention": convention, "scales": [scale] * 2, "crops": crops, "boxes": boxes}
        torch.ops._roi_ops_native.sample(**arguments("sample") | changes | {"sampling_ratio": 0})
        assert crops.abs().max() <= 1.001
        assert_matches(
            canvas.sum() - crops.sum(), torch.tensor(7.0 * (canvas.numel() - crops.numel()))
        )


def test_the_vector_kernels_run_where_the_processor_has_them():
    capability = torch.backends.cpu.get_cpu_capability()
    if _backends.why_portable(torch.device("cpu")) or not capability.startswith("AVX"):
        pytest.skip(f"needs the CPU library and AVX2; this is {capability} on {platform.machine()}")
    # Only a fused multiply-add keeps the last bits of a product that the sum then cancels.
    weight, value = 0.5 + 2**-13, 1 + 2**-13
    other = -torch.tensor(weight * value / (1 - weight))
    x = torch.tensor([other, value]).expand(1, 8, 1, 2).contiguous()
    crops = roi_ops.crop_and_resize(x, torch.tensor([[0, weight] * 2]), torch.zeros(1), 1)
    first = (other * (1 - weight)).item()
    assert weight * value != torch.tensor(weight * value).item()
    assert crops.flatten().tolist() == [torch.tensor(first + weight * value).item()] * 8
