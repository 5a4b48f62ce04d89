"""Both exporters."""

import inspect
import io
import threading

import numpy as np
import pytest
import torch

import roi_ops

from .. import reference
from ..catalog import BY_NAME, with_indices
from ..helpers import assert_matches, if_thorough, import_onnxruntime, with_gradient
from ..programs import (
    PROGRAMS,
    Program,
    dynamic_box_count,
    programs_if_thorough,
    some_programs,
)

onnxruntime = import_onnxruntime()
onnx = pytest.importorskip("onnx")
# Without `scales`, the pyramid's module infers them from the example's sizes.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*to a Python list")]

by_tracing = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no tracer")
ALIGNED = "align", "align_ratio_2", "crop_masks"
REVERSED_AND_FLAT = [[12.0, 2, 3, 9], [1, 14, 9, 2], [15, 15, 1, 1], [4, 4, 4, 9]]
PARTICULAR_BOXES = {
    **dict.fromkeys(ALIGNED, REVERSED_AND_FLAT),
    **dict.fromkeys(("unaligned", "multiscale", "align_max"), REVERSED_AND_FLAT),
    **dict.fromkeys(("pool", "ps_align", "precise"), REVERSED_AND_FLAT),
    "pyramid_module": [[1.0, 2, 9, 8], [-12, -10, 22, 26]],  # one for each level
}


def export(program, source=None):
    arguments = {"dynamic_shapes": dynamic_box_count(), "dynamo": True, "verbose": False}
    return torch.onnx.export(source or program.eval(), program.inputs(), **arguments).model_proto


