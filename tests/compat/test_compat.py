from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from roi_ops.compat import faster_rcnn, maskrcnn_benchmark

from ..catalog import BY_NAME, SCALE, with_indices
from ..helpers import assert_same_function


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (maskrcnn_benchmark.ROIAlign((3, 4), SCALE, 0), "unaligned"),
        (maskrcnn_benchmark.ROIPool((3, 4), SCALE), "pool"),
        (faster_rcnn.RoIPooling(3, 4, SCALE), "pool"),
    ],
)
def test_layers_that_are_plain_ops(module, name):
    op = BY_NAME[name]
    x, boxes, indices = op.inputs()
    assert_same_function(
        lambda x: module(x, with_indices(boxes, indices)),
        lambda x: op.reference(x, boxes, indices),
        x,
    )


@pytest.mark.parametrize(
    ("module", "pool"),
    [
        (faster_rcnn.RoIAlignAvg, functional.avg_pool2d),
        (faster_rcnn.RoIAlignMax, functional.max_pool2d),
    ],
)
def test_faster_rcnn_pools_one_more_sample(module, pool):
    op = BY_NAME["faster_rcnn"]
    x, boxes, indices = op.inputs()
    assert_same_function(
        lambda x: module(3, 4, SCALE)(x, with_indices(boxes, indices)),
        lambda x: pool(op.reference(x, boxes, indices, (4, 5)), 2, 1),
        x,
    )
    assert module(3, 4, SCALE)(x, torch.zeros(0, 5)).shape == (0, 3, 3, 4)


def test_pooler_counts_the_last_pixel_and_ignores_extra_maps():
    maps = [torch.full((2, 1, 200, 200), float(level)) for level in (2, 3, 4, 5, 6)]
    boxlists = [
        SimpleNamespace(bbox=torch.tensor([[0.0, 0, end, end] for end in ends]))
        for ends in ((5, 110, 111), (222, 223, 447, 2000))
    ]
    crops = maskrcnn_benchmark.Pooler((1, 1), (1 / 4, 1 / 8, 1 / 16, 1 / 32), 2)(maps, boxlists)
    assert crops.flatten().tolist() == [2, 2, 3, 3, 4, 5, 5]
