"""Combines the axes of some boxes into a lattice of samples: [boxes, *cells, *samples]."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.conventions import OUTERMOST_FIRST, WHOLE_PIXELS, Convention, Interpolation, Mode
from .._core.options import Options
from . import axes
from .axes import Axis, Run, Samples
from .filtered import Resized, Uncropped
from .filters import radius_of
from .fit import used_cells
from .taps import Taps, slope_taps, taps_of

AXES: dict[int, type[Axis]] = {
    Convention.CROP: axes.Crop,
    Convention.CROP_NEAREST: axes.CropNearest,
    Convention.LEGACY_ALIGN_CENTRES: axes.LegacyAlignCentres,
    Convention.LEGACY_ALIGN_CORNERS: axes.LegacyAlignCorners,
    Convention.ALIGNED: axes.Aligned,
    Convention.UNALIGNED: axes.Unaligned,
    Convention.POOL: axes.Pool,
    Convention.POSITION_SENSITIVE_POOL: axes.PositionSensitivePool,
    Convention.FASTER_RCNN: axes.FasterRcnn,
    Convention.MASK_IN_BOX: axes.MaskInBox,
    Convention.PRECISE: axes.Precise,
    Convention.ROTATED: axes.Bins,
    Convention.SIZED_BIN: axes.Bins,
    Convention.UNROUNDED_POOL: axes.UnroundedPool,
    Convention.RESIZED: Resized,
    Convention.QUAD: axes.Bins,
    Convention.AFFINE: axes.Bins,
    Convention.UNCROPPED: Uncropped,
}


def first_end(options: Options, axis: int) -> int:
    """Which coordinate that is; the axis' second end is as many further on as there are axes."""
    return axis if options.box_form() == OUTERMOST_FIRST else len(options.size) - 1 - axis


def taps_per_sample(options: Options) -> int:
    """Along one axis."""
    if options.has(WHOLE_PIXELS) or options.interpolation == Interpolation.NEAREST:
        return 1
    return 2 * radius_of(options.interpolation)


def along(values: Tensor, dim: int, rank: int) -> Tensor:
    """[boxes or 1, n] with its second dimension moved to `dim`, among dimensions of 1."""
    return values.reshape(
        values.shape[0], *[1] * (dim - 1), values.shape[1], *[1] * (rank - 1 - dim)
    )


class Lattice:
    """`cells` has the numbers of the wanted cells, [boxes or 1, n] for each axis; or None for all.

    A `part` has a slice for each axis, which picks among the samples of every cell's run.
    """

    def __init__(
        self,
        coordinates: Tensor,
        lengths: Sequence[int],
        level: int,
        options: Options,
        cells: Sequence[Tensor] | None = None,
        is_exported: bool = False,
    ) -> None:
        self.options, self.lengths, self.dims = options, lengths, len(options.size)
        self.scales = options.scales[level * self.dims : (level + 1) * self.dims]
        rank = 1 + 2 * self.dims
        cells = cells or [torch.arange(n, device=coordinates.device)[None] for n in options.size]
        self.cells = [along(each, 1 + axis, rank) for axis, each in enumerate(cells)]
        values = coordinates[(..., *[None] * (rank - 1))].unbind(1)
        used = used_cells(values, options.size, options.fit) if options.fit else None
        self.axes = [
            AXES[options.convention](
                a,
                b,
                cell=self.cells[axis].to(a.dtype),
                cells=options.size[axis],
                length=lengths[axis],
                options=options,
                used=None if used is None else used[axis],
                is_exported=is_exported,
            )
            for axis, (a, b) in enumerate(self._ends(values))
        ]

    def _ends(self, values: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        firsts = [first_end(self.options, axis) for axis in range(self.dims)]
        return [
            (values[first] * scale, values[first + self.dims] * scale)
            for first, scale in zip(firsts, self.scales)
        ]

    def counts(self) -> list[Tensor]:
        """For each axis, at least as many samples as each cell has. Needs `Axis.has_runs`."""
        return [axis.run().count for axis in self.axes]

    def _numbers(self, axis: int, part: slice, run: Run | None) -> tuple[Tensor, Tensor | None]:
        """Sample numbers, and which of them exist, where cells have unequal runs."""
        like = self.axes[axis].cell
        nth = torch.arange(part.start, part.stop, device=like.device).to(like.dtype)
        nth = along(nth[None], 1 + self.dims + axis, like.dim())
        if run is None:
            return nth, None
        if self.options.mode == Mode.MAX:  # which a repeat of the last sample leaves as it is
            return run.first + torch.minimum(nth, run.count - 1), run.count > 0
        return run.first + nth, nth < run.count

    def _run(self, axis: Axis) -> Run | None:
        return None if axis.fixed_count(self.options) else axis.run()

    def samples(self, part: Sequence[slice]) -> list[Samples]:
        result = []
        for i, axis in enumerate(self.axes):
            number, exists = self._numbers(i, part[i], self._run(axis))
            pixel, fraction, weight = axis.at(number)
            weight = weight if exists is None else torch.where(exists, weight, 0.0)
            if self.options.mode == Mode.MAX:  # which takes each sample whole
                weight = weight.sign()
            result.append(Samples(pixel, fraction, weight))
        return result

    def taps(self, samples: Sequence[Samples]) -> list[Taps]:
        blends = taps_per_sample(self.options) > 1
        return [taps_of(each, length, blends) for each, length in zip(samples, self.lengths)]

    def slopes(self, axis: int, samples: Samples, part: Sequence[slice]) -> list[Taps]:
        """The derivatives of one axis' taps to the two ends of the unscaled box."""
        number, _ = self._numbers(axis, part[axis], self._run(self.axes[axis]))
        slopes = self.axes[axis].slopes_at(number)
        return [slope_taps(samples, each, self.scales[axis], self.lengths[axis]) for each in slopes]

    def leading_indices(self, images: Tensor) -> list[Tensor]:
        """Those that precede a pixel's in `pixels_first`."""
        cells = self.cells if self.options.mode == Mode.POSITION_SENSITIVE else []
        return [images[(..., *[None] * (2 * self.dims))], *cells]
