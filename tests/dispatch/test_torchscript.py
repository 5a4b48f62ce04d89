"""torch.jit.script, save and load."""

import io
import pickle

import pytest
import torch

import roi_ops
from roi_ops.compat import faster_rcnn, maskrcnn_benchmark

from ..api.test_stored import DATA, modules_inputs_and_results
from ..catalog import BY_NAME, with_indices
from ..helpers import assert_matches, assert_same_function, import_torchvision, run_python

pytestmark = [
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"),
]


def saved(source):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(source), file)
    return file.getvalue()


def reloaded(source):
    return torch.jit.load(io.BytesIO(saved(source)))


def is_scriptable(module):
    """Their originals were not."""
    pooler = isinstance(module, maskrcnn_benchmark.Pooler)
    return not pooler and type(module).__module__ != faster_rcnn.__name__


def test_modules_new_and_unpickled():
    older = torch.load(DATA / "modules_0.1.pt", weights_only=False)
    for old, (new, inputs, expected) in zip(older, modules_inputs_and_results(), strict=True):
        for module in filter(is_scriptable, (old, new)):
            assert_matches(reloaded(module)(*inputs), expected)


@pytest.mark.parametrize("name", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
@pytest.mark.parametrize("size", [2, (2, 1), [1, 2]], ids=str)
def test_functions_equal_torchvisions(name, size):
    ours, theirs = getattr(roi_ops, name), getattr(import_torchvision().ops, name)
    x, _, indices = BY_NAME["align"].inputs(4)
    boxes = torch.rand(5, 4) * 3 + torch.tensor([0, 0, 4, 4])  # clear of the border
    rest = {"roi_align": (2, True), "ps_roi_align": (2,)}.get(name, ())
    for script, arguments in (torch.jit.script(ours), ()), (reloaded(ours), (0.5, *rest)):
        for rois in with_indices(boxes, indices), [boxes[:2], boxes[2:]]:
            assert_same_function(
                lambda x: script(x, rois, size, *arguments),
                lambda x: theirs(x, rois, size, *arguments),
                x,
            )


def test_the_photo_options():
    frames, boxes = (
        [torch.full((2, 4, 4), 1.0), torch.full((2, 5, 5), 3.0)],
        torch.tensor([[0, 0, 4, 2]]),
    )
    module = roi_ops.ResizedCrop(2, clip=True, fit="corner", fill=[5, 7], mean=1, std=(1, 2))
    expected = [[[0, 4], [0, 3]], [[2, 4], [1, 3]]]  # for each image, channel and row
    crops = reloaded(module)(frames, [boxes, boxes])
    torch.testing.assert_close(crops[..., 0], torch.tensor(expected).float())
    crops = reloaded(roi_ops.CropAffine(1, mean=[1, 2]))(frames[1], torch.eye(2, 3)[None])
    assert crops.flatten().tolist() == [2, 1]


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.align = roi_ops.RoIAlign((3, 4), 0.5, -1, True)
        self.crop = roi_ops.CropAndResize(3, 4, dtype=torch.int16)

    def forward(self, x, boxes, indices):
        rois = torch.cat([indices[:, None].float(), boxes], 1)
        largest = roi_ops.roi_align(x, rois, (3, 4), 0.5, aligned=True, mode="max")
        direct = roi_ops.crop_and_resize(x * 0 + 1.7, [boxes * 0], None, (3, 4), dtype=torch.uint8)
        return self.align(x, rois), largest, direct, self.crop(x * 0 - 2.2, boxes * 0, indices)


def test_a_users_module_is_scripted_and_left_as_it_was():
    head, inputs = Head(), BY_NAME["align"].inputs()
    before = list(head.modules())
    script = reloaded(head)
    assert list(head.modules()) == before and b"roi_ops._" not in pickle.dumps(head)
    for _ in range(3):  # the executor optimises after its first runs
        mean, largest, direct, rounded = script(*inputs)
        assert_matches(mean, BY_NAME["align"].reference(*inputs))
        assert_matches(largest, BY_NAME["align_max"].reference(*inputs))
        torch.testing.assert_close(direct, torch.full(mean.shape, 2, dtype=torch.uint8))
        torch.testing.assert_close(rounded, torch.full(mean.shape, -2, dtype=torch.int16))


def test_a_script_keeps_the_argument_checks():
    with pytest.raises(RuntimeError, match=r"boxes has shape \[1, 4\], expected \[K, 5\]"):
        reloaded(roi_ops.RoIPool(2))(torch.ones(1, 1, 4, 4), torch.ones(1, 4))


@pytest.mark.parametrize("path", ["math:sqrt", "roi_ops:replace_torchvision_ops"])
def test_a_script_calls_only_our_ops(path):
    with pytest.raises(ValueError, match="which is no function of roi-ops"):
        torch.ops.roi_ops._scripted(path, "model", [1])


@pytest.mark.slow
@pytest.mark.thorough
def test_a_saved_script_needs_only_the_import(tmp_path):
    module, inputs, expected = modules_inputs_and_results()[1]  # one of the drop-in's
    (tmp_path / "script.pt").write_bytes(saved(module))
    torch.save((inputs, expected.float()), tmp_path / "case.pt")
    run_python(f"""
        import torch, roi_ops
        inputs, expected = torch.load({str(tmp_path / "case.pt")!r})
        script = torch.jit.load({str(tmp_path / "script.pt")!r})
        torch.testing.assert_close(script(*inputs), expected)
    """)
