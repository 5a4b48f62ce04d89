"""torch.compile and torch.export."""

import io
import shutil
import sys

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import roi_ops

from ..catalog import BY_NAME
from ..helpers import assert_matches, assert_same_function, channels_last, run_python, with_gradient
from ..programs import PROGRAMS, dynamic_box_count, programs_if_thorough, some_programs

pytestmark = pytest.mark.slow
one_of_each_kind = programs_if_thorough(
    always=("function", "pool", "pyramid_module", "labels", "photo")
)

needs_inductors_compiler = pytest.mark.skipif(
    sys.platform == "win32" and not shutil.which("cl"), reason="on Windows, Inductor needs MSVC"
)


def check_compiles_once(program, compiler):
    torch.compiler.reset()
    compiled = torch.compile(program, fullgraph=True, dynamic=True, backend=compiler)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for count in (13, 7):  # the first unlike any other size, which would be taken for it
            x, boxes, indices = program.inputs(count=count)
            assert_same_function(
                lambda x, rest=(boxes, indices): compiled(x, *rest),
                lambda x, rest=(boxes, indices): program(x, *rest),
                x,
            )


@one_of_each_kind
def test_compile_is_one_graph_for_any_box_count(program):
    check_compiles_once(program, "aot_eager")


@pytest.mark.thorough
@needs_inductors_compiler
@some_programs("legacy_crop", "align", "pool", "pyramid_module", "paste")
def test_inductor(program):
    check_compiles_once(program, "inductor")


# A release whose crops have the given layout, which torch.compile then builds on.
RELEASE = """
    import torch, roi_ops
    from roi_ops._core import tensors
    from roi_ops._dispatch import stored

    stored.REVISION += {later}
    as_released = tensors.empty_crops
    tensors.empty_crops = lambda *args: as_released(*args).contiguous(memory_format={layout})
    x, rois = torch.ones(1, 3, 5, 5, requires_grad=True), torch.tensor([[0.0, 1, 1, 4, 4]])
    crops = torch.compile(lambda x: roi_ops.roi_align(x, rois, 2), fullgraph=True)(x)
    assert crops.eq(1).all() and crops.is_contiguous(memory_format={layout})
"""


@pytest.mark.thorough
def test_an_upgrade_does_not_meet_the_earlier_releases_compile_cache(tmp_path):
    for later, layout in (0, "torch.contiguous_format"), (1, "torch.channels_last"):
        run_python(
            RELEASE.format(later=later, layout=layout), TORCHINDUCTOR_CACHE_DIR=str(tmp_path)
        )


def test_boxes_in_nested_lists_compile():
    op = BY_NAME["pool"]
    x, boxes, indices = op.inputs()
    rows = [[index, *box] for index, box in zip(indices.tolist(), boxes.tolist())]
    pool = torch.compile(roi_ops.roi_pool, fullgraph=True, backend="aot_eager")
    assert_matches(pool(x, rows, op.size, op.scale), op.reference(x, boxes, indices))


@pytest.mark.thorough
@needs_inductors_compiler
def test_inductor_with_channels_last_and_box_gradients():
    torch.compiler.reset()
    op = BY_NAME["crop"]
    x, boxes, indices = op.inputs()

    def loss(boxes):
        return (
            roi_ops.crop_and_resize(
                channels_last(x), boxes, indices, 3, box_grad=True, channels_last=True
            )
            * 2
        )

    assert_same_function(torch.compile(loss, fullgraph=True), loss, boxes)


@pytest.mark.skipif(torch.__version__ < "2.10", reason="needs a later AOTInductor")
@pytest.mark.thorough
@needs_inductors_compiler
def test_ahead_of_time_package_of_every_program(tmp_path):
    programs = list(PROGRAMS.values())

    class All(torch.nn.Module):
        def forward(self, *inputs):
            return [program(*each) for program, each in zip(programs, inputs)]

    count = torch.export.Dim("count")
    shapes = (tuple((None, {0: count}, {0: count}) for _ in programs),)
    examples = tuple(each.inputs() for each in programs)
    exported = torch.export.export(All(), examples, dynamic_shapes=shapes)
    file = torch._inductor.aoti_compile_and_package(exported, package_path=str(tmp_path / "a.pt2"))
    inputs = [each.inputs(count=9) for each in programs]
    results = torch._inductor.aoti_load_package(file)(*inputs)
    for got, expected in zip(results, All()(*inputs), strict=True):
        assert_matches(got, expected)


