"""A Call in the form that torch.ops takes, which exported programs and compile caches store.

That form is frozen: an argument may be appended, with a default, and so may a dtype. Call, Options
and Pass are not, since everything here goes by name.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .._core.call import Boxes, Call, Pass
from .._core.conventions import Convention
from .._core.options import Options

# torch.compile caches what it has traced on disk: our results' layouts, and our backward passes. It
# finds those again by the op's arguments, which an upgrade of roi-ops would leave as they were. So
# this is one of them. Raise it in a release that changes what ops.py allocates, saves or calls.
REVISION = 2

# The type and name of each argument after the tensors. Most are named as in Options and Pass.
_REQUIRED = (
    ("int", "convention"),
    ("SymInt[]", "size"),
    ("float[]", "scales"),
    ("int", "sampling_ratio"),
    ("int", "mode"),
    ("float", "fill"),
    ("float?", "threshold"),
    ("bool", "channels_last"),
    ("bool", "box_grad"),
    ("bool", "linear"),
    ("SymInt[]?", "map_shapes"),  # end to end
    ("int[]?", "maps_channels_last"),  # torch.jit cannot trace a list of bool
)
# With the default that a program gets if it was stored before the argument existed.
_OPTIONAL = (
    ("float", "canonical_scale", 0.0),
    ("float", "canonical_octave", 0.0),
    ("str", "name", "op"),
    ("int", "winners", 0),
    ("int", "dtype", 0),
    ("int", "interpolation", 0),
    ("bool", "antialias", False),
    ("bool", "border", False),
    ("int", "map_dtype", 0),
    ("int", "revision", 0),
    ("int", "fit", 0),
    ("bool", "clip", False),
    ("bool", "is_image_list", False),
    ("int[]?", "reversed_images", None),
    ("float[]?", "fills", None),
    ("float[]?", "factors", None),
    ("float[]?", "offsets", None),
)

# Programs from before 0.2.0 have this for the drop-in's crop, which then blanked the image's edge.
_RETIRED_CROP = 2

# Numbers of our own, because torch 2.10's AOTInductor mistakes one ScalarType for another.
_NUMBER_OF_DTYPE = {
    None: 0,
    torch.float32: 1,
    torch.float64: 2,
    torch.float16: 3,
    torch.bfloat16: 4,
    torch.bool: 5,
    torch.uint8: 6,
    torch.int8: 7,
    torch.int16: 8,
    torch.uint16: 9,
    torch.int32: 10,
    torch.int64: 11,
    torch.uint32: 12,
}
_DTYPE_OF_NUMBER = {number: dtype for dtype, number in _NUMBER_OF_DTYPE.items()}

_TENSORS = "Tensor[] operands", "Tensor coordinates", "Tensor indices", "Tensor? levels"
_DECLARATIONS = (
    *_TENSORS,
    *(f"{kind} {name}" for kind, name in _REQUIRED),
    *(f"{kind} {name}={default!r}" for kind, name, default in _OPTIONAL),
)
SCHEMA = f"({', '.join(_DECLARATIONS)}) -> Tensor[]"

_DEFAULTS = {name: default for _, name, default in _OPTIONAL}
_NAMES = (*(name for _, name in _REQUIRED), *_DEFAULTS)
_OPTION_NAMES = Options._fields
_OPTIONAL_LISTS = "reversed_images", "fills", "factors", "offsets"


def to_arguments(call: Call) -> list[Any]:
    options, this_pass = call.options, call.this_pass
    values: dict[str, Any] = {
        **dict(zip(_OPTION_NAMES, options)),
        "dtype": _NUMBER_OF_DTYPE[options.dtype],
        "fill": options.extrapolation_value,
        "linear": this_pass.linear,
        "winners": this_pass.winners,
        "map_shapes": [length for shape in this_pass.map_shapes for length in shape],
        "maps_channels_last": [1 if each else 0 for each in this_pass.maps_channels_last],
        "map_dtype": _NUMBER_OF_DTYPE[this_pass.map_dtype],
        "revision": REVISION,
    }
    for name in ("size", "scales"):
        values[name] = list(values[name])
    for name in _OPTIONAL_LISTS:
        values[name] = list(values[name]) if values[name] else None
    return [list(call.operands), *call.boxes.apart(), *[values[name] for name in _NAMES]]


def from_arguments(arguments: Sequence[Any]) -> Call:
    """torch leaves out those at the end that equal their defaults."""
    operands, coordinates, indices, levels, *rest = arguments
    values: dict[str, Any] = _DEFAULTS | dict(zip(_NAMES, rest))
    values["dtype"] = _DTYPE_OF_NUMBER[values["dtype"]]
    values["extrapolation_value"] = values["fill"]
    if values["convention"] == _RETIRED_CROP:
        values["convention"] = Convention.CROP
    for name in ("size", "scales", *_OPTIONAL_LISTS):
        values[name] = tuple(values[name] or ())
    options = Options(**{name: values[name] for name in _OPTION_NAMES if name in values})

    # AOTInductor passes an empty list as None.
    lengths, layouts = values["map_shapes"] or [], values["maps_channels_last"] or []
    rank = len(options.size) + 2
    this_pass = Pass(
        linear=values["linear"],
        winners=values["winners"],
        map_shapes=[lengths[first : first + rank] for first in range(0, len(lengths), rank)],
        maps_channels_last=[bool(each) for each in layouts],
        map_dtype=_DTYPE_OF_NUMBER[values["map_dtype"]],
    )
    return Call(operands, Boxes(coordinates, indices, levels), options, this_pass)
