"""Direct calls of the native ops are refused, or stay inside their tensors."""

import platform

import pytest
import torch

import roi_ops
from roi_ops._backends import choice
from roi_ops._backends.native import passes, status
from roi_ops._core.conventions import TRAITS, Convention, Mode, coordinate_count

from ... import native_builds
from ...helpers import assert_matches

WINNERS = torch.zeros(3, 4, 2, 2, 2)
WORKSPACE = torch.empty(2**14, dtype=torch.uint8)
FAULTS = {
    "no maps": {"maps": []},
    "too many maps": {"maps": [torch.ones(2, 4, 5, 6)] * 17, "scales": (1.0,) * 34},
    "map of another rank": {"maps": [torch.ones(2, 4, 5)]},
    "map of other channels": {"maps": [torch.ones(2, 3, 5, 6)]},
    "empty map": {"maps": [torch.ones(2, 4, 0, 6)]},
    "map too long": {"maps": [torch.ones(1).expand(2, 4, 5, 2**24 + 1)]},
    "integer map": {"maps": [torch.ones(2, 4, 5, 6).int()]},
    "maps of two batches": {
        "maps": [torch.ones(2, 4, 5, 6), torch.ones(1, 4, 5, 6)],
        "scales": (1.0,) * 4,
    },
    "maps of two dtypes": {
        "maps": [torch.ones(2, 4, 5, 6), torch.ones(2, 4, 5, 6).half()],
        "scales": (1.0,) * 4,
    },
    "too few crops": {"crops": torch.ones(2, 4, 2, 2)},
    "crops without cells": {"crops": torch.ones(3, 4, 0, 2)},
    "crops of another precision": {"crops": torch.ones(3, 4, 2, 2).double()},
    "crops of int32": {"crops": torch.ones(3, 4, 2, 2).int()},
    "boxes too narrow": {"boxes": torch.ones(3, 3)},
    "boxes of half": {"boxes": torch.ones(3, 4).half()},
    "too few indices": {"indices": torch.zeros(2)},
    "indices of bytes": {"indices": torch.zeros(3).byte()},
    "too few levels": {"levels": torch.zeros(2)},
    "too few scales": {"scales": (1.0,)},
    "unknown convention": {"convention": 99},
    "negative mode": {"mode": -1},
    "unknown interpolation": {"interpolation": 5},
    "unknown fit": {"convention": Convention.RESIZED, "fit": 3},
    "fit of an align": {"fit": 1},
    "clip of an align": {"clip": True},
    "a batch in a list": {"convention": Convention.RESIZED, "is_image_list": True},
    "no such image to reverse": {"convention": Convention.RESIZED, "reversed_images": (1,)},
    "matrices of float32": {"convention": Convention.AFFINE, "boxes": torch.ones(3, 6)},
    "two numbers for one": {"mode": (0, 0)},
    "options cut short": {"options": torch.ones(5).double()},
    "options of float32": {"options": torch.zeros(99)},
    "options with a huge count": {"options": torch.full((99,), 1e30, dtype=torch.float64)},
    "ratio too large": {"sampling_ratio": 2**32 + 1},
    "rotated with four columns": {"convention": Convention.ROTATED},
    "maximum of a crop": {"convention": Convention.CROP, "mode": Mode.MAX},
    "position-sensitive without its channels": {"mode": Mode.POSITION_SENSITIVE},
    "indices neither given nor leading": {"indices": None},
    "volume of a pool": {
        "maps": [torch.ones(2, 4, 2, 5, 6)],
        "crops": torch.ones(3, 4, 2, 2, 2),
        "boxes": torch.ones(3, 6),
        "scales": (1.0,) * 3,
        "convention": Convention.POOL,
        "mode": Mode.MAX,
    },
}
MAX = {"mode": Mode.MAX}
BYTES = {"crops": torch.ones(3, 4, 2, 2).byte()}  # as a gradient
OF_WINNERS = [
    {"winners": WINNERS},
    {**MAX, "winners": WINNERS[:2]},
    {**MAX, "winners": WINNERS[:, :, :1]},  # numbers, for samples that are no whole pixels
    {**MAX, "winners": WINNERS, "maps": [torch.ones(2, 4, 5, 6)] * 2, "scales": (1.0,) * 4},
]
PHOTO = {"convention": Convention.RESIZED}
OF_FINISHES = [
    {"fills": (1.0,)},  # of an align
    {**PHOTO, "fills": (1.0,) * 3},
    {**PHOTO, "fills": (1.0,) * 4, "factors": (1.0,), "offsets": (0.0,)},
    {**PHOTO, "factors": (1.0,) * 4},
]
# For each op: its own arguments, and faults in them.
PASSES = {
    "forward": ({"winners": None}, [{"threshold": 0.5}, *OF_WINNERS, *OF_FINISHES]),
    "box_gradient": (
        {"result": torch.ones(3, 4)},
        [{"result": torch.ones(2, 4)}, {"convention": Convention.MASK_IN_BOX}, MAX, BYTES],
    ),
    "paste": ({"alpha": None}, []),
    "spread": ({"winners": None}, [MAX, BYTES, *OF_WINNERS]),
    "spread_atomically": (
        {"winners": None, "workspace": WORKSPACE},
        [MAX, BYTES, *OF_WINNERS, {"maps": [torch.ones(2, 4, 5, 6).half()]}],
    ),
    "spread_in_order": (
        {"winners": None, "workspace": WORKSPACE},
        [MAX, BYTES, *OF_WINNERS, {"workspace": WORKSPACE[1:]}, {"workspace": WORKSPACE[::2]}],
    ),
}


