import pytest
import torch

from ..helpers import assert_matches, import_onnxruntime
from ..programs import PROGRAMS, dynamic_box_count, every_program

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


def test_from_an_exported_program():
    program = PROGRAMS["align"]
    exported = torch.export.export(program, program.inputs(), dynamic_shapes=dynamic_box_count())
    inputs = program.inputs(count=3)
    assert_matches(run(export(program, exported), *inputs), program(*inputs))
