"""The README, the docs and the examples do what they show."""

import doctest
import inspect
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import roi_align
import roi_ops
from roi_ops.compat import faster_rcnn, maskrcnn_benchmark
from scripts.absolute_links import with_absolute_links

from .helpers import import_onnxruntime, import_torchvision

ROOT = Path(__file__).parents[1]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "benchmarks/results.md",
]
BLOCKS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for page in PAGES
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_code_blocks_run(page, tmp_path, monkeypatch):
    """A page's blocks share their names, and make their own assertions."""
    code = "\n".join(BLOCKS[page])
    if "torchvision" in code:
        import_torchvision()
    if "onnx" in code:
        import_onnxruntime()
    for name in {"cv2", "PIL"} & set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)):
        pytest.importorskip(name)
    assert "assert" in code
    (tmp_path / "page.py").write_text(code, "utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("page.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles
            ]


def test_the_readme_for_pypi_has_no_relative_link():
    text = with_absolute_links((ROOT / "README.md").read_text("utf-8"), "OWNER/NAME", "REF")
    assert not re.search(r"\]\((?!https:)", text)
    assert "](https://github.com/OWNER/NAME/blob/REF/docs/migration.md#detectron2)" in text
    assert "](https://raw.githubusercontent.com/OWNER/NAME/REF/docs/images/speed.png)" in text


@pytest.mark.parametrize("name", roi_ops.__all__)
def test_reference_has_the_real_signature(name):
    signature = inspect.signature(getattr(roi_ops, name))
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    documented = re.sub(r"\s+", " ", (ROOT / "docs/api.md").read_text("utf-8"))
    assert name + str(inspect.Signature(parameters)).replace("'", '"') in documented


@pytest.mark.parametrize(
    "public",
    [
        getattr(package, name)
        for package in (roi_ops, roi_align, faster_rcnn, maskrcnn_benchmark)
        for name in package.__all__
    ],
    ids=lambda each: f"{each.__module__}.{each.__name__}",
)
def test_a_docstring_explains_every_argument_and_its_example_runs(public):
    names = list(
        inspect.signature(public.__init__ if isinstance(public, type) else public).parameters
    )
    if isinstance(public, type) and issubclass(public, torch.nn.Module):
        names += inspect.signature(public.forward).parameters
    text = public.__doc__
    if pointer := re.search(r"`(\w+)\.(\w+)` explains", text):  # a module points to its function
        text += getattr(
            {"roi_ops": roi_ops, "faster_rcnn": faster_rcnn}[pointer[1]], pointer[2]
        ).__doc__
        renamed = {"rois", "box_ind", "crop_depth", "crop_height", "crop_width"}
        names = [name for name in names if name not in renamed]
    assert [name for name in names if name != "self" and f" {name}: " not in text] == []
    known = {**vars(roi_ops), "torch": torch, "numpy": np}
    example = doctest.DocTestParser().get_doctest(public.__doc__, known, public.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    is_an_op = inspect.isfunction(public) and public.__module__ == "roi_ops"
    assert failed == 0 and (attempted > 0 or not is_an_op)


@pytest.mark.slow
def test_learn_a_crop(tmp_path, monkeypatch, capsys):
    pictures = pytest.importorskip("PIL.Image")
    monkeypatch.setattr(sys, "argv", ["learn_a_crop.py", str(tmp_path / "out.png")])
    runpy.run_path(str(ROOT / "examples/learn_a_crop.py"), run_name="__main__")
    assert float(re.search(r"ended (\S+) px", capsys.readouterr().out)[1]) < 0.1
    with pictures.open(tmp_path / "out.png") as picture:
        assert picture.size == (1048, 276)


def test_crops_for_a_classifier(tmp_path, monkeypatch, capsys):
    pictures = pytest.importorskip("PIL.Image")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "out.png")])
    runpy.run_path(str(ROOT / "examples/crops_for_a_classifier.py"), run_name="__main__")
    assert capsys.readouterr().out == "a batch of [3, 3, 224, 224]\n"
    # The first box is 150 by 180, so it becomes 187 wide, with 18 columns of fill before it.
    expected = pictures.new("RGB", (224, 224), (114, 114, 114))
    face = pictures.open(ROOT / "examples/astronaut.jpg").crop((150, 20, 300, 200))
    expected.paste(face.resize((187, 224), pictures.Resampling.BILINEAR), (18, 0))
    drawn = pictures.open(tmp_path / "out.png").crop((228, 0, 452, 224))
    assert np.abs(np.asarray(drawn, int) - np.asarray(expected, int)).max() <= 1


def test_faces_and_back(tmp_path, monkeypatch):
    pictures = pytest.importorskip("PIL.Image")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "out.png")])
    runpy.run_path(str(ROOT / "examples/faces_and_back.py"), run_name="__main__")
    drawn = np.asarray(pictures.open(tmp_path / "out.png"), float)
    before, after = drawn[:, :512], drawn[:, -512:]
    rows, columns = (before != after).any(2).nonzero()
    assert 30 < rows.min() < rows.max() < 190 and 160 < columns.min() < columns.max() < 290
    cheek = slice(120, 130), slice(200, 210)
    assert after[cheek].mean((0, 1)) == pytest.approx([before[cheek].mean()] * 3, abs=1)
