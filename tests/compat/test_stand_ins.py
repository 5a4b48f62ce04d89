"""`install`, on packages made for the purpose, and the functions that need no other package."""

import math
import sys

import pytest
import torch

from roi_ops.compat import _layers_ext, _mmcv_ext

from ..catalog import BY_NAME, SCALE, with_indices
from ..helpers import assert_matches, import_torchvision, run_python, with_gradient
from ..native_builds import ROOT

EXTENSIONS = {
    "mmcv": "mmcv._ext",
    "maskrcnn_benchmark": "maskrcnn_benchmark._C",
    "faster_rcnn": "model._C",
}
every_extension = pytest.mark.parametrize(("ours", "name"), EXTENSIONS.items())


def run_beside(folder, name, code, extension=None):
    package, module = name.split(".")
    (folder / package).mkdir(exist_ok=True)
    (folder / package / "__init__.py").write_text("")
    if extension is not None:
        (folder / package / f"{module}.py").write_text(extension)
    # The package comes on the path only after `install`, as in faster-rcnn.pytorch.
    code = code.replace("FIND", f"sys.path.insert(0, {str(folder)!r})")
    run_python(f"import importlib, pytest, sys\nif True:{code}", cwd=ROOT)


@pytest.mark.slow
@every_extension
@pytest.mark.parametrize("extension", [None, "raise ImportError('undefined symbol')"])
@pytest.mark.thorough
def test_a_missing_or_broken_extension_is_supplied(tmp_path, ours, name, extension):
    code = f"""
        import torch
        finders = list(sys.meta_path)
        from roi_ops.compat.{ours} import install
        assert sys.meta_path == finders
        install(), install()
        assert len(sys.meta_path) == len(finders) + 1
        FIND
        assert importlib.util.find_spec({name!r}).loader is not None
        from {name.replace(".", " import ")} as extension
        install()
        assert importlib.import_module({name!r}) is extension and extension.__spec__.loader
        assert extension.roi_align_forward.__module__.startswith("roi_ops")
        missing = extension.deform_conv_forward
        with pytest.raises(NotImplementedError, match="roi-ops does not supply {name}.deform_conv"):
            missing(1, step=2)
        assert not hasattr(extension, "__path__") and "torchvision" not in sys.modules
    """
    run_beside(tmp_path, name, code, extension)


@pytest.mark.slow
def test_a_real_extension_is_left_alone(tmp_path):
    code = """
        from roi_ops.compat.mmcv import install
        install()
        FIND
        importlib.util.find_spec("mmcv._ext")
        from mmcv import _ext
        assert sys.loads == 1 and _ext.__spec__.origin == _ext.__file__
        assert not hasattr(_ext, "nms")
    """
    run_beside(tmp_path, "mmcv._ext", code, "import sys; sys.loads = getattr(sys, 'loads', 0) + 1")


@pytest.mark.slow
@pytest.mark.parametrize("start", ["spawn", *["fork", "forkserver"] * (sys.platform == "linux")])
@pytest.mark.thorough
def test_data_loader_workers_inherit_the_stand_in(tmp_path, start):
    (tmp_path / "crops.py").write_text(
        "import torch\n"
        "from model import _C\n"
        "class Crops(list):\n"
        "    def __getitem__(self, i):\n"
        "        x, rois = torch.full((1, 1, 4, 4), i + 1.0), torch.tensor([[0.0, 0, 0, 2, 2]])\n"
        "        return _C.roi_align_forward(x, rois, 1.0, 1, 1, 2).item()\n"
    )
    code = f"""
        from torch.utils.data import DataLoader
        from roi_ops.compat.faster_rcnn import install
        install()
        FIND
        from crops import Crops
        loader = DataLoader(Crops("ab"), None, num_workers=1, multiprocessing_context={start!r})
        assert list(loader) == [1, 2]
    """
    run_beside(tmp_path, "model._C", code)


def test_layers_align_and_pool(backend):
    for name in "unaligned", "pool":
        op = BY_NAME[name]
        x, boxes, indices = op.inputs(device=backend.device)
        rois, grads = with_indices(boxes, indices), torch.randn(5, 3, *op.size).to(x)
        if name == "pool":
            crops, argmax = _layers_ext.roi_pool_forward(x, rois, SCALE, *op.size)
            given = grads, x * 0, rois, argmax, SCALE, *op.size, *x.shape
            gradient = _layers_ext.roi_pool_backward(*given)
            winners = x.flatten(2)[indices].gather(2, argmax.flatten(2).long().clamp(min=0))
            assert argmax.dtype == torch.int32
            assert torch.equal(winners.view_as(crops) * (argmax >= 0), crops)
        else:
            crops = _layers_ext.roi_align_forward(x, rois, SCALE, *op.size, 0)
            gradient = _layers_ext.roi_align_backward(grads, rois, SCALE, *op.size, *x.shape, 0)
        expected = with_gradient(lambda x: op.reference(x, boxes, indices), x, grads)
        assert_matches(crops, expected[0])
        assert_matches(gradient, expected[1])


