"""Programs written for the old roi_align package. test_recorded.py checks its numbers."""

import importlib
import types
from pathlib import Path

import pytest
import torch

import roi_align
from roi_align import CropAndResize, CropAndResizeFunction, RoIAlign

from ..catalog import BY_NAME, FILL
from ..helpers import assert_matches, assert_same_function, with_gradient

CROP = BY_NAME["legacy_crop"]


def test_names_import_from_their_old_places():
    for name in ("roi_align", "crop_and_resize"):
        assert isinstance(getattr(roi_align, name), types.ModuleType)
        assert getattr(roi_align, name).CropAndResize is CropAndResize
        assert getattr(roi_align, name).CropAndResizeFunction is CropAndResizeFunction
    assert roi_align.roi_align.RoIAlign is RoIAlign
    assert issubclass(CropAndResizeFunction, torch.autograd.Function)


class Subclass(CropAndResizeFunction):
    pass


@pytest.mark.parametrize(
    "call",
    [
        lambda *tensors: CropAndResizeFunction.apply(*tensors, *CROP.size, FILL),
        lambda *tensors: CropAndResizeFunction(*CROP.size, FILL)(*tensors),
        lambda *tensors: Subclass.apply(*tensors, *CROP.size, FILL),
    ],
    ids=["apply", "instance", "subclass"],
)
def test_function_styles(call):
    x, boxes, indices = CROP.inputs()
    assert_same_function(
        lambda x: call(x, boxes, indices), lambda x: CROP.reference(x, boxes, indices), x
    )


@pytest.mark.parametrize("function", [CropAndResizeFunction, Subclass])
def test_extrapolation_value_defaults_to_zero(function):
    outside = torch.full((1, 4), 2.0)
    crops, gradient = with_gradient(
        lambda x: function.apply(x, outside, torch.zeros(1), 2, 2), torch.ones(1, 1, 3, 3)
    )
    assert not crops.any()
    assert not gradient.any()


@pytest.mark.parametrize("name", ["crop_and_resize_cpu", "crop_and_resize_gpu"])
def test_extension_modules(backend, name):
    extension = importlib.import_module(f"roi_align.{name}")
    x, boxes, indices = CROP.inputs(device=backend.device)
    out = torch.zeros_like(x)
    extension.forward(x, boxes, indices.int(), FILL, *CROP.size, out)
    grads, grad_image = torch.randn_like(out), torch.ones_like(x)
    extension.backward(grads, boxes, indices.int(), grad_image)
    expected = with_gradient(lambda x: CROP.reference(x, boxes, indices), x, grads)
    assert_matches(out, expected[0])
    assert_matches(grad_image, expected[1])


def test_modules_pickled_by_the_old_package():
    crop, align = torch.load(
        Path(__file__).parents[1] / "data" / "old_modules.pt", weights_only=False
    )
    assert (type(crop), type(align)) == (CropAndResize, RoIAlign)
    assert repr(crop) == "CropAndResize(crop_height=3, crop_width=4, extrapolation_value=0.5)"
    assert not crop.state_dict()
    inputs = CROP.inputs()
    assert torch.equal(crop(*inputs), CropAndResize(3, 4, 0.5)(*inputs))
    assert torch.equal(align(*inputs), RoIAlign(5, 6, transform_fpcoor=False)(*inputs))


@pytest.mark.parametrize("name", ["legacy_crop", "legacy_align"])
def test_shapes_that_the_old_kernels_let_through(name):
    op = BY_NAME[name]
    x, boxes, indices = op.inputs()
    assert_same_function(
        lambda x: op(x[..., None, None], boxes[:, None], indices),
        lambda x: op.reference(x, boxes, indices),
        x,
    )
    assert op(x, torch.tensor([]), torch.tensor([])).shape == (0, 3, *op.size)


def test_roi_align_lets_its_boxes_change_before_backward():
    op = BY_NAME["legacy_align"]
    x, boxes, indices = op.inputs()
    _, expected = with_gradient(lambda x: op.reference(x, boxes, indices).sum(), x, torch.ones(()))
    crops = op(x.requires_grad_(), boxes, indices)
    boxes *= 2
    assert_matches(torch.autograd.grad(crops.sum(), x)[0], expected)


@pytest.mark.parametrize("name", ["legacy_crop", "legacy_align"])
def test_surplus_indices_are_ignored(name):
    op = BY_NAME[name]
    x, boxes, indices = op.inputs()
    surplus = torch.cat([indices, torch.tensor([99, -5])])
    assert_same_function(
        lambda x: op(x, boxes, surplus), lambda x: op.reference(x, boxes, indices), x
    )
    with pytest.raises(ValueError, match="box_ind has 4 entries, expected 5"):
        op(x, boxes, indices[:4])
