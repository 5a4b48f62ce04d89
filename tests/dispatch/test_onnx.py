import pytest
import torch

import roi_ops

from ..catalog import BY_NAME
from ..helpers import assert_matches, import_onnxruntime
from ..programs import PROGRAMS, Program, dynamic_box_count, every_program

onnxruntime = import_onnxruntime()
pytestmark = pytest.mark.slow


def export(program, source=None):
    arguments = {"dynamic_shapes": dynamic_box_count(), "dynamo": True, "verbose": False}
    return torch.onnx.export(source or program.eval(), program.inputs(), **arguments).model_proto


def run(model, *inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    named = dict(zip(("x", "boxes", "indices"), inputs))
    feed = {each.name: named[each.name].numpy() for each in session.get_inputs()}
    return torch.from_numpy(session.run(None, feed)[0])


@every_program
def test_standard_operators_and_any_box_count(program):
    model = export(program)
    assert {node.domain for node in model.graph.node} == {""}
    aligns = sum(node.op_type == "RoiAlign" for node in model.graph.node)
    single = ("align", "align_ratio_2", "unaligned", "box_list", "scale_per_axis", "crop_masks")
    assert aligns == {**dict.fromkeys(single, 1), "multiscale": 2, "pyramid_module": 2}.get(
        program.name, 0
    )
    for count in (8, 1, 0):
        x, boxes, indices = program.inputs(count=count)
        if count > 3:
            indices[1], boxes[2, 0] = -1, torch.nan
        assert_matches(run(model, x, boxes, indices), program(x, boxes, indices))


def test_each_level_has_its_own_scale():
    program = PROGRAMS["pyramid_module"]
    x, _, indices = program.inputs(count=2)
    boxes = torch.tensor([[1.0, 2, 9, 8], [-12, -10, 22, 26]])  # one for each level
    assert_matches(run(export(program), x, boxes, indices), program(x, boxes, indices))


def test_a_value_on_the_threshold_counts_as_set():
    def paste(x, boxes, indices):
        return roi_ops.paste_masks(x[:, 0][indices], boxes, (9, 11))

    x, _, indices = BY_NAME["align"].inputs(count=2)
    model = export(Program("paste", paste, BY_NAME["align"]))
    whole_image = torch.tensor([[0.0, 0, 11, 9]] * 2)
    assert run(model, torch.full_like(x, 0.5), whole_image, indices)[:, 1:-1, 1:-1].all()


def test_from_an_exported_program():
    program = PROGRAMS["align"]
    exported = torch.export.export(program, program.inputs(), dynamic_shapes=dynamic_box_count())
    inputs = program.inputs(count=3)
    assert_matches(run(export(program, exported), *inputs), program(*inputs))