def export_by_tracing(program, opset=16):
    file, names = io.BytesIO(), list(inspect.signature(Program.forward).parameters)[1:]
    inputs = program.inputs()
    axes = {"x": list(range(2, inputs[0].dim())), "boxes": [0], "indices": [0]}
    options = {"opset_version": opset, "input_names": names, "dynamic_axes": axes}
    torch.onnx.export(program, inputs, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


both_exporters = pytest.mark.parametrize(
    "export", [export, pytest.param(export_by_tracing, marks=by_tracing)]
)


def in_onnxruntime(model, named):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(
        None, {each.name: named[each.name].numpy() for each in session.get_inputs()}
    )[0]


def run(model, *inputs, runtime=in_onnxruntime):
    return torch.from_numpy(runtime(model, dict(zip(("x", "boxes", "indices"), inputs))))


CROPS = (
    "crop",
    "legacy_crop",
    "legacy_align",
    "legacy_align_corners",
    "function",
    "int16_map",
    "bytes",
)
ON_GRIDS = (
    "align_max",
    "precise",
    "rotated",
    "rotated_ratio_2",
    "deform",
    "affine",
    "affine_from_boxes",
)


def check_standard_operators_and_any_box_count(program, model):
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    aligns = sum(node.op_type == "RoiAlign" for node in model.graph.node)
    single = ("align", "align_ratio_2", "unaligned", "box_list", "scale_per_axis", "crop_masks")
    if model.opset_import[0].version >= 16:
        single += CROPS
        has_grids = any(node.op_type == "GridSample" for node in model.graph.node)
        wants_grids = program.name in ON_GRIDS or program.name.startswith("quad")
        is_renamed_cubic = "cubic" in program.name and model.opset_import[0].version >= 20
        assert has_grids == (wants_grids and not is_renamed_cubic)
    # TensorRT takes opset 20's names for "nearest", and lets only Cast read bytes.
    modes = {e.s for node in model.graph.node for e in node.attribute if e.name == "mode"}
    assert not modes & {b"linear", b"cubic"}
    assert aligns == {**dict.fromkeys(single, 1), "multiscale": 2, "pyramid_module": 2}.get(
        program.name, 0
    )
    for count in (8, 1, 0):
        x, boxes, indices = program.inputs(count=count)
        if count > 3:
            indices[1], boxes[2, 0] = -1, torch.nan
        assert_matches(run(model, x, boxes, indices), program(x, boxes, indices))
    if boxes := PARTICULAR_BOXES.get(program.name):
        x, _, indices = program.inputs(count=len(boxes))
        inputs = x, torch.tensor(boxes), indices
        assert_matches(run(model, *inputs), program(*inputs))


# This exporter takes up to half a minute for each. The tracing one below has them all in CI.
@programs_if_thorough(
    always=("align", "crop"),
    exhaustive=(
        *("legacy_crop", "legacy_align_corners", "function", "align_3d_max", "paste_values"),
        *("resized", "resized_cubic", "resized_3d", "area", "rotated_ratio_2", "int16_map"),
        *("align_3d", "quad", "affine_from_boxes", "lanczos", "resized_fitted", "quad_fitted"),
        *("photo_options", "align_max", "deform", "rotated", "crop_3d", "precise", "ps_pool"),
        *("legacy_align", "bytes"),
    ),
)
def test_standard_operators_and_any_box_count(program):
    check_standard_operators_and_any_box_count(program, export(program))


@by_tracing
@programs_if_thorough(
    always=(
        *("legacy_align", "align", "unaligned", "align_3d_max", "multiscale", "ps_pool", "precise"),
        *("rotated", "resized_cubic", "quad_fitted", "deform", "labels", "paste", "affine"),
    )
)
@pytest.mark.parametrize("opset", [16, *if_thorough(11, 20)])
def test_the_tracing_exporter(program, opset):
    if opset < 16 and program.name in ALIGNED:
        with pytest.raises(ValueError, match="export with opset_version=16"):
            export_by_tracing(program, opset)
        return
    model = export_by_tracing(program, opset)
    check_standard_operators_and_any_box_count(program, model)
    if program.name != "pyramid_module":  # whose scales are those of the traced sizes
        inputs = program.inputs(sides=(4, 13, 6)[2 - program.inputs()[0].dim() :])
        assert_matches(run(model, *inputs), program(*inputs))


@by_tracing
@some_programs("unaligned", "legacy_crop", "pool", "ps_pool", "rotated")
def test_too_old_an_opset_names_one_that_works(program):
    with pytest.raises(ValueError, match="no ONNX form in opset 10; export with opset_version=11"):
        export_by_tracing(program, 10)


@by_tracing
@pytest.mark.parametrize("traced", [False, True])
def test_a_script_or_trace_names_the_way_that_works(traced):
    x, boxes, indices = BY_NAME["align"].inputs()
    module, inputs = roi_ops.RoIAlign(2), (x, with_indices(boxes, indices))
    script = torch.jit.trace(module, inputs) if traced else torch.jit.script(module)
    with pytest.raises(NotImplementedError, match=r"export the model before torch\.jit\.script"):
        torch.onnx.export(script, inputs, io.BytesIO(), dynamo=False)


@both_exporters
def test_other_threads_compute_while_one_exports(export):
    entered, finished = threading.Event(), threading.Event()

    def waits(x, boxes, indices):
        entered.set()
        finished.wait(60)
        return x + boxes.sum() + indices.sum()

    op, align = BY_NAME["pool"], BY_NAME["align"]
    x, *rest = op.inputs()
    stored = torch.export.export(PROGRAMS["align"], (x, *rest)).module()
    thread = threading.Thread(target=export, args=[Program("waits", waits, op)])
    thread.start()
    try:
        assert entered.wait(60) and torch.onnx.is_in_onnx_export()
        results = [
            with_gradient(lambda x: op(x, *rest), x),
            torch.func.grad(lambda x: op(x, *rest).square().sum())(x),
            torch.vmap(lambda x: align(x, *rest))(x[None])[0],
            stored(x, *rest),
        ]
        with pytest.raises(ValueError, match="box_indices has 1 entries, expected 5"):
            roi_ops.crop_and_resize(x, rest[0], rest[1][:1], 2)
    finally:
        finished.set()
        thread.join()
    expected = [
        with_gradient(lambda x: op.reference(x, *rest).float(), x),
        with_gradient(lambda x: op.reference(x, *rest).square().sum(), x, torch.ones(()))[1],
        *[align.reference(x, *rest).float()] * 2,
    ]
    torch.testing.assert_close(results, expected)


@both_exporters
def test_a_value_on_the_threshold_counts_as_set(export):
    def paste(x, boxes, indices):
        return roi_ops.paste_masks(x[:, 0][indices], boxes, (9, 11))

    x, _, indices = BY_NAME["align"].inputs(count=2)
    model = export(Program("paste", paste, BY_NAME["align"]))
    whole_image = torch.tensor([[0.0, 0, 11, 9]] * 2)
    assert run(model, torch.full_like(x, 0.5), whole_image, indices)[:, 1:-1, 1:-1].all()


@by_tracing
@some_programs(
    "crop", "quad", "rotated", "pool", "align_max", "resized", "resized_3d", "paste", "paste_values"
)
def test_a_pixel_that_is_not_finite_reaches_only_its_own_cells(program):
    model, (x, boxes, indices) = export_by_tracing(program), program.inputs(count=12)
    x[0, 0, ..., 4:6, 5], x[1, 0, ..., 2, 3] = torch.nan, torch.inf
    expected = program(x, boxes, indices)
    assert program.name == "paste" or 0 < expected.isnan().sum() < expected.numel() / 2
    assert_matches(run(model, x, boxes, indices), expected)


@by_tracing
@pytest.mark.parametrize("dtype", [torch.uint8, *if_thorough(torch.float32)], ids=str)
def test_boxes_of_very_different_sizes_on_a_photo(dtype):
    options = {"interpolation": "bicubic", "fill": 114, "fit": "center"}
    program = Program(
        "photo",
        lambda x, boxes, indices: roi_ops.resized_crop(x[0].to(dtype), boxes, (21, 30), **options),
        BY_NAME["align"],
    )
    x = torch.randint(256, (2, 3, 150, 203)).float()
    boxes = [[0, 0, 203, 150], [60, 9, 70.5, 15], [-30, 90, 60, 170], [9, 9, 9, 30], [5, 5, 90, 80]]
    expected = [reference.photo(x[0], np.float32(box), (21, 30), **options) for box in boxes]
    crops = run(export_by_tracing(program), x, torch.tensor(boxes), None)
    assert_matches(crops, torch.stack(expected))


@by_tracing
@some_programs("crop", "legacy_align", "align_max")
def test_a_map_of_one_pixel_in_the_example(program):
    file, example = io.BytesIO(), program.inputs(sides=(1, 1))
    names = {"input_names": ["x", "boxes", "indices"], "dynamic_axes": {"x": [2, 3]}}
    torch.onnx.export(program, example, file, dynamo=False, opset_version=16, **names)
    for inputs in example, program.inputs():
        assert_matches(run(onnx.load_from_string(file.getvalue()), *inputs), program(*inputs))


@by_tracing
def test_a_threshold_of_zero_leaves_a_broken_box_empty():
    def paste(x, boxes, indices):
        return roi_ops.paste_masks(x[:, 0][indices], boxes, (9, 11), threshold=0)

    x, boxes, indices = BY_NAME["align"].inputs(count=2)
    boxes[0], boxes[1, 0] = torch.tensor([0, 0, 11, 9]), torch.nan
    model = export_by_tracing(Program("paste", paste, BY_NAME["align"]))
    real, broken = run(model, x.abs(), boxes, indices)
    assert real.all() and not broken.any()


def test_from_an_exported_program():
    program = PROGRAMS["align"]
    exported = torch.export.export(program, program.inputs(), dynamic_shapes=dynamic_box_count())
    inputs = program.inputs(count=3)
    assert_matches(run(export(program, exported), *inputs), program(*inputs))


class Called(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, boxes):
        return self.function(x, boxes)


def exported_result(function, x, boxes):
    file = io.BytesIO()
    options = {"opset_version": 16, "input_names": ["x", "boxes"], "dynamo": False}
    torch.onnx.export(Called(function), (x, boxes), file, **options)
    return run(onnx.load_from_string(file.getvalue()), x, boxes)


@by_tracing
def test_a_list_of_images_with_every_option():
    x, options = (
        torch.rand(2, 3, 12, 14),
        {"clip": True, "fit": "center", "fill": [1, 2, 3], "std": 2},
    )
    rois = torch.tensor([[1, -2, 1, 30, 7], [-1, 0, 0, 4, 4], [0, 2.5, 1, 9, 11]])
    crops = exported_result(
        lambda x, rois: roi_ops.resized_crop([x[0], x[1, :, :9]], rois, (4, 5), **options), x, rois
    )
    images, boxes = [x[1, :, :9], x[0], x[0]], [rois[0, 1:], torch.zeros(4), rois[2, 1:]]
    expected = [
        reference.photo(image, box.numpy(), (4, 5), **options) for image, box in zip(images, boxes)
    ]
    assert_matches(crops, torch.stack(expected))


@by_tracing
def test_pasted_logits_end_at_their_box():
    logits, boxes = (
        torch.tensor([-5.0, 5]).view(2, 1, 1).repeat(1, 3, 3),
        torch.tensor([[2.0, 2, 12, 12]] * 2),
    )
    pasted = exported_result(lambda *given: roi_ops.paste_masks(*given, 20, 0.0), logits, boxes)
    assert pasted.sum((1, 2)).tolist() == [0, 100]


@by_tracing
@pytest.mark.parametrize("name", ["crop", "quad", "quad_cubic", "rotated_ratio_2"])
def test_the_nodes_with_uneven_batches_and_huge_boxes(name):
    op = BY_NAME[name]
    x, boxes, _ = op.inputs(count=11)
    x, indices = torch.cat([x, x + 1, x + 2]), torch.tensor([4, 4, 0, 4, 4, 4, -1, 4, 5, 4, 4])
    corners = torch.tensor([[0.0, 0, 1e6, 1e6], [-1e30, -1e30, 1e30, 1e30]])
    boxes[:2] = op.boxes_from(corners, x.shape)
    crops = exported_result(lambda x, boxes: op(x, boxes, indices), x, boxes)
    assert crops.isfinite().all()
    assert_matches(crops[2 * (name != "crop") :], op(x, boxes, indices)[2 * (name != "crop") :])


@by_tracing
def test_whole_pixels_of_bytes_are_copied_exactly():
    image = torch.randint(256, (1, 20, 1500), dtype=torch.uint8)
    shift = torch.tensor([[[1.0, 0, -1203], [0, 1, -2]]])
    crops = exported_result(roi_ops.CropAffine((9, 70)), image, shift)
    assert torch.equal(crops[0], image[:, 2:11, 1203:1273].float())


@by_tracing
def test_the_identity_spreads_no_nan():
    depth = torch.where(torch.rand(1, 23, 23) < 0.25, torch.nan, 1.0)
    crops = exported_result(roi_ops.CropAffine(23), depth, torch.eye(2, 3)[None])
    assert_matches(crops[0], depth)


@by_tracing
@pytest.mark.parametrize("name", ["crop", "align", "resized"])
def test_true_is_one_whichever_byte_holds_it(name):
    op = BY_NAME[name]
    mask, boxes, indices = op.inputs(dtype=torch.bool)
    crops = exported_result(
        lambda x, boxes: op(x, boxes, indices), (mask.byte() * 255).view(torch.bool), boxes
    )
    assert_matches(crops, op.reference(mask, boxes, indices))


@both_exporters
@pytest.mark.parametrize("name", ["masks", *if_thorough("photo", "quads", "crop")])
def test_bytes_are_cast_before_anything_else(export, name):
    function = {
        "quads": lambda x, boxes, _: roi_ops.crop_quads(x, boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]], 3),
        "photo": lambda x, boxes, _: roi_ops.resized_crop(x, boxes, 3, mean=0.5),
        "masks": lambda x, boxes, indices: roi_ops.crop_masks(x, boxes, indices, 3),
        "crop": lambda x, boxes, indices: roi_ops.crop_and_resize(x, boxes / 20, indices, 3),
    }[name]
    x, *rest = BY_NAME["align"].inputs(dtype=torch.uint8)
    program = Program(name, function, BY_NAME["align"])
    program.inputs = lambda: (x if name == "crop" else x[0], *rest)
    model = export(program)
    assert {node.op_type for node in model.graph.node if "x" in node.input} == {"Cast"}
    as_floats = program.inputs()[0] / (255 if name == "photo" else 1)
    assert_matches(run(model, *program.inputs()), function(as_floats, *rest))


@by_tracing
@some_programs("align", "crop_masks", "pool", "ps_align", "crop_nearest", "crop_3d")
def test_the_models_that_older_tensorrt_can_read(program):
    assert "NonZero" not in {node.op_type for node in export_by_tracing(program).graph.node}


@by_tracing
def test_an_old_opset_spares_the_crop_its_nonzero():
    model = export_by_tracing(PROGRAMS["legacy_crop"], opset=13)
    assert "NonZero" not in {node.op_type for node in model.graph.node}