def test_winners_on_a_map_whose_pixels_float32_cannot_number(cpu_kernels):
    x, rois = torch.zeros(1, 1, 4100, 4101), torch.tensor([[0.0, 4095, 4095, 4100, 4099]] * 2)
    x[0, 0, 4098, 4099], rois[1, 1:] = 1, -9
    crops, argmax = _layers_ext.roi_pool_forward(x, rois, 1.0, 1, 1)
    assert argmax.flatten().tolist() == [4098 * 4101 + 4099, -1]
    gradient = _layers_ext.roi_pool_backward(crops * 0 + 1, x, rois, argmax, 1.0, 1, 1, *x.shape)
    assert torch.equal(gradient, x)


def plain_nms(boxes, scores, threshold, offset, suppresses):
    def area(low, high):
        return (high - low + offset).clamp(min=0).prod()

    kept = []
    for i in scores.argsort(descending=True).tolist():
        for a, b in ((boxes[i], boxes[j]) for j in kept):
            shared = area(a[:2].maximum(b[:2]), a[2:].minimum(b[2:]))
            overlap = shared / (area(*a.split(2)) + area(*b.split(2)) - shared)
            if suppresses(overlap, torch.tensor(threshold).to(overlap)):
                break
        else:
            kept.append(i)
    return kept


@pytest.mark.parametrize("threshold", [0.5, 0.3, 0.7, 0.6, 0.2, 0.0])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_nms_with_ties_at_the_threshold(threshold, dtype):
    import_torchvision()
    # Pairs of rows that overlap by each number of tenths, with either offset.
    rows = [[0, 9 * i, end, 9 * i + 1] for i in range(18) for end in (9 + i // 9, i % 9 + 1)]
    boxes, scores = torch.tensor(rows, dtype=dtype), torch.rand(36, dtype=dtype)
    for offset in 0, 1:
        kept = _mmcv_ext.nms(boxes, scores, iou_threshold=threshold, offset=offset)
        assert kept.tolist() == plain_nms(boxes, scores, threshold, offset, torch.gt)
    kept = _layers_ext.nms(boxes, scores, threshold)
    assert kept.tolist() == sorted(plain_nms(boxes, scores, threshold, 1, torch.ge))
    assert _layers_ext.nms(boxes[:0], scores[:0], threshold).shape == (0,)


def plain_focal_loss(logits, positive, gamma, alpha):
    log_p, log_q = (torch.nn.functional.logsigmoid(each) for each in (logits, -logits))
    terms = alpha * (gamma * log_q).exp() * log_p, (1 - alpha) * (gamma * log_p).exp() * log_q
    return -torch.where(positive, *terms)


@pytest.mark.parametrize("gamma", [2.0, 0.5, 0.0])
def test_focal_losses(gamma):
    import_torchvision()
    logits, grads, weight = torch.randn(6, 3) * 3, torch.randn(6, 3), torch.rand(4)
    logits[0, :2], classes = torch.tensor([40.0, -40]), torch.tensor([0, 1, 2, 3, 3, 1])
    positive = classes[:, None] == torch.arange(3)
    loss, slope = with_gradient(
        lambda x: plain_focal_loss(x, positive, gamma, 0.25), logits.double(), torch.ones(6, 3)
    )
    for given, factor in (torch.empty(0), 1), (weight, weight[classes, None]):
        for name, expected in ("forward", loss), ("backward", slope):
            result = torch.full_like(logits, math.nan)
            function = getattr(_mmcv_ext, f"sigmoid_focal_loss_{name}")
            function(logits, classes, given, result, gamma=gamma, alpha=0.25)
            assert_matches(result, expected * factor)
    targets, counted = torch.tensor([1, 2, 3, 0, -1, 2]).int(), (torch.arange(6) != 4)[:, None]
    got = _layers_ext.sigmoid_focalloss_forward(logits, targets, 3, gamma, 0.25)
    assert_matches(got, loss * counted)
    got = _layers_ext.sigmoid_focalloss_backward(logits, targets, grads, 3, gamma, 0.25)
    assert_matches(got, slope * grads * counted)


def test_without_torchvision_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    with pytest.raises(ModuleNotFoundError, match="NMS from the package torchvision: pip install"):
        _layers_ext.nms(torch.ones(1, 4), torch.ones(1), 0.5)


@pytest.mark.parametrize("size", [(3, 2), (2, 3)])
def test_gradients_of_another_size_are_refused(size):
    x, rois, grads = (
        torch.ones(1, 2, 8, 8),
        torch.tensor([[0.0, 1, 1, 6, 6]]),
        torch.ones(1, 2, *size),
    )
    scalars = {"pooled_height": 2, "pooled_width": 2, "spatial_scale": 1.0}
    for backward in (
        lambda: _layers_ext.roi_align_backward(grads, rois, 1.0, 2, 2, *x.shape, 0),
        lambda: _layers_ext.roi_pool_backward(grads, x, rois, grads.int(), 1.0, 2, 2, *x.shape),
        lambda: _mmcv_ext.prroi_pool_backward(grads, rois, x.clone(), **scalars),
        lambda: _mmcv_ext.prroi_pool_coor_backward(grads, grads, x, rois, rois.clone(), **scalars),
        lambda: _mmcv_ext.deform_roi_pool_backward(
            grads, x, rois, x[0, 0, :0, 0], x.clone(), x[0, 0, :0, 0], **scalars
        ),
    ):
        with pytest.raises(ValueError, match=r"grads has shape .* height and width, \[2, 2\]"):
            backward()
