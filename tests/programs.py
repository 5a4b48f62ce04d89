"""Every op as a module of three tensors, for the tests that trace, compile and export."""

import pytest
import torch

import roi_ops
from roi_align import CropAndResizeFunction

from .catalog import BY_NAME, OPS, with_indices
from .helpers import if_exhaustive, if_thorough


class Program(torch.nn.Module):
    def __init__(self, name, function, op):
        super().__init__()
        self.name, self.function, self.inputs = name, function, op.inputs

    def __repr__(self):
        return self.name

    def forward(self, x, boxes, indices):
        return self.function(x, boxes, indices)


def _of(op):
    call, size = op.call, op.size
    return Program(op.name, lambda x, boxes, indices: call(x, boxes, indices, size), op)


_pyramid = roi_ops.MultiScaleRoIAlign(
    ["fine", "coarse"], 3, 2, canonical_scale=16, canonical_level=2
)


def _pyramid_module(x, boxes, indices):
    features = {"fine": x, "coarse": x[:, :, ::2, ::2] * 2}
    return _pyramid(features, with_indices(boxes, indices), [(18, 22)])


def _paste(threshold):
    def paste(x, boxes, indices):
        return (
            roi_ops.paste_masks(x[:, 0][indices], boxes, (20, 25), threshold)
            + x[indices, 0, :1, :1]
        )

    return paste


def _integers(source, wanted, method="bilinear"):
    """A whole number of any size survives `% 256`, and the last term gives a gradient."""

    def crop(x, boxes, indices):
        image = ((x.detach() * 40).long().abs() + (2**30 if source.itemsize > 2 else 0)).to(source)
        options = {"method": method, "extrapolation_value": 7, "dtype": wanted}
        crops = roi_ops.crop_and_resize(image, boxes / 20, indices, (2, 3), **options)
        return (crops if wanted is None else crops.long() % 256) + x[indices, :, :1, :1]

    return crop


def _affine(x, boxes, indices):
    matrices = roi_ops.affine_from_boxes(boxes / 2, (2, 3), margin=1.25)
    places = roi_ops.fitted_boxes(boxes, (20, 30), "center")
    crops = roi_ops.crop_affine([x[0], x[1]], [matrices, matrices], (2, 3), fill=2)
    return crops + torch.cat([places, places])[:, :3, None, None]


_EXTRA = {
    "int16_map": _integers(torch.int16, None),
    "bytes": _integers(torch.uint8, torch.uint8),
    "labels": _integers(torch.int64, torch.int64, "nearest"),
    "pyramid_module": _pyramid_module,
    "photo": lambda x, boxes, indices: roi_ops.resized_crop(
        x[0], boxes / 2, 3, interpolation="nearest", padding="border"
    ),
    "photo_options": lambda x, boxes, indices: roi_ops.resized_crop(
        [x[0], x[1, :, 1:]],
        with_indices(boxes / 2, indices),
        3,
        interpolation="nearest",
        clip=True,
        fill=[1, 2, 3],
        mean=0.5,
        std=[1, 2, 4],
    ),
    "lanczos": lambda x, boxes, indices: roi_ops.resized_crop(
        x[0], boxes / 2, 3, interpolation="lanczos"
    ),
    "area": lambda x, boxes, indices: roi_ops.resized_crop(
        x[0], boxes / 2, 3, interpolation="area"
    ),
    "affine_from_boxes": _affine,
    "box_list": lambda x, boxes, indices: roi_ops.roi_align(x, [boxes, boxes + 1], 2, 0.5),
    "scale_per_axis": lambda x, boxes, indices: roi_ops.roi_align(x, [boxes], 2, (0.5, 0.3)),
    "crop_masks": lambda x, boxes, indices: roi_ops.crop_masks(x[:, 0], boxes, indices, 3),
    "paste_values": _paste(None),
    "paste": _paste(0.5),
    "function": lambda x, boxes, indices: CropAndResizeFunction.apply(x, boxes / 20, indices, 2, 3),
}
PROGRAMS = {op.name: _of(op) for op in OPS}
PROGRAMS |= {name: Program(name, function, BY_NAME["align"]) for name, function in _EXTRA.items()}

every_program = pytest.mark.parametrize("program", PROGRAMS.values(), ids=repr)


def some_programs(*names):
    return pytest.mark.parametrize("program", [PROGRAMS[name] for name in names], ids=repr)


def programs_if_thorough(*, always, exhaustive=(), never=()):
    named = *always, *exhaustive, *never
    chosen = [
        *(PROGRAMS[name] for name in always),
        *if_thorough(*(each for name, each in PROGRAMS.items() if name not in named)),
        *if_exhaustive(*(PROGRAMS[name] for name in exhaustive)),
    ]
    return pytest.mark.parametrize("program", chosen, ids=repr)


def dynamic_box_count():
    count = torch.export.Dim("count", max=2**40)  # torch 2.4 asks whether twice as many fit int64
    return {"x": None, "boxes": {0: count}, "indices": {0: count}}
