"""replace_torchvision_ops in torchvision's own detectors."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn

import roi_align
import roi_ops

from ..helpers import if_thorough, import_onnxruntime, import_torchvision

torchvision = import_torchvision()
detection = torchvision.models.detection


def small_detector(kind):
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, trainable_layers=5
    )
    counts = {
        "rpn_post_nms_top_n_train": 12,
        "rpn_post_nms_top_n_test": 8,
        "box_detections_per_img": 2,
    }
    model = kind(
        backbone, num_classes=2, min_size=128, max_size=160, box_score_thresh=0.0, **counts
    )
    for module in model.modules():
        if isinstance(module, torchvision.ops.MultiScaleRoIAlign):
            module.canonical_scale = 64  # so that a small image uses every level
    # Rounding in float32 can flip a ReLU or the order of two proposals, and hide a real difference.
    return model.double()


def batch():
    images = [torch.rand(3, 128, 140).double(), torch.rand(3, 100, 128).double()]
    boxes = torch.tensor([[10.0, 20, 90, 95], [50, 8, 70, 30]]).double()
    keypoints = torch.cat(
        [boxes[:, None, :2].float() + 15 * torch.rand(2, 17, 2), torch.ones(2, 17, 1)], 2
    )
    shared = {"boxes": boxes, "labels": torch.ones(2, dtype=torch.int64), "keypoints": keypoints}
    return images, [
        {**shared, "masks": (torch.rand(2, *each.shape[1:]) > 0.5).byte()} for each in images
    ]


def losses_gradients_and_detections(model, images, targets):
    torch.manual_seed(1)
    losses = model.train()(images, targets)
    sum(losses.values()).backward()
    with torch.no_grad():
        detections = model.eval()(images)
    assert all(len(each["boxes"]) for each in detections)
    return losses, {name: each.grad for name, each in model.named_parameters()}, detections


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [detection.FasterRCNN, *if_thorough(detection.MaskRCNN, detection.KeypointRCNN)]
)
def test_same_losses_gradients_and_detections(kind):
    theirs = small_detector(kind)
    ours = copy.deepcopy(theirs)
    assert roi_ops.replace_torchvision_ops(ours) is ours
    assert type(ours.roi_heads.box_roi_pool) is roi_ops.MultiScaleRoIAlign
    assert not any(isinstance(each, torchvision.ops.MultiScaleRoIAlign) for each in ours.modules())
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    inputs = batch()
    torch.testing.assert_close(
        losses_gradients_and_detections(ours, *inputs),
        losses_gradients_and_detections(theirs, *inputs),
    )


def test_every_module_is_swapped_with_its_hooks_but_no_subclass():
    class Custom(torchvision.ops.RoIPool):
        pass

    ops = torchvision.ops
    model = nn.ModuleList(
        [
            ops.RoIAlign(2, 0.5, 2, True),
            ops.RoIPool(2, 0.5),
            ops.PSRoIAlign(2, 0.5, 2),
            ops.PSRoIPool(2, 0.5),
            Custom(2, 1),
        ]
    )
    model[0].register_forward_hook(lambda module, inputs, output: output + 1)
    inputs = torch.randn(1, 8, 9, 9), torch.tensor([[0, 1.0, 2, 11, 13]])
    expected = [each(*inputs) for each in model]
    roi_ops.replace_torchvision_ops(model)
    assert [type(each) for each in model] == [
        roi_ops.RoIAlign,
        roi_ops.RoIPool,
        roi_ops.PSRoIAlign,
        roi_ops.PSRoIPool,
        Custom,
    ]
    torch.testing.assert_close([each(*inputs) for each in model], expected)


def test_namesakes_from_elsewhere_are_left_alone():
    model = nn.ModuleList([roi_align.RoIAlign(2, 2), type("RoIPool", (nn.Module,), {})()])
    before = [(type(each), dict(vars(each))) for each in model]
    with pytest.warns(UserWarning, match="found none of torchvision's ROI modules. It leaves sub"):
        roi_ops.replace_torchvision_ops(model)
    assert [(type(each), vars(each)) for each in model] == before


@pytest.mark.parametrize(
    ("home", "stand_in"),
    [
        ("detectron2.layers.roi_align", "detectron2"),
        ("mmdet.models.roi_heads", "mmcv"),
        ("maskrcnn_benchmark.layers", "maskrcnn_benchmark"),
        ("model.roi_layers.roi_align", "faster_rcnn"),
    ],
)
def test_the_warning_names_the_stand_in_that_fits(home, stand_in):
    theirs = type("ROIAlign", (nn.Module,), {"__module__": home})
    users = type("Head", (theirs,), {})
    with pytest.warns(UserWarning, match=rf"call roi_ops\.compat\.{stand_in}\.install\(\)"):
        roi_ops.replace_torchvision_ops(nn.Sequential(users()))


def used_pyramid(names=("0", "absent")):
    """torchvision's module after one call, and the arguments of one that suggests other scales."""
    module = torchvision.ops.MultiScaleRoIAlign(list(names), 2, 2, canonical_scale=64)
    features = {"0": torch.randn(1, 2, 50, 50), "1": torch.randn(1, 2, 25, 25)}
    boxes = [torch.tensor([[3.0, 3, 20, 22], [5, 9, 50, 60], [0, 4, 150, 140]])]
    module(features, boxes, [(400, 400)])
    return module, (features, boxes, [(190, 200)])


