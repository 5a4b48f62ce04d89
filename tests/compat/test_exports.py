"""Every op of the stand-ins, through both ONNX exporters."""

import importlib
from importlib.util import find_spec

import pytest
import torch

from roi_ops.compat import _layers_ext, mmcv

from ..catalog import BY_NAME, SCALE, with_indices
from ..dispatch.test_onnx import by_tracing, export, export_by_tracing, run
from ..helpers import assert_matches, if_exhaustive, if_thorough
from ..programs import Program

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

SIZE = 2, 3
needs_mmcv = pytest.mark.skipif(not find_spec("mmcv"), reason="mmcv-lite is not installed")


def with_angles(rois):
    return torch.cat([rois, rois[:, 1:2] / 9], 1)


def offsets(rois):
    return (rois[:, 1:3, None, None] / 20).expand(-1, -1, *SIZE)


MMCV = {
    "align": lambda ops, x, rois: ops.RoIAlign(SIZE, SCALE)(x, rois),
    "align_max": lambda ops, x, rois: ops.RoIAlign(SIZE, SCALE, pool_mode="max")(x, rois),
    "pool": lambda ops, x, rois: ops.RoIPool(SIZE, SCALE)(x, rois),
    "precise": lambda ops, x, rois: ops.PrRoIPool(SIZE, SCALE)(x, rois),
    "deform": lambda ops, x, rois: ops.DeformRoIPool(SIZE, SCALE)(x, rois, offsets(rois)),
    "rotated": lambda ops, x, rois: ops.RoIAlignRotated(SIZE, SCALE)(x, with_angles(rois)),
    "riroi": lambda ops, x, rois: ops.RiRoIAlignRotated(SIZE, SCALE, 2, 3)(x, with_angles(rois)),
}
LAYERS = {
    "align": lambda x, rois: _layers_ext.roi_align_forward(x, rois, SCALE, *SIZE, 2),
    "pool": lambda x, rois: _layers_ext.roi_pool_forward(x, rois, SCALE, *SIZE)[0],
}


def program_of(function):
    def forward(x, boxes, indices):
        return function(x, with_indices(boxes, indices))

    return Program("stand_in", forward, BY_NAME["align"])


def check_export(function, export):
    program = program_of(function)
    inputs = program.inputs(count=8)
    assert_matches(run(export(program), *inputs), program(*inputs))


@pytest.fixture
def ops():
    mmcv.install()
    return importlib.import_module("mmcv.ops")


@needs_mmcv
@pytest.mark.parametrize(
    "name", [*if_thorough("align"), *if_exhaustive(*(name for name in MMCV if name != "align"))]
)
def test_mmcv(ops, name):
    check_export(lambda x, rois: MMCV[name](ops, x, rois), export)


@needs_mmcv
@by_tracing
@pytest.mark.parametrize(
    ("name", "node"),
    [
        ("align", "RoiAlign"),
        ("align_max", "RoiAlign"),
        ("pool", "MaxRoiPool"),
        ("precise", "PrRoIPool"),
        ("deform", "MMCVDeformRoIPool"),
        ("rotated", "MMCVRoIAlignRotated"),
    ],
)
def test_the_tracing_exporter_gives_mmcvs_own_nodes(ops, name, node):
    model = export_by_tracing(program_of(lambda x, rois: MMCV[name](ops, x, rois)), opset=11)
    assert [each.op_type for each in model.graph.node].count(node) == 1


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    "export",
    [
        pytest.param(export, marks=pytest.mark.thorough),
        pytest.param(export_by_tracing, marks=by_tracing),
    ],
)
def test_maskrcnn_benchmark_and_faster_rcnn(name, export):
    check_export(LAYERS[name], export)
