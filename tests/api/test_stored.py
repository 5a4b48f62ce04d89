"""Pickles and exported programs, also those of earlier releases."""

import copy
import io
import pickle
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

import roi_align
import roi_ops
from roi_ops.compat import faster_rcnn, maskrcnn_benchmark

from .. import reference
from ..catalog import BY_NAME, with_indices
from ..helpers import assert_matches, assert_same_function

DATA = Path(__file__).parents[1] / "data"


# Pickled fx graphs hold these, so they keep their paths and arguments. Add no others.
FROZEN_PRIVATE_NAMES = {
    "roi_align._calls.crop",
    "roi_ops._pyramid.align_named_features",
    "roi_ops.compat.faster_rcnn._sample_points",
}


def modules_inputs_and_results():
    """In the order of modules_0.1.pt. The results are the reference's."""
    x, boxes, indices = BY_NAME["align"].inputs(4)
    volume, cubes, _ = BY_NAME["align_3d"].inputs()
    turned, first = torch.cat([boxes, boxes[:, :1]], 1), indices * 0
    normalised, planar = (x, boxes / 20, indices), (x, with_indices(boxes, indices))
    unaligned = partial(reference.align_axis, ratio=2, aligned=False)
    aligned = partial(unaligned, aligned=True)

    def result(name, inputs=(x, boxes, indices), size=(2, 2), **changes):
        return replace(BY_NAME[name], **changes).reference(*inputs, size)

    points = result("faster_rcnn", size=(3, 4))
    on_first = result("align", (x, boxes, first), axis=unaligned)
    squeezed = volume, cubes * torch.tensor([0.5, 1, 1] * 2), first
    return [
        (
            roi_align.CropAndResize(2, 3, 1.0),
            normalised,
            result("legacy_crop", normalised, (2, 3), fill=1.0),
        ),
        (
            roi_align.RoIAlign(2, 3, 1.0, False),
            (x, boxes, indices),
            result("legacy_align_corners", size=(2, 3), fill=1.0),
        ),
        (
            roi_ops.CropAndResize(2, 3, 1.0, method="nearest"),
            normalised,
            result("crop_nearest", normalised, (2, 3), fill=1.0),
        ),
        (
            roi_ops.CropAndResize3d(2, 3, 2),
            (volume, cubes / 20, indices),
            result("crop_3d", (volume, cubes / 20, indices), (2, 3, 2), fill=0.0),
        ),
        (roi_ops.RoIAlign(2, 0.5, 2, True, mode="max"), planar, result("align_max", axis=aligned)),
        (
            roi_ops.RoIAlign3d(2, (0.5, 0.5, 0.25), 2),
            (volume, [cubes]),
            result("align_3d", squeezed, (2, 2, 2), axis=unaligned),
        ),
        (
            roi_ops.RoIAlignRotated(2, 0.5, 2),
            (x, [turned]),
            result("rotated_ratio_2", (x, turned, first)),
        ),
        (roi_ops.RoIPool(2, 0.5), planar, result("pool")),
        (roi_ops.PSRoIAlign(2, 0.5, 2), planar, result("ps_align", axis=aligned)),
        (roi_ops.PSRoIPool(2, 0.5), planar, result("ps_pool")),
        (roi_ops.PreciseRoIPool(2, 0.5), planar, result("precise")),
        (roi_ops.MultiScaleRoIAlign(["a"], 2, 2), ({"a": x}, [boxes], [(18, 22)]), on_first),
        (faster_rcnn.RoIAlign(2, 3, 0.5), planar, result("faster_rcnn", size=(2, 3))),
        (faster_rcnn.RoIAlignAvg(2, 3, 0.5), planar, functional.avg_pool2d(points, 2, 1)),
        (faster_rcnn.RoIAlignMax(2, 3, 0.5), planar, functional.max_pool2d(points, 2, 1)),
        (faster_rcnn.RoIPooling(2, 3, 0.5), planar, result("pool", size=(2, 3))),
        (maskrcnn_benchmark.ROIAlign(2, 0.5, 2), planar, result("align", axis=unaligned)),
        (maskrcnn_benchmark.ROIPool(2, 0.5), planar, result("pool")),
        (maskrcnn_benchmark.Pooler(2, [0.5], 2), ([x], [SimpleNamespace(bbox=boxes)]), on_first),
    ]


def test_pickle_and_deepcopy():
    for module, inputs, expected in modules_inputs_and_results():
        assert not module.state_dict()
        assert b"roi_ops._" not in pickle.dumps(module)
        for twin in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
            assert repr(twin) == repr(module)
            assert_matches(twin(*inputs), expected)


def test_modules_stored_by_0_1():
    stored = torch.load(DATA / "modules_0.1.pt", weights_only=False)
    for old, (new, inputs, expected) in zip(stored, modules_inputs_and_results(), strict=True):
        assert type(old) is type(new)
        assert_matches(old(*inputs), expected)


def test_fx_pickles_hold_public_paths_or_frozen_ones():
    graphs = [
        (torch.fx.symbolic_trace(module), inputs, expected)
        for module, inputs, expected in modules_inputs_and_results()
        if not isinstance(module, maskrcnn_benchmark.Pooler)  # which loops over its arguments
    ]
    names = set()
    for graph, inputs, expected in graphs:
        data = pickle.dumps(graph)
        assert_matches(pickle.loads(data)(*inputs), expected)
        imports = re.findall(r"from (roi_[\w.]+) import (\w+)", data.decode("latin-1"))
        names |= {".".join(each) for each in imports}
        targets = [node.target for node in graph.graph.nodes if node.op == "call_function"]
        names |= {f"{f.__module__}.{f.__name__}" for f in targets if f.__module__[:4] == "roi_"}
    assert {name for name in names if "._" in name} == FROZEN_PRIVATE_NAMES


@pytest.mark.skipif(torch.__version__ < "2.10", reason="stored with torch 2.10")
def test_program_stored_by_0_1():
    # On Windows, torch cannot open a path that is not ASCII.
    stored = io.BytesIO((DATA / "program_0.1.pt2").read_bytes())
    op, program = BY_NAME["align"], torch.export.load(stored).module()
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
