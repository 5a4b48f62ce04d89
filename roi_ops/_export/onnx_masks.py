"""The ONNX form of `paste_masks`: a matrix product for each axis, as a mask has a million cells."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .._core.options import Options
from .._core.tensors import crops_dtype, exceeds
from .._geometry.lattice import Lattice
from .._geometry.taps import Taps, weighted
from .onnx_separable import has_non_finite
from .onnx_sizes import count_up


def at_least(values: Tensor, threshold: float) -> Tensor:
    """Not `>=`, which in opset 11 is "not less", and so true for NaN."""
    real = np.float64 if values.dtype == torch.float64 else np.float32
    just_below = np.nextafter(real(threshold), real(-np.inf))
    return exceeds(values, float(just_below))


def _by_a_matrix(values: Tensor, taps: Taps) -> Tensor:
    """From [boxes, pixels, anything] to [boxes, cells, anything]. Taps are [boxes, cells, 2]."""
    hits = taps.pixel[..., None] == count_up(values.shape[1], values)
    return (hits.to(values.dtype) * taps.weight[..., None]).sum(2) @ values


def _tap_by_tap(values: Tensor, taps: Taps) -> Tensor:
    """Slower, but a NaN or an infinity stays out of the cells that give it no weight."""
    boxes, length, rest = values.shape
    rows = count_up(boxes, values)[:, None, None] * length + taps.pixel
    return weighted(values.reshape(boxes * length, rest)[rows], taps.weight[..., None]).sum(2)


def pasted(masks: Tensor, boxes: Tensor, options: Options) -> Tensor:
    """Each box has its own mask. One that is not live has no area, and so gets zeros."""
    threshold, dtype = options.threshold, crops_dtype(masks, options)
    lattice = Lattice(boxes, masks.shape[2:], 0, options)
    down, across = lattice.taps(lattice.samples([slice(0, 1)] * 2))
    axes = [Taps(*(e[:, :, 0, 0, 0] for e in down)), Taps(*(e[:, 0, :, 0, 0] for e in across))]

    def paste(
        values: Tensor, axes: Sequence[Taps], blend: Callable[[Tensor, Taps], Tensor]
    ) -> Tensor:
        image = blend(blend(values.transpose(1, 2), axes[1]).transpose(1, 2), axes[0])
        return image.to(dtype) if threshold is None else at_least(image, threshold)

    values = masks[:, 0].to(boxes.dtype)
    images = paste(values, axes, _by_a_matrix)
    if masks.is_floating_point():
        some = has_non_finite(values).nonzero()[:, 0]
        their_axes = [Taps(pixel[some], weight[some]) for pixel, weight in axes]
        images = images.index_put((some,), paste(values[some], their_axes, _tap_by_tap))
    if options.ends_at_the_box():
        rows, columns = (each.weight.sum(2) > 0 for each in axes)
        images = images & rows[:, :, None] & columns[:, None, :]
    return images[:, None]
