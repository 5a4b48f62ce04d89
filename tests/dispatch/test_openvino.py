"""Exported models in a second runtime, which rewrites more of a graph than onnxruntime does."""

import sys

import pytest
import torch

import roi_ops

from ..catalog import BY_NAME, with_indices
from ..helpers import assert_matches, if_thorough
from ..programs import Program, programs_if_thorough, some_programs
from .test_onnx import PARTICULAR_BOXES, by_tracing, export, export_by_tracing, run

sys.modules["openvino_telemetry"] = None  # it cannot be imported now, so nothing is sent
openvino = pytest.importorskip("openvino")
# Without `scales`, the pyramid's module infers them from the example's sizes.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*to a Python list")]


def compiled(model):
    core = openvino.Core()
    graph = core.read_model(model.SerializeToString())
    ready = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def runtime(_, named):
        return ready([named[each.name].numpy() for each in model.graph.input])[0]

    return lambda *inputs: run(model, *inputs, runtime=runtime)


@by_tracing
@programs_if_thorough(
    always=("crop", "align", "crop_masks", "pyramid_module", "affine", "quad_cubic"),
    never=("labels",),
)
def test_every_program(program):
    model = compiled(export_by_tracing(program))
    x, boxes, indices = program.inputs(count=8)
    indices[1], boxes[2, 0], boxes[3] = -1, torch.nan, 0
    assert_matches(model(x, boxes, indices), program(x, boxes, indices))
    if particular := PARTICULAR_BOXES.get(program.name):
        boxes = torch.tensor([*particular, [0, 0, 0, 0], [3, 20, 18, 2]])
        x, _, indices = program.inputs(count=len(boxes))
        assert_matches(model(x, boxes, indices), program(x, boxes, indices))


@by_tracing
@some_programs("paste", "quad")
def test_pixels_that_are_not_finite(program):
    """With AVX-512, this runtime takes NaN to be greater than anything."""
    model, (x, boxes, indices) = compiled(export_by_tracing(program)), program.inputs(count=12)
    x[0, 0, 4:6, 5], x[1, 0, 2, 3] = torch.nan, torch.inf
    assert_matches(model(x, boxes, indices), program(x, boxes, indices))


@pytest.mark.parametrize(
    "export", [pytest.param(export_by_tracing, marks=by_tracing), *if_thorough(export)]
)
@pytest.mark.parametrize("name", ["roi_pool", "ps_roi_pool", "ps_roi_align"])
def test_bins_end_where_they_do_in_torchvision(export, name):
    """The sides of whole-pixel boxes are often multiples of 7, whose reciprocal is rounded."""
    torchvision = pytest.importorskip("torchvision")

    def pool(x, boxes, indices, library=roi_ops):
        return getattr(library, name)(x, with_indices(boxes, indices), 7)

    low = torch.randint(8, (300, 2))
    boxes = torch.cat([low, low + torch.randint(1, 70, (300, 2))], 1).float()
    inputs = torch.randn(1, 49 if name != "roi_pool" else 2, 80, 80), boxes, torch.zeros(300).long()
    program = Program(name, pool, BY_NAME["align"])
    program.inputs = lambda: inputs
    assert_matches(compiled(export(program))(*inputs), pool(*inputs, library=torchvision.ops))


@by_tracing
def test_labels_keep_every_digit():
    """Apart from the program of that name, whose own remainder this runtime takes in float32."""
    x, boxes, indices = BY_NAME["crop_nearest"].inputs()
    inputs = (x * 40).long().abs() + 2**30, boxes, indices

    def crop(x, boxes, indices):
        return roi_ops.crop_and_resize(x, boxes, indices, (3, 4), method="nearest", dtype=x.dtype)

    program = Program("labels", crop, BY_NAME["crop_nearest"])
    program.inputs = lambda: inputs
    expected = BY_NAME["crop_nearest"].reference(*inputs).clamp(min=0).long()
    assert torch.equal(compiled(export_by_tracing(program))(*inputs), expected)


def test_the_division_is_exact_even_by_a_reciprocal(monkeypatch):
    from roi_ops._geometry import axes

    monkeypatch.setattr(axes, "_divide", lambda x, n: x * (1 / x.new_full((), n)))
    x = torch.cat([torch.arange(-3000.0, 3000), torch.randn(6000) * 100])
    for divisor in 3, 7, 11, 14, 28, 55, 223:
        exact = (x.double() / divisor).float()
        assert torch.equal(axes._divide_in_any_runtime(x, divisor), exact)