def call(name, changes, namespace="_roi_ops_native"):
    arguments = {
        "maps": [torch.ones(2, 4, 5, 6)],
        "crops": torch.ones(3, 4, 2, 2),
        "boxes": torch.tensor([[1.0, 1, 3, 3]] * 3),
        "indices": torch.zeros(3),
        "levels": None,
        "convention": Convention.ALIGNED,
        "mode": Mode.SUM,
        "scales": (1.0, 1.0),
        "sampling_ratio": 2,
        "canonical_scale": 0.0,
        "canonical_octave": 0.0,
        "empty_cell": 0.0,
        "non_finite_box": 0.0,
        "threshold": None,
        "interpolation": 0,
        "antialias": False,
        "border": False,
        "fit": 0,
        "clip": False,
        "is_image_list": False,
        **dict.fromkeys(["reversed_images", "fills", "factors", "offsets"], ()),
    }
    arguments |= PASSES[name][0] | changes
    arguments.setdefault("options", passes.pack(arguments))
    names = "maps", "crops", "boxes", "indices", "levels", "options", *PASSES[name][0]
    return getattr(getattr(torch.ops, namespace), name)(*(arguments[each] for each in names))


def assert_faults_are_refused(name, namespace, last_error):
    assert call(name, {}, namespace) == -1
    for fault, changes in (*FAULTS.items(), *enumerate(PASSES[name][1])):
        answer = call(name, changes, namespace)
        assert answer < status.DONE, f"accepted: {fault}"
        error = status.exception_for(answer, getattr(getattr(torch.ops, namespace), last_error))
        assert type(error) is ValueError and str(error).startswith("roi_ops: expected"), fault


@pytest.mark.parametrize("name", ["forward", "spread", "box_gradient"])
def test_malformed_calls_are_refused(cpu_kernels, name):
    assert_faults_are_refused(name, "_roi_ops_native", "last_error")
    assert call(name, {"indices": torch.tensor([1, 2, 7])}) == 1


def test_malformed_pastes_are_refused(cpu_kernels):
    upright = {"convention": Convention.UNCROPPED}
    warp = {"convention": Convention.AFFINE, "boxes": torch.ones(3, 6).double()}
    assert call("paste", upright) == call("paste", warp) == status.DONE
    assert call("paste", upright | {"indices": torch.tensor([1, 2, 7])}) == 1
    of_alpha = [{"alpha": torch.ones(shape)} for shape in [(2, 2, 2), (3, 2, 3), (3, 1, 2, 2)]]
    shared = [FAULTS[each] for each in ("map of other channels", "too few crops", "empty map")]
    faults = [upright | each for each in (*of_alpha, *shared)]
    for changes in {}, warp | {"sampling_ratio": 0}, warp | {"fit": 1}, *faults:
        assert call("paste", changes) < status.DONE, changes


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["spread_atomically", "spread_in_order"])
def test_malformed_calls_of_cudas_own_passes_are_refused(name):
    torch.ops.load_library(native_builds.cuda_on_host())
    assert_faults_are_refused(name, "_roi_ops_cuda_on_host", "last_cuda_error")
    gradient = torch.ones(2, 4, 5, 6)
    for workspace in None, WORKSPACE[:64]:
        needed = call(name, {"maps": [gradient], "workspace": workspace}, "_roi_ops_cuda_on_host")
        assert 64 < needed < len(WORKSPACE) and (gradient == 1).all()


@pytest.mark.parametrize("scale", [float("nan"), float("inf"), -1e38, 0.0])
def test_any_scale_writes_only_the_crops(cpu_kernels, scale):
    for convention, (form, flags) in TRAITS.items():
        canvas = torch.full((5, 6, 4, 4), 7.0)
        crops = canvas[1:-1, 1:-1, 1:-1, 1:-1]
        boxes = torch.randn(3, coordinate_count(form, 2))
        boxes = boxes.double() if convention == Convention.AFFINE else boxes
        changes = {"convention": convention, "scales": (scale,) * 2, "crops": crops, "boxes": boxes}
        mode = next(each for each in range(3) if flags >> each & 1)
        maps = [torch.ones(2, 16 if mode == Mode.POSITION_SENSITIVE else 4, 5, 6)]
        rest = {"sampling_ratio": 0, "mode": mode, "maps": maps, "canonical_scale": scale}
        assert call("forward", changes | rest) == status.DONE
        assert crops.abs().max() <= 1.001
        assert_matches(
            canvas.sum() - crops.sum(), torch.tensor(7.0 * (canvas.numel() - crops.numel()))
        )


def test_the_vector_kernels_run_where_the_processor_has_them():
    capability = torch.backends.cpu.get_cpu_capability()
    if choice.why_portable(torch.device("cpu")) or not capability.startswith("AVX"):
        pytest.skip(f"needs the CPU library and AVX2; this is {capability} on {platform.machine()}")
    # Only a fused multiply-add keeps the last bits of a product that the sum then cancels.
    weight, value = 0.5 + 2**-13, 1 + 2**-13
    other = -torch.tensor(weight * value / (1 - weight))
    x = torch.tensor([other, value]).expand(1, 8, 1, 2).contiguous()
    crops = roi_ops.crop_and_resize(x, torch.tensor([[0, weight] * 2]), torch.zeros(1), 1)
    first = (other * (1 - weight)).item()
    assert weight * value != torch.tensor(weight * value).item()
    assert crops.flatten().tolist() == [torch.tensor(first + weight * value).item()] * 8
