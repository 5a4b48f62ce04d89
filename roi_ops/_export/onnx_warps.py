"""The ONNX form of quads and matrices: a matrix product makes the grid, and GridSample reads it.

A runtime takes about as long for any elementwise node over the grid as for a third of GridSample.
So all else is worked out for a quad's rows, of which there are far fewer.
"""

import torch
from torch import Tensor
from torch.nn import functional

from .._core.conventions import MATRIX, Interpolation
from .._geometry.points import QuadLattice, QuadLines
from .onnx_nodes import at_points

_CUBIC_MARGIN = 2  # runtimes disagree on a cubic just beyond the border, but not this far out


def _in_a_row(values: Tensor) -> Tensor:
    """From one axis of a lattice to [boxes or 1, its cells times their samples]."""
    return values.flatten(1)


def _grid(
    lines: QuadLines, is_usable: Tensor, maps: Tensor, margin: int, is_affine: bool
) -> Tensor:
    """[boxes, rows, columns, 2]: x and y, from -1 to 1 across the maps."""
    along = _in_a_row(lines.along).clamp(0, 1)  # beyond that, a fitted crop has no picture
    shares = torch.stack([1 - along, along], 2)[:, None]

    def on_each_line(left: Tensor, right: Tensor, spare: float) -> Tensor:
        return shares @ torch.where(is_usable, torch.stack([left, right], 2), spare)

    def numerators(y: Tensor, x: Tensor, w: Tensor) -> Tensor:
        both = [
            (offset + (origin + (margin + 0.5)) * w) * (2 / w.new_full((), length)) - w
            for offset, origin, length in zip((y, x), lines.origin, maps.shape[2:])
        ]
        return torch.stack([_in_a_row(each) for each in reversed(both)], 2)

    grid = on_each_line(numerators(*lines.left), numerators(*lines.right), spare=0.0)
    if is_affine:
        return grid
    left, right = (torch.stack([_in_a_row(end[2])] * 2, 2) for end in (lines.left, lines.right))
    return grid / on_each_line(left, right, spare=1.0)


def warped(maps: Tensor, images: Tensor, lattice: QuadLattice) -> tuple[Tensor, Tensor]:
    """It also returns the boxes whose crops are wrong: copies, far ones, and those without area."""
    options, samples = lattice.options, lattice.options.sampling_ratio
    lines = lattice.lines([slice(0, samples)] * 2)
    corners = torch.cat([each.flatten(1) for axis in lattice.points for each in axis], 1)
    is_near = (corners.abs() < 4 * (maps.shape[2] + maps.shape[3])).all(1)
    is_usable = is_near & (lattice.convex & ~lattice.copies).flatten()

    is_cubic = options.interpolation == Interpolation.CUBIC
    maps, margin = maps.to(corners.dtype), _CUBIC_MARGIN if is_cubic and options.border else 0
    if margin:
        maps = functional.pad(maps, [margin] * 4, mode="replicate")
    grid = _grid(lines, is_usable[:, None, None, None], maps, margin, options.box_form() == MATRIX)
    grid = (grid.clamp(-1, 1) if margin else grid).reshape(-1, grid.shape[1] * grid.shape[2], 2)
    mode, padding = "bicubic" if is_cubic else "bilinear", "border" if options.border else "zeros"
    values = at_points(maps, images, grid, mode, padding)

    height, width = options.size
    if samples == 1:
        crops = values.reshape(-1, maps.shape[1], height, width)
    else:
        crops = values.reshape(-1, maps.shape[1], height, samples, width, samples).mean([3, 5])
    if options.fit:
        rows, columns = (each[:, None, :, :, 0, 0] > 0 for each in lines.weights)
        crops = torch.where(rows & columns, crops, 0.0)
    return crops, ~is_usable
