"""Literal copies of what exported programs hold. A change here would break users' files."""

import pytest
import torch

import roi_ops
from roi_ops._core.conventions import Convention, Fit, Interpolation, Mode

RELEASED_ARGUMENTS = (
    "(Tensor[] operands, Tensor coordinates, Tensor indices, Tensor? levels, int convention, "
    "SymInt[] size, float[] scales, int sampling_ratio, int mode, float fill, float? threshold, "
    "bool channels_last, bool box_grad, bool linear, SymInt[]? map_shapes, "
    "int[]? maps_channels_last, float canonical_scale=0., float canonical_octave=0., "
    'str name="op", int winners=0, int dtype=0, int interpolation=0, '
    "bool antialias=False, bool border=False, int map_dtype=0, int revision=0, int fit=0, "
    "bool clip=False, bool is_image_list=False, int[]? reversed_images=None, float[]? fills=None, "
    "float[]? factors=None, float[]? offsets=None"
)
NUMBERS = {
    Convention: {
        "CROP": 0,
        "CROP_NEAREST": 1,
        "LEGACY_ALIGN_CENTRES": 3,
        "LEGACY_ALIGN_CORNERS": 4,
        "ALIGNED": 5,
        "UNALIGNED": 6,
        "POOL": 7,
        "POSITION_SENSITIVE_POOL": 8,
        "FASTER_RCNN": 9,
        "MASK_IN_BOX": 10,
        "PRECISE": 11,
        "ROTATED": 12,
        "SIZED_BIN": 13,
        "UNROUNDED_POOL": 14,
        "RESIZED": 15,
        "QUAD": 16,
        "AFFINE": 17,
        "UNCROPPED": 18,
    },
    Fit: {"STRETCH": 0, "CENTRE": 1, "CORNER": 2},
    Mode: {"SUM": 0, "MAX": 1, "POSITION_SENSITIVE": 2},
    Interpolation: {"LINEAR": 0, "CUBIC": 1, "NEAREST": 2, "LANCZOS": 3, "AREA": 4},
}
DTYPES = {
    1: torch.float32,
    2: torch.float64,
    3: torch.float16,
    4: torch.bfloat16,
    5: torch.bool,
    6: torch.uint8,
    7: torch.int8,
    8: torch.int16,
    9: torch.uint16,
    10: torch.int32,
    11: torch.int64,
    12: torch.uint32,
}


@pytest.mark.parametrize("twin", ["", "_kernel"])
@pytest.mark.parametrize("name", ["_sample", "_spread", "_locate", "_box_gradient"])
def test_a_schema_only_gains_arguments_with_defaults(name, twin):
    schema = getattr(torch.ops.roi_ops, name + twin).default._schema
    assert str(schema).startswith(f"roi_ops::{name}{twin}{RELEASED_ARGUMENTS}")
    assert str(schema).endswith(") -> Tensor[]")
    later = schema.arguments[RELEASED_ARGUMENTS.count(",") + 1 :]
    assert all(each.has_default_value() for each in later)


def test_the_schema_that_scripts_hold():
    expected = "roi_ops::_scripted(str path, str names, Any[] values) -> Tensor"
    assert str(torch.ops.roi_ops._scripted.default._schema) == expected


@pytest.mark.parametrize("kind", NUMBERS, ids=lambda kind: kind.__name__)
def test_numbers(kind):
    assert {name: getattr(kind, name) for name in NUMBERS[kind]} == NUMBERS[kind]


@pytest.mark.parametrize(("number", "dtype"), [(0, torch.float32), *DTYPES.items()], ids=str)
def test_the_number_of_a_dtype(number, dtype):
    x, boxes, indices = (torch.empty(shape, device="meta") for shape in ((1, 1, 2, 2), (1, 4), 1))
    # From `convention` to `linear`, then the shape and layout of a gradient.
    options = 0, [2, 2], [1.0, 1.0], 0, 0, 0.0, None, False, False, False, [1, 1, 2, 2], [0]
    (crops,) = torch.ops.roi_ops._sample([x], boxes, indices, None, *options, dtype=number)
    (gradient,) = torch.ops.roi_ops._spread([x], boxes, indices, None, *options, map_dtype=number)
    assert (crops.dtype, gradient.dtype) == (dtype, dtype)


def test_what_a_new_program_holds():
    module = roi_ops.ResizedCrop(
        (2, 3), interpolation="bicubic", dtype=torch.int16, fit="corner", clip=True, fill=7
    )
    program = torch.export.export(module, (torch.ones(1, 1, 4, 4), torch.ones(1, 5)))
    (node,) = [each for each in program.graph.nodes if "roi_ops" in str(each.target)]
    held = dict(zip([each.name for each in node.target._schema.arguments], node.args))
    expected = {"convention": 15, "size": [2, 3], "dtype": 8, "interpolation": 1, "antialias": True}
    expected |= {"revision": 2, "fit": 2, "clip": True, "fills": [7.0]}
    assert {name: held[name] for name in expected} == expected


def test_the_retired_number_of_the_drop_ins_crop_gets_the_mended_one():
    ones, whole = torch.ones(1, 1, 8, 8), torch.tensor([[0.0, 0, 1, 1]])
    options = 2, [14, 14], [1.0, 1.0], 0, 0, 0.0, None, False, False, False, None, None
    (crops,) = torch.ops.roi_ops._sample([ones], whole, torch.zeros(1), None, *options)
    assert crops.min() > 0.999
