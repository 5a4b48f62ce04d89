"""Every module against its function, with every option off its default."""

import inspect
from types import SimpleNamespace

import pytest
import torch

import roi_ops
from roi_ops.compat import maskrcnn_benchmark

from ..catalog import BY_NAME, with_indices
from ..helpers import assert_matches

CROP = {"extrapolation_value": 2.5, "channels_last": True, "dtype": torch.float64}
POOL = {"output_size": (2, 3), "spatial_scale": 0.4}
SAMPLED = {**POOL, "sampling_ratio": 3, "channels_last": True}
ALIGN = {**SAMPLED, "aligned": True}
VOLUME = {**ALIGN, "output_size": (2, 3, 4), "spatial_scale": (0.3, 0.4, 0.6)}
PHOTO = {
    "output_size": (2, 3),
    "interpolation": "bicubic",
    "padding": "border",
    "dtype": torch.float64,
    "channels_last": True,
}
PLANE = {"crop_height": 2, "crop_width": 3}

# The module, its function, the op whose inputs they take, and the options. Some exclude each other.
CASES = [
    ("CropAndResize", "crop_and_resize", "crop", {**PLANE, **CROP, **extra})
    for extra in ({"method": "nearest"}, {"box_grad": True})
] + [
    (
        "CropAndResize3d",
        "crop_and_resize_3d",
        "crop_3d",
        {"crop_depth": 4, **PLANE, **CROP, **extra},
    )
    for extra in ({"method": "nearest"}, {"box_grad": True})
]
for extra in {"mode": "max"}, {"box_grad": True}:
    CASES += [("RoIAlign", "roi_align", "align", ALIGN | extra)]
    CASES += [("RoIAlign3d", "roi_align_3d", "align_3d", VOLUME | extra)]
FINISH = {"fill": 3, "mean": 0.5, "std": 2}
CASES += [
    ("ResizedCrop", "resized_crop", "resized", {**PHOTO, **FINISH, "antialias": False}),
    ("ResizedCrop", "resized_crop", "resized", {"output_size": 5, "clip": True, "fit": "center"}),
    ("CropQuads", "crop_quads", "quad", {**PHOTO, **FINISH, "sampling_ratio": 2, "fit": "corner"}),
    ("CropAffine", "crop_affine", "quad", {**PHOTO, **FINISH, "sampling_ratio": 2}),
    ("RoIPool", "roi_pool", "pool", POOL),
    ("PSRoIPool", "ps_roi_pool", "pool", POOL),
    ("PreciseRoIPool", "precise_roi_pool", "pool", {**POOL, "box_grad": False}),
    ("PSRoIAlign", "ps_roi_align", "align", SAMPLED),
    ("RoIAlignRotated", "roi_align_rotated", "rotated", SAMPLED),
]
PYRAMID = {
    "output_size": (2, 3),
    "sampling_ratio": 3,
    "canonical_scale": 9,
    "canonical_level": 2,
    "scales": [0.45, 0.2],
    "aligned": True,
    "box_grad": True,
    "channels_last": True,
}


def assert_same_call(module, function, x, boxes):
    def observe(call):
        leaves = x.clone().requires_grad_(), boxes.clone().requires_grad_()
        crops = call(*leaves)
        gradients = torch.autograd.grad(crops.square().sum(), leaves, allow_unused=True)
        return crops, *gradients

    torch.testing.assert_close(
        observe(module), observe(function), rtol=0, atol=0, check_stride=True
    )


@pytest.mark.parametrize(("name", "function", "inputs", "options"), CASES)
def test_module_passes_on_every_option(name, function, inputs, options):
    module, function, op = (
        getattr(roi_ops, name)(**options),
        getattr(roi_ops, function),
        BY_NAME[inputs],
    )
    x, boxes, indices = op.inputs(12, 20)
    if name == "CropAffine":
        matrices = torch.eye(2, 3) + torch.randn(4, 2, 3) / 3
        return assert_same_call(
            module, lambda *tensors: function(*tensors, **options), x[0], matrices
        )
    if op.form != "normalised":
        rois = with_indices(boxes, indices)
        return assert_same_call(module, lambda *tensors: function(*tensors, **options), x, rois)
    size = [value for key, value in options.items() if key.startswith("crop_")]
    rest = {key: value for key, value in options.items() if not key.startswith("crop_")}
    assert_same_call(
        lambda *tensors: module(*tensors, indices),
        lambda *tensors: function(*tensors, indices, size, **rest),
        x,
        boxes,
    )


def test_pyramid_module_passes_on_every_option():
    x, boxes, indices = BY_NAME["align"].inputs(4, 20)
    module = roi_ops.MultiScaleRoIAlign(["a", "b"], **PYRAMID)
    assert_same_call(
        lambda x, rois: module({"a": x, "b": -x[..., ::2, ::2]}, rois),
        lambda x, rois: roi_ops.multiscale_roi_align([x, -x[..., ::2, ::2]], rois, **PYRAMID),
        x,
        with_indices(boxes, indices),
    )


@pytest.mark.parametrize("name", [each for each in roi_ops.__all__ if each[0].isupper()])
def test_the_cases_leave_no_option_at_its_default(name):
    cases = [options for each, _, _, options in CASES if each == name]
    cases = cases or [{"featmap_names": ["a", "b"], **PYRAMID}]
    for parameter in inspect.signature(getattr(roi_ops, name)).parameters.values():
        values = [each.get(parameter.name, parameter.default) for each in cases]
        assert any(value != parameter.default for value in values), parameter.name


def test_changing_an_attribute_changes_the_module():
    op, module = BY_NAME["align"], roi_ops.RoIAlign(1)
    x, boxes, indices = op.inputs()
    module.output_size, module.spatial_scale, module.aligned = op.size, op.scale, True
    assert_matches(module(x, with_indices(boxes, indices)), op.reference(x, boxes, indices))


def test_pooler_and_align_of_maskrcnn_benchmark_pass_on_their_options():
    x, boxes, _ = BY_NAME["align"].inputs()
    expected = roi_ops.roi_align(x, [boxes], (2, 3), 0.25, 3)
    pooler = maskrcnn_benchmark.Pooler((2, 3), [0.25], 3)
    assert torch.equal(pooler([x], [SimpleNamespace(bbox=boxes)]), expected)
    assert torch.equal(maskrcnn_benchmark.ROIAlign((2, 3), 0.25, 3)(x, [boxes]), expected)