@pytest.mark.parametrize("names", [("0", "absent"), ("1", "0"), ("absent", "1", "0")], ids=str)
@pytest.mark.parametrize("factor", [1, 0.5, 1.3])
def test_swapped_module_keeps_the_scales_that_it_held(names, factor):
    module, inputs = used_pyramid(names)
    module.scales = [each * factor for each in module.scales]
    expected = module(*inputs)
    roi_ops.replace_torchvision_ops(module)
    twins = [module, pickle.loads(pickle.dumps(module)), torch.fx.symbolic_trace(module)]
    for each in twins + ([torch.jit.script(module)] if hasattr(torch.jit, "script") else []):
        torch.testing.assert_close(each(*inputs), expected)


def test_held_scales_can_be_let_go_or_replaced_by_name():
    module, (features, boxes, shapes) = used_pyramid(("1", "0"))
    fresh = torchvision.ops.MultiScaleRoIAlign(["1", "0"], 2, 2, canonical_scale=64)
    roi_ops.replace_torchvision_ops(module)
    for module.scales in None, [1 / 8, 1 / 4]:
        torch.testing.assert_close(module(features, boxes, shapes), fresh(features, boxes, shapes))


def detections_of(model, images):
    with torch.no_grad():
        return model(images)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
@pytest.mark.parametrize("kind", [detection.FasterRCNN, detection.MaskRCNN])
@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:RCNN always returns")
def test_a_scripted_detector(kind, tmp_path):
    theirs, images = small_detector(kind).eval(), batch()[0]
    ours = roi_ops.replace_torchvision_ops(copy.deepcopy(theirs))
    torch.jit.script(ours).save(tmp_path / "detector.pt")
    _, detections = detections_of(torch.jit.load(tmp_path / "detector.pt"), images)
    torch.testing.assert_close(detections, detections_of(torch.jit.script(theirs), images)[1])


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no tracer")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.thorough
def test_a_detector_through_the_tracing_onnx_exporter():
    onnxruntime = import_onnxruntime()
    theirs = small_detector(detection.MaskRCNN).float().eval()
    ours = roi_ops.replace_torchvision_ops(copy.deepcopy(theirs))
    options = {"opset_version": 11, "input_names": ["image"], "dynamic_axes": {"image": [1, 2]}}
    example, image, results = torch.rand(3, 128, 140), torch.rand(3, 110, 128).numpy(), []
    for model in ours, theirs:
        file = io.BytesIO()
        torch.onnx.export(model, ([example],), file, dynamo=False, **options)
        results += [onnxruntime.InferenceSession(file.getvalue()).run(None, {"image": image})]
    assert len(results[1][0]) == 2
    torch.testing.assert_close(*results)
