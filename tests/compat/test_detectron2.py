"""`install`, on a package with detectron2's layout, and on the real one where it is importable."""

from importlib.util import find_spec

import pytest
import torch

from roi_ops.compat import detectron2

from ..helpers import if_thorough, import_torchvision, run_python
from ..native_builds import ROOT

LAYER = """
import torch
{function} = None
class {name}(torch.nn.Module):
    output_size, spatial_scale, sampling_ratio = (2, 2), 1.0, 2
    def forward(self, input, rois):
        return {function}(input, rois, self.output_size, 1.0, 2, True)
"""
LAYOUT = {
    "__init__.py": "",
    "layers/__init__.py": (
        "from .mask_ops import paste_masks_in_image\n"
        "from .roi_align import ROIAlign, roi_align\n"
        "from .roi_align_rotated import ROIAlignRotated, roi_align_rotated\n"
    ),
    "layers/mask_ops.py": "paste_masks_in_image = None",
    "layers/roi_align.py": LAYER.format(name="ROIAlign", function="roi_align"),
    "layers/roi_align_rotated.py": LAYER.format(
        name="ROIAlignRotated", function="roi_align_rotated"
    ),
    "modeling/__init__.py": "",
    "modeling/poolers.py": "RoIPool = None",
    "check.py": """
def check():
    import torch, roi_ops
    from . import layers
    from .modeling import poolers
    x = torch.arange(16.0).view(1, 1, 4, 4)
    expected = torch.tensor([[[[2.5, 4.5], [10.5, 12.5]]]])
    assert torch.equal(layers.ROIAlign()(x, torch.tensor([[0.0, 0, 0, 4, 4]])), expected)
    turned = layers.ROIAlignRotated()(x, torch.tensor([[0.0, 2, 2, 4, 4, 180]]))
    torch.testing.assert_close(turned, expected.flip(2, 3))
    masks, boxes = torch.ones(1, 9, 9), torch.tensor([[1, 1, 3, 3]])
    assert layers.paste_masks_in_image(masks, boxes, (4, 4)).sum() == 4
    assert poolers.RoIPool is roi_ops.RoIPool and layers.roi_align is roi_ops.roi_align
""",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "first", [*if_thorough(""), "import detectron2.layers, detectron2.modeling.poolers"]
)
def test_before_or_after_the_import_and_in_a_spawned_process(tmp_path, first):
    for name, text in LAYOUT.items():
        (tmp_path / "detectron2" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "detectron2" / name).write_text(text)
    code = f"""
        import multiprocessing, sys
        sys.path.insert(0, {str(tmp_path)!r})
        {first}
        from roi_ops.compat.detectron2 import install
        finders = len(sys.meta_path)
        install(), install()
        assert len(sys.meta_path) == finders + 1
        from detectron2.check import check
        check()
        if {not first}:
            process = multiprocessing.get_context("spawn").Process(target=check)
            process.start(), process.join()
            assert process.exitcode == 0
    """
    run_python(code, cwd=ROOT)


def test_pasting_takes_its_boxes_and_a_negative_threshold():
    class Boxes:
        tensor = torch.tensor([[0.0, 0, 4, 2]])

    masks = torch.tensor([[[0.0, 0.25, 0.5, 1]] * 2])
    paste = detectron2._paste_masks_in_image
    assert paste(masks, Boxes(), (2, 4), 0.3)[0, 0].tolist() == [False, False, True, True]
    assert paste(masks, Boxes(), (2, 4), -1)[0, 0].tolist() == [0, 63, 127, 255]


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("detectron2"), reason="detectron2 is not on PyPI or on the path")
def test_the_real_poolers_and_pasting_keep_their_results():
    import_torchvision()
    run_python(
        """
        import torch
        from detectron2.modeling.poolers import ROIPooler
        from detectron2.structures import Boxes, ROIMasks
        from roi_ops.compat.detectron2 import install

        maps = [torch.randn(2, 4, n, n, requires_grad=True) for n in (64, 32)]
        boxes = [Boxes(torch.tensor([[3.0, 4, 60, 50], [9, 2, 250, 240]]))] * 2
        masks = ROIMasks(torch.rand(2, 28, 28))

        def results():
            found = [masks.to_bitmasks(boxes[0], 256, 260).tensor]
            for kind in "ROIAlign", "ROIAlignV2", "ROIPool":
                crops = ROIPooler(7, (1 / 4, 1 / 8), 0, kind)(maps, boxes)
                found += [crops, *torch.autograd.grad(crops.square().sum(), maps)]
            return found

        expected = results()
        install()
        with torch.profiler.profile() as profile:
            torch.testing.assert_close(results(), expected)
        names = {each.name for each in profile.events()}
        assert {"roi_ops::roi_align", "roi_ops::roi_pool", "roi_ops::paste_masks"} <= names
        assert not any(name.startswith("torchvision::") for name in names)
        """,
        cwd=ROOT,
    )
