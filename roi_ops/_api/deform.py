"""Align whose bins move: each bin becomes a box of its own, with one cell."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._arguments import checks
from .._arguments.boxes import PixelBoxes
from .._arguments.call import checked
from .._arguments.checks import Size
from .._arguments.options import planar_options
from .._core.call import Boxes, Call
from .._core.conventions import Convention
from .._core.errors import check_count, wrong_shape
from .._core.options import Options
from .._core.watchers import is_jit_tracing
from .._dispatch.ops import crops_of
from .._export.tracing import traced_whole

_OUTSIDE = -4.0  # as a start and an extent, a bin whose samples miss every map


def _moved_bins(coordinates: Tensor, offsets: Tensor, gamma: float, options: Options) -> Tensor:
    """[h, w, K, 4] of x, y, width and height, in the map's pixels."""
    height, width = options.size
    ends = coordinates * options.scales[0] - 0.5
    start, extent = ends[:, :2], ends[:, 2:] - ends[:, :2]
    step = extent / torch.stack([extent.new_full((), n) for n in (width, height)])
    rows, columns = (torch.arange(n, device=ends.device).to(ends.dtype) for n in options.size)
    cell = torch.stack([columns.expand(height, width), rows[:, None].expand(height, width)], 2)
    reach = torch.where(extent.abs() < torch.inf, gamma * extent, 0.0)  # keeps NaN from a gradient
    moved = (start + reach * offsets) + cell[:, :, None] * step
    bins = torch.cat([moved, step.expand_as(moved)], 3)

    def finite(values: Tensor) -> Tensor:
        return (values.abs() < torch.inf).all(values.dim() - 1, keepdim=True)

    bins = torch.where(finite(bins), bins, _OUTSIDE)  # a huge box may overflow
    return torch.where(finite(coordinates) & finite(offsets), bins, torch.nan)


def _checked_offsets(offsets: Tensor, coordinates: Tensor, size: Sequence[int]) -> Tensor:
    """As [h, w, K, 2]."""
    offsets, expected = checks.tensor("offsets", offsets), [2, *size]
    if offsets.dim() != 4 or list(offsets.shape[1:]) != expected:
        raise wrong_shape("offsets", offsets, f"[K, 2, {expected[1]}, {expected[2]}]")
    if offsets.dtype.is_complex:
        raise ValueError(f"offsets has dtype {offsets.dtype}, expected a real one")
    check_count("offsets", offsets.shape[0], coordinates.shape[0])
    # A traced count is not checked above, and one of 1 would be broadcast.
    offsets = offsets.reshape(coordinates.shape[0], *expected)
    return offsets.to(coordinates.device, coordinates.dtype).permute(2, 3, 0, 1)


@traced_whole
def deform_roi_pool(
    input: Tensor,
    boxes: PixelBoxes,
    offsets: Tensor | None,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    gamma: float = 0.1,
) -> Tensor:
    """Averages bilinear samples in each bin of a box, after moving the bin by a learnt offset.

    A pixel's centre lies at its index plus 0.5. It gives the numbers of mmcv's `deform_roi_pool`.

    Example:
        >>> x = torch.arange(16.0).view(1, 1, 4, 4)
        >>> to_the_right = torch.tensor([1.0, 0.0]).view(1, 2, 1, 1)
        >>> deform_roi_pool(x, [[0, 0, 0, 2, 2]], to_the_right, output_size=1, gamma=0.5).item()
        3.5

    Args:
        input: the feature maps, `[N, C, H, W]`.
        boxes: a `[K, 5]` tensor whose rows are (image index, x1, y1, x2, y2), or a list with one
            `[L, 4]` tensor of (x1, y1, x2, y2) for each image. Coordinates are in pixels, before
            `spatial_scale`. A box with index -1 gives zeros.
        offsets: `[K, 2, height, width]`, with each bin's offset in x and then in y. They get a
            gradient. None moves nothing.
        output_size: the (height, width) of each output, or one number for both.
        spatial_scale: multiplies the coordinates to give pixels of the feature map, such as 1/16
            for a stride of 16.
        sampling_ratio: the number of samples along each side of a bin. With 0 or less, a bin takes
            about one for each of its pixels.
        gamma: an offset of 1 moves a bin by this fraction of its box's width or height.

    Returns:
        A `[K, C, height, width]` tensor for K boxes.
    """
    gamma = checks.scale("gamma", gamma)
    options = planar_options(
        "deform_roi_pool", Convention.ALIGNED, output_size, spatial_scale, sampling_ratio
    )
    unmoved = checked("input", input, boxes, options)
    if offsets is None:
        return crops_of(unmoved)
    coordinates, indices, _ = unmoved.boxes.apart()
    offsets = _checked_offsets(offsets, coordinates, options.size)
    bins = _moved_bins(coordinates.detach(), offsets, gamma, options)
    # Boxes vary fastest, so an error names the first bad one by its own number.
    bin_indices = indices.detach().repeat(options.size[0] * options.size[1])
    one_cell = options.but(
        convention=Convention.SIZED_BIN, size=(1, 1), scales=(1.0, 1.0), box_grad=True
    )
    cells = crops_of(Call(unmoved.operands, Boxes(bins.reshape(-1, 4), bin_indices), one_cell))
    # To ONNX's Reshape, a count of 0 would mean "as before".
    count = -1 if not is_dynamo_compiling() and is_jit_tracing() else bins.shape[2]
    cells = cells.view(*bins.shape[:2], count, input.shape[1]).permute(2, 3, 0, 1)
    return cells.clone(memory_format=torch.contiguous_format)
