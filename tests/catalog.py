"""Every op behind one signature, with its reference, so that a test can run on all of them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pytest
import torch

import roi_align
import roi_ops
from roi_ops._arguments.call import checked
from roi_ops._arguments.options import planar_options
from roi_ops._core.conventions import Convention, Mode
from roi_ops._dispatch.ops import crops_of
from roi_ops._export.tracing import traced_whole
from roi_ops.compat import faster_rcnn

from . import reference as ref

FILL = -1.5
SCALE = 0.5


@dataclass(frozen=True)
class Op:
    name: str
    call: Callable  # (map, boxes, indices, size, **options)
    axis: Callable | None  # in the reference
    reduce: Callable = ref.mean_of
    form: str = "pixels"  # or "normalised", "rotated", "quad", "matrix"
    scale: float = SCALE
    dims: int = 2
    box_grad: bool = False
    fill: float = 0.0
    whole: Callable | None = None  # the reference of a whole box, where it has no axes

    def __repr__(self):
        return self.name

    def __reduce__(self):
        return _op_named, (self.name,)

    def __call__(self, x, boxes, indices, size=None, **options):
        return self.call(x, boxes, indices, size or self.size, **options)

    @property
    def size(self):
        return (2, 3, 2)[-self.dims :] if self.dims == 3 else (3, 4)

    @property
    def takes_max(self):
        return self.reduce is ref.max_of

    @property
    def position_sensitive(self):
        return self.reduce is ref.position_sensitive_mean_of

    def boxes_from(self, corners, shape, degrees=25.0):
        """From [K, 2 * dims] corners x1, y1, ... in the map's pixels."""
        low, high = corners.split(self.dims, 1)
        if self.form == "normalised":
            sides = corners.new_tensor(shape[-self.dims :])
            return torch.cat([low.flip(1) / sides, high.flip(1) / sides], 1)
        if self.form == "rotated":
            angles = degrees * torch.arange(1, len(corners) + 1)[:, None].to(corners)
            return torch.cat(
                [(low / 2 + high / 2) / self.scale, (high - low) / self.scale, angles], 1
            )
        if self.form == "quad":  # with its first corner drawn in by eighths, so in perspective
            (x1, y1), (x2, y2) = low.unbind(1), high.unbind(1)
            first = x1 * 0.875 + x2 * 0.125, y1 * 0.75 + y2 * 0.25
            return torch.stack([*first, x2, y1, x2, y2, x1, y2], 1)
        if self.form == "matrix":  # takes the box to the usual size, with a shear
            sides = high - low
            factors = torch.where(sides != 0, corners.new_tensor(self.size[::-1]) / sides, 0)
            (a, d), (x1, y1) = factors.unbind(1), low.unbind(1)
            return torch.stack([a, d / 8, -a * x1 - d / 8 * y1, a * 0, d, -d * y1], 1)
        return corners / self.scale

    def inputs(self, channels=3, count=5, sides=None, dtype=torch.float32, device="cpu", size=None):
        """A map of two images, and boxes of which some cross its border."""
        sides = sides or (5, 9, 11)[-self.dims :]
        if self.position_sensitive:
            channels *= math.prod(size or self.size)
        x = random_map((2, channels, *sides), dtype)
        real = torch.float64 if dtype == torch.float64 else torch.float32
        extent = torch.tensor(sides[::-1], dtype=real)
        low = (torch.rand(count, self.dims, dtype=real) * 0.8 - 0.1) * extent
        high = low + (torch.rand(count, self.dims, dtype=real) * 0.6 + 0.1) * extent
        boxes = self.boxes_from(torch.cat([low, high], 1), sides)
        return x.to(device), boxes.to(device), (torch.arange(count) % 2).to(device)

    def reference(self, x, boxes, indices, size=None):
        """In float64, and differentiable to `x`."""
        size, x = size or self.size, x.double().cpu()
        crops = []
        for box, index in zip(boxes.detach().cpu().numpy(), indices.tolist()):
            if self.whole:
                crops.append(self.whole(x[index], box, size, self.scale))
                continue
            low, high = box[: self.dims], box[self.dims :]
            if self.form == "pixels":
                low, high = (end[::-1] * box.dtype.type(self.scale) for end in (low, high))
            axes = [self.axis(*each) for each in zip(low, high, x.shape[2:], size)]
            crops.append(self.reduce(x[index], axes, *[self.fill] * bool(self.fill)))
        return torch.stack(crops)


