"""Brings to the host what planning needs to know of the boxes, in one wait, and checks them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..._core.call import Boxes
from ..._core.options import Options
from ..._geometry.boxes import Placed
from ..._geometry.lattice import AXES, Lattice
from ..._geometry.points import lattice_type
from . import bags

Integers = NDArray[np.int64]


class Survey(NamedTuple):
    """A row for each live box that has samples."""

    numbers: Integers
    levels: Integers
    images: Integers
    first_cells: Integers  # on each axis, the first cell with samples
    extents: Integers  # the cells from there to the last such one, then the most samples in one
    lattice: Lattice | None  # of all the call's boxes, if a single one measured them


def _extents(lattice: Lattice) -> Tensor:
    """[boxes, 3, axes] of the first cell with samples, the last, and the most samples in one."""
    ends = []
    for axis, counts in zip(lattice.axes, lattice.counts()):
        cell, counts = axis.cell.flatten(1), counts.flatten(1)
        empty = counts == 0
        first, last = torch.where(empty, axis.cells, cell), torch.where(empty, -1, cell)
        ends += [first.amin(1), last.amax(1), counts.amax(1)]
    return torch.stack(ends, 1).unflatten(1, (-1, 3)).transpose(1, 2)


def _extents_on_own_level(
    maps: Sequence[Tensor], boxes: Placed, options: Options
) -> tuple[Tensor, Lattice | None]:
    batches = boxes.coordinates.split(
        bags.BUDGET // (bags.SORTED_TAP_SIZE * sum(options.size)) or 1
    )
    on_each_level: list[list[Tensor]] = [[] for _ in maps]
    for level, batch in itertools.product(range(len(maps)), batches):
        lattice = lattice_type(options)(batch, maps[level].shape[2:], level, options)
        on_each_level[level].append(_extents(lattice))
    finest, *others = (torch.cat(each) for each in on_each_level)
    if boxes.levels is not None:
        for level, extents in enumerate(others, 1):
            finest = torch.where(boxes.levels[:, None, None] == level, extents, finest)
    only_lattice = lattice if len(maps) == len(batches) == 1 else None
    return finest.flatten(1).long(), only_lattice


def _whole(values: Tensor) -> Tensor:
    """A fraction becomes -2, which is no index and no level."""
    whole = values.long()
    return torch.where(whole == values, whole, -2) if values.is_floating_point() else whole


def _check(
    boxes: Boxes, images: Integers, levels: Integers | int, *, batch_size: int, level_count: int
) -> None:
    in_range = (images >= 0) & (images < batch_size) & (levels >= 0) & (levels < level_count)
    bad = (images != -1) & ~in_range
    if bad.any():
        raise boxes.fault(int(bad.argmax()), batch_size=batch_size, level_count=level_count)


def boxes_of_each_image(boxes: Boxes, batch_size: int) -> Sequence[Tensor]:
    """Their numbers. An unused box goes with the first image."""
    _, indices, _ = boxes.apart()
    images = _whole(indices).cpu().numpy()
    _check(boxes, images, levels=0, batch_size=batch_size, level_count=1)
    order = np.argsort(images, kind="stable")
    counts = np.bincount(images.clip(0), minlength=batch_size)
    return torch.from_numpy(order).to(indices.device).split(counts.tolist())


def survey(maps: Sequence[Tensor], boxes: Placed, options: Options) -> Survey:
    kind, dims, batch = AXES[options.convention], len(options.size), maps[0].shape[0]
    live = boxes.live.long()
    on_level = torch.zeros_like(live) if boxes.levels is None else _whole(boxes.levels)
    table = torch.stack([live, _whole(boxes.indices), on_level], 1)
    lattice = None
    if kind.has_runs(options):
        measured, lattice = _extents_on_own_level(maps, boxes, options)
        table = torch.cat([table, measured], 1)
    host = table.cpu().numpy()

    is_live, images, levels = host[:, :3].T
    given = Boxes(boxes.coordinates, boxes.indices, boxes.levels)
    _check(given, images, levels, batch_size=batch, level_count=len(maps))

    if kind.has_runs(options):
        first, last, counts = np.split(host[:, 3:], 3, 1)
        extents = np.hstack([last + 1 - first, counts])
    else:
        first = np.zeros((len(host), dims), np.int64)
        samples = [kind.fixed_count(options) or 0] * dims
        extents = np.tile([*options.size, *samples], (len(host), 1))
    (kept,) = np.nonzero((is_live == 1) & (extents > 0).all(1))
    return Survey(kept, levels[kept], images[kept], first[kept], extents[kept], lattice)