@one_of_each_kind
def test_export_save_load_and_decompose(program):
    exported = torch.export.export(program, program.inputs(), dynamic_shapes=dynamic_box_count())
    stored = io.BytesIO()
    torch.export.save(exported, stored)
    stored.seek(0)
    x, boxes, indices = program.inputs(count=9)
    expected = with_gradient(lambda x: program(x, boxes, indices), x)
    for each in (torch.export.load(stored), exported.run_decompositions()):
        module = each.module()
        for got, wanted in zip(
            with_gradient(lambda x, m=module: m(x, boxes, indices), x), expected
        ):
            assert_matches(got, wanted)


@some_programs("align")
def test_decomposed_program_never_drops_a_tangent(program):
    x, *rest = program.inputs()
    module = torch.export.export(program, (x, *rest)).run_decompositions().module()
    assert_matches(torch.func.jvp(lambda x: module(x, *rest), (x,), (x,))[1], program(x, *rest))
    # torch 2.4 refuses the tangent itself, before our check sees it.
    refusal = "must implement the jvp function" if torch.__version__ < "2.5" else "use torch"
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match=refusal):
        module(forward_ad.make_dual(x, x), *rest)


def test_export_with_a_box_count_that_depends_on_data():
    class Filtered(torch.nn.Module):
        def forward(self, x, boxes, indices):
            keep = boxes[:, 0] > 0
            return roi_ops.crop_and_resize(x, boxes[keep], indices[keep], 3)

    inputs = BY_NAME["crop"].inputs(count=20)
    assert_matches(torch.export.export(Filtered(), inputs).module()(*inputs), Filtered()(*inputs))


def test_sizes_that_only_the_running_program_knows_are_checked():
    x, boxes, indices = BY_NAME["crop"].inputs()
    stored = torch.ops.roi_ops._sample_kernel
    options = 0, [2, 2], [1.0, 1.0], 0, 0, 0.0, None, False, False, False, [], []

    def crop(x, boxes, indices):
        return stored([x], boxes, indices, None, *options)

    with pytest.raises(ValueError, match="indices has 4 entries, expected 5"):
        crop(x, boxes, indices[1:])
    with pytest.raises(ValueError, match=r"expected sides of at most 2\^24"):
        crop(x[..., :1].expand(-1, -1, -1, 2**24 + 1), boxes, indices)


LETTERBOX = {"fill": 114, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@pytest.mark.parametrize(
    ("module", "box"),
    [
        (roi_ops.ResizedCrop(18), [1.0, 2, 30, 20]),
        (roi_ops.ResizedCrop(18, clip=True, fit="center", **LETTERBOX), [-1.0, 2, 30, 20]),
        (roi_ops.CropQuads(18, **LETTERBOX), [1.0, 2, 30, 1, 31, 20, 0, 22]),
        (roi_ops.CropAffine(18, **LETTERBOX), [[0.6, 0.1, -2], [-0.1, 0.6, 3]]),
    ],
    ids=["plain", "letterbox", "quads", "affine"],
)
def test_a_photo_module_compiles_to_one_op_with_the_same_bits(module, box):
    torch.compiler.reset()
    graphs = []
    compiled = torch.compile(
        module, dynamic=True, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for sides, count in ((33, 41), 7), ((50, 37), 5):
        image, boxes = (
            torch.randint(256, (3, *sides), dtype=torch.uint8),
            torch.tensor([box] * count),
        )
        assert torch.equal(compiled(image, boxes), module(image, boxes))
    (graph,) = graphs
    assert sum(str(node.target).startswith("roi_ops.") for node in graph.graph.nodes) == 1


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_pil_image_or_an_array_inside_a_compiled_function(mode):
    pixels = np.random.randint(256, size=(30, 40, len(mode)), dtype=np.uint8)

    def prepare(image):
        return roi_ops.resized_crop(image, [[1, 2, 30, 20]], 8, mean=0.5) * 2

    for image in pytest.importorskip("PIL.Image").fromarray(pixels), pixels[..., ::-1]:
        torch.compiler.reset()
        assert torch.equal(torch.compile(prepare, backend="eager")(image), prepare(image))


def test_a_compiled_call_refuses_the_other_layout():
    torch.compiler.reset()
    with pytest.raises(ValueError, match="permute"):
        torch.compile(roi_ops.ResizedCrop(4), backend="eager")(
            torch.ones(20, 20, 3), torch.ones(1, 4)
        )