def _op_named(name):
    return BY_NAME[name]


def random_map(shape, dtype):
    if dtype == torch.bool:
        return torch.randint(0, 2, shape).bool()
    if not dtype.is_floating_point:
        return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max, shape).to(dtype)
    return torch.randn(shape, dtype=torch.float64).to(dtype)


def with_indices(boxes, indices):
    return torch.cat([indices[:, None].to(boxes), boxes], 1)


def _pixel_op(function, *args, **fixed):
    def call(x, boxes, indices, size, **options):
        return function(x, with_indices(boxes, indices), size, SCALE, *args, **fixed, **options)

    return call


def _crop(name, function, method, dims):
    call = partial(function, method=method, extrapolation_value=FILL)
    axis = partial(ref.crop_axis, nearest=method == "nearest")
    return Op(
        name, call, axis, form="normalised", dims=dims, box_grad=method == "bilinear", fill=FILL
    )


def _align(name, function, ratio, aligned, mode="avg", dims=2):
    call = _pixel_op(function, ratio, aligned, mode=mode)
    axis = partial(ref.align_axis, ratio=ratio, aligned=aligned)
    reduce = ref.max_of if mode == "max" else ref.mean_of
    return Op(name, call, axis, reduce, dims=dims, box_grad=mode == "avg")


def _legacy_align(name, centres):
    def call(x, boxes, indices, size):
        return roi_align.RoIAlign(*size, FILL, centres)(x, boxes, indices)

    return Op(name, call, partial(ref.legacy_align_axis, centres=centres), scale=1.0, fill=FILL)


def _legacy_crop(x, boxes, indices, size):
    return roi_align.CropAndResize(*size, FILL)(x, boxes, indices)


def _faster_rcnn(x, boxes, indices, size):
    return faster_rcnn.RoIAlign(*size, SCALE)(x, with_indices(boxes, indices))


def _multiscale(x, boxes, indices, size, **options):
    """Two levels that hold the same map, so the result is that of one."""
    levels = (torch.ones_like(boxes[:, 0]).long().cumsum(0) - 1) // 2 % 2
    rois = with_indices(boxes, indices)
    return roi_ops.multiscale_roi_align([x, x], rois, size, [SCALE] * 2, levels=levels, **options)


def _precise(x, boxes, indices, size, box_grad=False):
    return roi_ops.precise_roi_pool(x, with_indices(boxes, indices), size, SCALE, box_grad=box_grad)


def _rotated(name, ratio):
    return Op(
        name,
        _pixel_op(roi_ops.roi_align_rotated, ratio),
        None,
        form="rotated",
        whole=partial(ref.rotated, ratio=ratio),
    )


def _offsets(size, like):
    """[2, *size] of quarters, which every dtype holds. A CUDA graph could not copy them in."""
    k, i, j = (like.new_ones(int(n), dtype=torch.int64).cumsum(0) - 1 for n in (2, *size))
    return ((7 * k[:, None, None] + 3 * i[:, None] + 5 * j) % 11 - 5) / 4


def _deform(x, boxes, indices, size):
    is_valid = all(0 < n < 999 and n % 1 == 0 for n in size)
    pattern = _offsets(size if is_valid else (1, 1), boxes)
    offsets = torch.zeros_like(boxes[:, :1, None, None]) + pattern.to(boxes.dtype)
    return roi_ops.deform_roi_pool(x, with_indices(boxes, indices), offsets, size, SCALE, gamma=0.2)


def _deformed(image, box, size, scale):
    return ref.deformed(image, box, size, scale, -1, _offsets(size, image).double().numpy(), 0.2)


@traced_whole
def _unrounded_pool(input, boxes, indices, size):
    """mmcv's convention, which has no function of ours."""
    options = planar_options("pool", Convention.UNROUNDED_POOL, size, SCALE, mode=Mode.MAX)
    return crops_of(checked("input", input, with_indices(boxes, indices), options))


def _photo_op(function, **fixed):
    def call(x, boxes, indices, size, **options):
        return function(x, with_indices(boxes, indices), size, **fixed, **options)

    return call


def _resized(name, kind, padding):
    call = _photo_op(roi_ops.resized_crop, interpolation=kind, padding=padding)
    return Op(name, call, partial(ref.resized_axis, kind=kind, border=padding == "border"), scale=1)


