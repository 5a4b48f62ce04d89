"""mmcv-lite's own wrappers, and mmdetection, on the stand-in. Neither is a dependency."""

import copy
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

from roi_ops.compat.mmcv import install

from ..catalog import BY_NAME, SCALE, with_indices
from ..helpers import assert_matches, with_gradient

pytestmark = [
    pytest.mark.skipif(not find_spec("mmcv"), reason="mmcv-lite is not installed"),
    pytest.mark.filterwarnings("ignore"),
]


@pytest.fixture
def ops():
    install()
    import mmcv.ops

    return mmcv.ops


def test_recorded_outputs_and_gradients(backend, ops):
    archive = np.load(Path(__file__).parents[1] / "data" / "mmcv_ops.npz")
    for case, options in enumerate(json.loads(str(archive["cases"]))):
        keys = [key for key in archive if key.startswith(f"{case}/")]
        t = {key.split("/")[1]: torch.from_numpy(archive[key]).to(backend.device) for key in keys}
        names = [name for name in ("input", "boxes", "offsets") if name in t]
        inputs = [t[name].requires_grad_(f"grad_{name}" in t) for name in names]
        output = getattr(ops, options["op"])(*inputs, tuple(options["size"]), *options["arguments"])
        output.backward(t["grad_output"])
        pairs = [(t[name].grad, t[f"grad_{name}"]) for name in names if f"grad_{name}" in t]
        for got, expected in (output, t["output"]), *pairs:
            if options["op"] != "prroi_pool":
                assert_matches(got, expected)
            else:  # mmcv's own float32 is 2e-5 from the float64 value on small boxes
                tolerance = 1e-4 * max(1, expected.abs().max().item())
                torch.testing.assert_close(got, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["align_max", "unrounded_pool"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_backward_needs_only_the_winners(backend, ops, name, dtype):
    op = BY_NAME[name]
    x, boxes, indices = op.inputs(2, sides=(9, 400), dtype=dtype, device=backend.device)
    boxes = boxes.round()
    expected = with_gradient(lambda x: op.reference(x, boxes, indices), x.float())

    def pool(x):
        changing, rois = x.clone(), with_indices(boxes, indices)
        with torch.autograd.graph.save_on_cpu():
            if name == "align_max":
                crops = ops.roi_align(changing, rois, op.size, SCALE, 0, "max", True)
            else:
                crops = ops.roi_pool(
                    changing, rois - rois.new_tensor([0, 0, 0, 1, 1]), op.size, SCALE
                )
        changing.detach().neg_()
        return crops

    for got, wanted in zip(with_gradient(pool, x), expected):
        assert_matches(got, wanted)


def test_no_boxes_and_no_offsets(ops):
    x, upright, turned = torch.randn(1, 8, 6, 6), torch.zeros(0, 5), torch.zeros(0, 6)
    for call in (
        lambda x: ops.RoIAlign(2, pool_mode="max")(x, upright),
        lambda x: ops.RoIPool(2)(x, upright),
        lambda x: ops.PrRoIPool(2)(x, upright),
        lambda x: ops.DeformRoIPool(2)(x, upright, torch.zeros(0, 2, 2, 2)),
        lambda x: ops.RoIAlignRotated(2, 1.0)(x, turned),
        lambda x: ops.RiRoIAlignRotated(2, 1.0)(x, turned),
    ):
        crops, gradient = with_gradient(call, x)
        assert crops.shape == (0, 8, 2, 2) and not gradient.any()
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs()
    layer, rois = ops.DeformRoIPool(op.size, SCALE), with_indices(boxes, indices)
    expected = with_gradient(lambda x: op.reference(x, boxes, indices).float(), x)
    torch.testing.assert_close(with_gradient(lambda x: layer(x, rois), x), expected)


def test_the_rest_of_mmcv(ops):
    from mmcv.utils.ext_loader import check_ops_exist

    assert check_ops_exist() and "roi-ops" in ops.get_compiler_version()
    assert "roi-ops" in ops.get_compiling_cuda_version()
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [9, 9, 12, 12]])
    assert ops.nms(boxes, torch.tensor([0.2, 0.5, 0.9]), 0.5)[1].tolist() == [2, 1]
    with pytest.raises(NotImplementedError, match=r"does not supply mmcv\._ext\.softnms"):
        ops.soft_nms(boxes, torch.ones(3))


def small_detector(name):
    """The stock configuration, with a smaller backbone and fewer proposals."""
    from mmdet.registry import MODELS
    from mmengine import Config, init_default_scope

    folder = Path(find_spec("mmdet").origin).parent / ".mim" / "configs"
    config = Config.fromfile(folder / name.replace("-", "_") / f"{name}_r50_fpn_1x_coco.py").model
    config.backbone.update(depth=18, init_cfg=None)
    config.neck.in_channels = [64, 128, 256, 512]
    config.train_cfg.rpn_proposal.max_per_img = config.test_cfg.rpn.max_per_img = 12
    config.test_cfg.rcnn.update(score_thr=0.0, max_per_img=3)
    init_default_scope("mmdet")
    return MODELS.build(config)


def small_batch():
    from mmdet.structures import DetDataSample
    from mmdet.structures.mask import BitmapMasks
    from mmengine.structures import InstanceData

    sample = DetDataSample(
        metainfo={"img_shape": (96, 160), "ori_shape": (96, 160), "scale_factor": (1, 1)}
    )
    sample.gt_instances = InstanceData(
        bboxes=torch.tensor([[4.0, 2, 150, 95], [50, 8, 70, 30]]),
        labels=torch.tensor([1, 5]),
        masks=BitmapMasks((torch.rand(2, 96, 160) > 0.5).byte().numpy(), 96, 160),
    )
    return {"inputs": [torch.rand(3, 96, 160) * 255], "data_samples": [sample]}


def losses_gradients_and_detections(model, batch):
    torch.manual_seed(1)
    losses = model.train()(**model.data_preprocessor(copy.deepcopy(batch), True), mode="loss")
    total, logged = model.parse_losses(losses)
    total.backward()
    with torch.no_grad():
        found = model.eval().test_step(copy.deepcopy(batch))[0].pred_instances
    assert len(found) == 3
    gradients = {name: each.grad for name, each in model.named_parameters() if each.requires_grad}
    return logged, gradients, found.scores, found.bboxes


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("mmdet"), reason="mmdet is not installed")
@pytest.mark.parametrize("name", ["faster-rcnn", "mask-rcnn", "cascade-rcnn"])
@pytest.mark.thorough
def test_mmdetection_equals_itself_on_torchvision(ops, name):
    ours, batch = small_detector(name), small_batch()
    for layer in ours.modules():
        # In float32 the two round differently, which now and then flips a ReLU that follows.
        if isinstance(layer, ops.RoIAlign):
            layer.register_forward_pre_hook(lambda _, inputs: tuple(x.double() for x in inputs))
            layer.register_forward_hook(lambda _, inputs, crops: crops.float())
    theirs = copy.deepcopy(ours)
    layers = [each for each in theirs.modules() if isinstance(each, ops.RoIAlign)]
    assert layers
    for layer in layers:
        layer.use_torchvision = True
    results = [losses_gradients_and_detections(each, batch) for each in (ours, theirs)]
    torch.testing.assert_close(*results)
