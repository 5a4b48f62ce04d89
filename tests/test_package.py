"""The layers, and what tools see of the package."""

import ast
import graphlib
import importlib.util
import inspect
import re
import typing
from pathlib import Path

import pytest

import roi_align
import roi_ops

ROOT = Path(__file__).parents[1]
# Each may import itself and those after it. The longest match places a module.
PYTHON_LAYERS = [
    "roi_align",
    "roi_ops.__main__",
    "roi_ops.compat",
    "roi_ops",
    "roi_ops._pyramid",
    "roi_ops._api",
    "roi_ops._dispatch",
    "roi_ops._export",
    "roi_ops._arguments",
    "roi_ops._backends",
    "roi_ops._backends.portable",
    "roi_ops._backends.native",
    "roi_ops._geometry",
    "roi_ops._core",
]
BELOW_THE_ENGINES = {"", "geometry"}
MAY_INCLUDE = {
    "torch": {"cpu", "cuda"},
    "cuda": set(),
    "cpu": {"cpu/paths", "cpu/plan"},
    "cpu/paths": {"cpu/plan"},
    "cpu/plan": {"cpu"},  # only its plain headers, which the engine's entry points are
    "cpu/simd": {"cpu"},
    "geometry": set(),
    "": set(),
}


def layer_of(name):
    matches = [each for each in PYTHON_LAYERS if f"{name}.".startswith(f"{each}.")]
    return PYTHON_LAYERS.index(max(matches, key=len))


def imports_of(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{each.name}" for each in node.names)


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def modules_used_by_each():
    """Also inside functions. `from a import b` uses the module a.b, if there is one, or else a."""
    paths = {module_name(path): path for path in ROOT.glob("roi_*/**/*.py")}
    return {
        user: {
            name if name in paths else name.rpartition(".")[0]
            for name in imports_of(path)
            if name.startswith("roi_")
        }
        for user, path in paths.items()
    }


def test_imports_point_down_the_layers():
    edges = [(user, each) for user, used in modules_used_by_each().items() for each in used]
    assert ("roi_ops._api.align", "roi_ops._dispatch.routes") in edges
    assert [(user, used) for user, used in edges if layer_of(used) < layer_of(user)] == []


def test_no_imports_run_in_a_circle():
    graph = modules_used_by_each()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)
    graph["roi_ops._export.onnx_by_tracing"].add("roi_ops._dispatch.ops")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()


def test_includes_point_one_way_and_one_folder_sees_torch():
    for path in (ROOT / "csrc").rglob("*.*"):
        folder, text = "/".join(path.relative_to(ROOT / "csrc").parts[:-1]), path.read_text("utf-8")
        used = {each.rpartition("/")[0] for each in re.findall(r'#include "(.*)"', text)}
        assert used <= {folder, *MAY_INCLUDE[folder], *BELOW_THE_ENGINES}, path
        assert folder == "torch" or "<torch/" not in text, path


def test_maths_has_float_overloads_on_every_compiler():
    """MSVC's <math.h> has only double, and torch's headers for Windows remove NAN."""
    of_c = "abs cbrt ceil copysign cos exp fabs floor fma fmax fmin fmod hypot log log2 nearbyint"
    of_c += " pow remainder rint round sin sqrt tan trunc"
    sources = {path.name: path.read_text("utf-8") for path in (ROOT / "csrc").rglob("*.*")}
    overloaded = re.findall(r"using std::(\w+);", sources.pop("numbers.h"))
    code = re.sub("//.*", "", "\n".join(sources.values()))
    called = set(re.findall(r"(?<![\w:.])(\w+)\(", code)) & set(of_c.split())
    assert "floor" in called and called <= set(overloaded)
    assert re.findall(r"<c?math(?:\.h)?>|\bNAN\b|\bINFINITY\b", code) == []


def test_engines_never_name_a_convention():
    for folder in ("csrc/cpu", "csrc/cuda", "csrc/torch", "roi_ops/_backends"):
        for path in (ROOT / folder).rglob("*.*"):
            if path.suffix != ".pyc":
                assert not re.search(r"Convention(::|\.)\w", path.read_text("utf-8")), path


@pytest.mark.parametrize("package", [roi_ops, roi_align], ids=["roi_ops", "roi_align"])
def test_every_public_name_has_its_source(package):
    for name in package.__all__:
        public = getattr(package, name)
        assert re.search(rf"^(def|class) {name}\(", inspect.getsource(public), re.M)


def test_string_options_are_literals():
    found = {}
    for name in roi_ops.__all__:
        for each in inspect.signature(getattr(roi_ops, name)).parameters.values():
            if isinstance(each.default, str):
                assert typing.get_origin(each.annotation) is typing.Literal, name
                known = found.get(each.name, ())
                found[each.name] = max(known, typing.get_args(each.annotation), key=len)
    assert found == {
        "mode": ("avg", "max"),
        "method": ("bilinear", "nearest"),
        "interpolation": ("bilinear", "bicubic", "nearest", "lanczos", "area"),
        "fit": ("stretch", "center", "corner"),
        "padding": ("zeros", "border"),
    }