def _quad(name, kind, ratio, padding):
    call = _photo_op(roi_ops.crop_quads, interpolation=kind, sampling_ratio=ratio, padding=padding)
    whole = partial(ref.quad, kind=kind, ratio=ratio, padding=padding)
    return Op(name, call, None, form="quad", scale=1, whole=whole)


@traced_whole
def _affine(image, matrices, indices, size, **options):
    """Matrices have no index. Each image gets them all, and those of the others are singular."""
    matrices = matrices.reshape(-1, 2, 3) if matrices.shape[1] == 6 else matrices[:, None]
    images = range(max(image.shape[0], 1))
    owners = indices.to(matrices.device)[:, None, None]
    tables = [torch.where(owners == number, matrices, 0) for number in images]
    crops = roi_ops.crop_affine(image, tables, size, **options)
    count = matrices.shape[0]
    return functools.reduce(
        torch.add, [crops[number * count : (number + 1) * count] for number in images]
    )


def _fitted(name, function, form, fit):
    def whole(image, box, size, scale):
        return ref.photo(image, box, size, fit=fit)

    return Op(name, _photo_op(function, fit=fit), None, form=form, scale=1, whole=whole)


OPS = [
    _crop("crop", roi_ops.crop_and_resize, "bilinear", 2),
    _crop("crop_nearest", roi_ops.crop_and_resize, "nearest", 2),
    _crop("crop_3d", roi_ops.crop_and_resize_3d, "bilinear", 3),
    Op(
        "legacy_crop",
        _legacy_crop,
        ref.crop_axis,
        form="normalised",
        fill=FILL,
    ),
    _legacy_align("legacy_align", True),
    _legacy_align("legacy_align_corners", False),
    _align("align", roi_ops.roi_align, -1, True),
    _align("align_ratio_2", roi_ops.roi_align, 2, True),
    _align("unaligned", roi_ops.roi_align, -1, False),
    _align("align_max", roi_ops.roi_align, -1, True, "max"),
    _align("align_3d", roi_ops.roi_align_3d, -1, True, dims=3),
    _align("align_3d_max", roi_ops.roi_align_3d, 2, False, "max", dims=3),
    Op("multiscale", _multiscale, partial(ref.align_axis, ratio=2, aligned=False), box_grad=True),
    Op("pool", _pixel_op(roi_ops.roi_pool), partial(ref.pool_axis, inclusive=True), ref.max_of),
    Op(
        "ps_pool",
        _pixel_op(roi_ops.ps_roi_pool),
        partial(ref.pool_axis, inclusive=False),
        ref.position_sensitive_mean_of,
    ),
    Op(
        "ps_align",
        _pixel_op(roi_ops.ps_roi_align),
        partial(ref.align_axis, ratio=-1, aligned=True),
        ref.position_sensitive_mean_of,
    ),
    Op("precise", _precise, ref.precise_axis, box_grad=True),
    _rotated("rotated", -1),
    _rotated("rotated_ratio_2", 2),
    Op("faster_rcnn", _faster_rcnn, ref.faster_rcnn_axis),
    _resized("resized", "bilinear", "zeros"),
    _resized("resized_cubic", "bicubic", "border"),
    _quad("quad", "bilinear", 1, "zeros"),
    _quad("quad_cubic", "bicubic", 2, "border"),
    Op("affine", _affine, None, form="matrix", scale=1, whole=ref.affine),
    _fitted("resized_fitted", roi_ops.resized_crop, "pixels", "center"),
    _fitted("quad_fitted", roi_ops.crop_quads, "quad", "corner"),
    Op("resized_3d", _photo_op(roi_ops.resized_crop_3d), ref.resized_axis, scale=1, dims=3),
    Op("deform", _deform, None, whole=_deformed),
    Op("unrounded_pool", _unrounded_pool, ref.unrounded_pool_axis, ref.max_of),
]
BY_NAME = {op.name: op for op in OPS}

every_op = pytest.mark.parametrize("op", OPS, ids=repr)
ops_with_box_grad = pytest.mark.parametrize("op", [op for op in OPS if op.box_grad], ids=repr)


def some_ops(*names, if_thorough=()):
    slow = [pytest.param(BY_NAME[name], marks=pytest.mark.thorough) for name in if_thorough]
    return pytest.mark.parametrize("op", [*(BY_NAME[name] for name in names), *slow], ids=repr)


# One op for each path through the engines.
every_engine = some_ops(
    "crop", "align", "align_max", "align_3d", "multiscale", "pool", "ps_align", "rotated", "quad"
)
