"""Pickles and exported programs, also those of earlier releases."""

import copy
import pickle
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import roi_align
import roi_ops
from roi_ops.compat import faster_rcnn, maskrcnn_benchmark

from .catalog import BY_NAME, with_indices
from .helpers import assert_same_function

DATA = Path(__file__).parent / "data"


def modules_and_inputs():
    x, boxes, indices = BY_NAME["align"].inputs(4)
    volume, cubes, _ = BY_NAME["align_3d"].inputs()
    planar = x, with_indices(boxes, indices)
    return [
        (roi_align.CropAndResize(2, 3, 1.0), (x, boxes / 20, indices)),
        (roi_align.RoIAlign(2, 3, 1.0, False), (x, boxes, indices)),
        (roi_ops.CropAndResize(2, 3, 1.0, method="nearest"), (x, boxes / 20, indices)),
        (roi_ops.CropAndResize3d(2, 3, 2), (volume, cubes / 20, indices)),
        (roi_ops.RoIAlign(2, 0.5, 2, True, mode="max"), planar),
        (roi_ops.RoIAlign3d(2, (0.5, 0.5, 0.25), 2), (volume, [cubes])),
        (roi_ops.RoIAlignRotated(2, 0.5, 2), (x, [torch.cat([boxes, boxes[:, :1]], 1)])),
        (roi_ops.RoIPool(2, 0.5), planar),
        (roi_ops.PSRoIAlign(2, 0.5, 2), planar),
        (roi_ops.PSRoIPool(2, 0.5), planar),
        (roi_ops.PreciseRoIPool(2, 0.5), planar),
        (roi_ops.MultiScaleRoIAlign(["a"], 2, 2), ({"a": x}, [boxes], [(18, 22)])),
        (faster_rcnn.RoIAlign(2, 3, 0.5), planar),
        (faster_rcnn.RoIAlignAvg(2, 3, 0.5), planar),
        (faster_rcnn.RoIAlignMax(2, 3, 0.5), planar),
        (faster_rcnn.RoIPooling(2, 3, 0.5), planar),
        (maskrcnn_benchmark.ROIAlign(2, 0.5, 2), planar),
        (maskrcnn_benchmark.ROIPool(2, 0.5), planar),
        (maskrcnn_benchmark.Pooler(2, [0.5], 2), ([x], [SimpleNamespace(bbox=boxes)])),
    ]


def test_pickle_and_deepcopy():
    for module, inputs in modules_and_inputs():
        assert not module.state_dict()
        assert b"roi_ops._" not in pickle.dumps(module)
        for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
            assert repr(twin) == repr(module)
            assert torch.equal(twin(*inputs), module(*inputs))


def test_modules_stored_by_0_1():
    stored = torch.load(DATA / "modules_0.1.pt", weights_only=False)
    for old, (new, inputs) in zip(stored, modules_and_inputs()):
        assert type(old) is type(new)
        assert torch.equal(old(*inputs), new(*inputs))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="stored with torch 2.10")
def test_program_stored_by_0_1():
    op, program = BY_NAME["align"], torch.export.load(DATA / "program_0.1.pt2").module()
    x, boxes, indices = op.inputs()
    assert_same_function(
        lambda x: program(x, with_indices(boxes, indices)),
        lambda x: op.reference(x, boxes, indices),
        x,
    )


def test_public_names():
    assert {name for name in vars(roi_ops) if not name.startswith("_")} - {"compat"} == set(
        roi_ops.__all__
    )
