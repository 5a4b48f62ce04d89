"""Affine matrices as OpenCV has them: from the image to the crop, with pixel j at j in both."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.conventions import INNERMOST_FIRST
from .._core.errors import wrong, wrong_shape
from . import checks
from .boxes import Numbers, as_tensor, table_by_itself
from .checks import Size
from .tracing import traced_whole


def checked_matrices(name: str, given: Any) -> Tensor:
    matrices = as_tensor(name, given)
    if matrices.dim() == 1 and matrices.shape[0] == 0:
        matrices = matrices.reshape(0, 2, 3)
    if matrices.dim() != 3 or matrices.shape[1] != 2 or matrices.shape[2] != 3:
        raise wrong_shape(name, matrices, "[K, 2, 3]")
    if matrices.dtype.is_complex:
        raise ValueError(f"{name} has dtype {matrices.dtype}, expected a real one")
    # The inverse subtracts nearly equal numbers. MPS has no float64.
    return matrices.detach().to(torch.float32 if matrices.device.type == "mps" else torch.float64)


def quads_of(matrices: Tensor, size: Sequence[int]) -> Tensor:
    """[K, 8]: where the crop's corners come from. A singular matrix gives a quad without area."""
    height, width = size
    to_x, to_y = matrices.unbind(1)  # each [K, 3]
    (a, b, shift_x), (c, d, shift_y) = to_x.split(1, 1), to_y.split(1, 1)
    # In OpenCV's coordinates, a corner lies half a pixel before the first pixel or after the last.
    corner = torch.arange(4, device=matrices.device)
    x = ((corner == 1) | (corner == 2)).to(matrices.dtype) * width - 0.5 - shift_x
    y = (corner >= 2).to(matrices.dtype) * height - 0.5 - shift_y
    determinant = a * d - b * c
    points = [(d * x - b * y) / determinant + 0.5, (a * y - c * x) / determinant + 0.5]
    quads = torch.stack(points, 2).flatten(1)
    is_finite = (torch.cat([to_x, to_y], 1).abs() < torch.inf).all(1, keepdim=True)
    fits_float32 = (quads.abs() < 1e38).all(1, keepdim=True)
    return torch.where(is_finite, torch.where(fits_float32, quads, 0.0), torch.nan)


@traced_whole
def affine_from_boxes(boxes: Numbers, output_size: Size, *, margin: float = 1.0) -> Tensor:
    """Makes the matrices with which top-down pose models, such as mmpose's, crop their boxes.

    Each box is scaled by `margin` about its centre. One side then grows until the box has the
    output's aspect ratio, and the centre goes to `(width / 2, height / 2)`.

    Example:
        >>> affine_from_boxes([[10, 10, 30, 50]], output_size=(80, 60)).tolist()
        [[[2.0, 0.0, -10.0], [0.0, 2.0, -20.0]]]

    Args:
        boxes: `[K, 4]`, whose rows are (x1, y1, x2, y2) in pixels of the image.
        output_size: the (height, width) of each crop, or one number for both.
        margin: the factor on the sides of each box. 1.25 leaves some room around a person.

    Returns:
        A `[K, 2, 3]` tensor for `crop_affine` or `cv2.warpAffine`. It is float64 if the boxes are,
        and otherwise float32. A box that is only a point gets zeros.
    """
    height, width = checks.size("output_size", output_size, dims=2)
    if checks.scale("margin", margin) <= 0:
        raise wrong("margin", margin, "a positive number")
    x1, y1, x2, y2 = table_by_itself("boxes", boxes, INNERMOST_FIRST).unbind(1)
    pixels_for_a_cell = torch.maximum((x2 - x1) / width, (y2 - y1) / height) * float(margin)
    # Not `<=`, which in ONNX's opset 11 is true for NaN.
    has_no_size = (pixels_for_a_cell < 0) | (pixels_for_a_cell == 0)
    scale = 1 / torch.where(has_no_size, 1.0, pixels_for_a_cell)
    zero = torch.zeros_like(scale)
    to_x = torch.stack([scale, zero, width / 2 - scale * (x1 + x2) / 2], 1)
    to_y = torch.stack([zero, scale, height / 2 - scale * (y1 + y2) / 2], 1)
    return torch.where(has_no_size[:, None, None], 0.0, torch.stack([to_x, to_y], 1))
