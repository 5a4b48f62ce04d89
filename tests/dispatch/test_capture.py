"""A CUDA graph captures no call that copies from the host or reads a value. This needs no GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import roi_ops

from ..catalog import every_op
from ..helpers import import_torchvision


class HostTraffic(TorchDispatchMode):
    """The meta device stands in for the GPU. Reading one of its values raises by itself."""

    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        tensors = [each for each in tree_leaves((args, result)) if torch.is_tensor(each)]
        if any(each.is_cpu and each.dim() > 0 for each in tensors):
            self.ops.append(op)
        return result


def ops_on_the_host(task):
    with HostTraffic() as traffic:
        task()
    return traffic.ops


def test_a_copy_from_the_host_is_seen():
    assert ops_on_the_host(lambda: torch.tensor([1.0]).to("meta"))


@every_op
def test_both_passes_stay_on_the_device(op):
    x, boxes, indices = op.inputs(device="meta")
    assert ops_on_the_host(lambda: op(x.requires_grad_(), boxes, indices).sum().backward()) == []


def test_the_photo_options_stay_on_the_device():
    images = [torch.empty(3, side, 9, dtype=torch.uint8, device="meta") for side in (5, 7)]
    rois = torch.empty(3, 5, device="meta")
    options = {"fill": [1, 2, 3], "mean": [0.1, 0.2, 0.3], "std": 0.5}

    def every_op():
        roi_ops.resized_crop(images, rois, 2, clip=True, fit="center", **options)
        roi_ops.fitted_boxes(rois[:, 1:], 2, "center")
        matrices = roi_ops.affine_from_boxes(rois[:, 1:], 2)
        roi_ops.crop_affine(images, [matrices, matrices], 2, **options)

    assert ops_on_the_host(every_op) == []


def test_masks_stay_on_the_device():
    masks, boxes = torch.empty(3, 5, 5, device="meta"), torch.empty(3, 4, device="meta")
    assert ops_on_the_host(lambda: roi_ops.paste_masks(masks, boxes, 9)) == []
    assert ops_on_the_host(lambda: roi_ops.crop_masks(masks, boxes, boxes[:, 0], 9)) == []


@pytest.mark.parametrize("function", [roi_ops.crop_quads, roi_ops.roi_align_rotated])
@pytest.mark.skipif(torch.__version__ < "2.10", reason="as_subclass fails under a dispatch mode")
def test_bounding_boxes_stay_on_the_device(function):
    import_torchvision()
    from torchvision import tv_tensors

    x, corners = torch.empty(1, 3, 5, 5, device="meta"), torch.empty(3, 4, device="meta")
    boxes = tv_tensors.BoundingBoxes(corners, format="XYWH", canvas_size=(5, 5))
    assert ops_on_the_host(lambda: function(x, boxes, 2)) == []
