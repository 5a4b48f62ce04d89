"""What the pieces of one level make once and use in turn, since each op is a launch on a GPU."""

import functools
from collections.abc import Callable, Sequence

from torch import Tensor

from ..._geometry.axes import Samples
from ..._geometry.lattice import Lattice
from ..._geometry.points import QuadLattice
from ..._geometry.taps import Taps

# A slice for the boxes, for the cells of each axis, and for its samples.
Window = Sequence[slice]
# The lattice's boxes, in the order in which the pieces take them.
Order = Tensor | slice


def _view(values: Tensor, window: Sequence[Order]) -> Tensor:
    """A dimension of 1 is broadcast, and so stays whole."""
    return values[tuple(slice(None) if n == 1 else each for n, each in zip(values.shape, window))]


class SharedAxes:
    """The taps along each axis for all of a level's boxes, which are few where they separate."""

    def __init__(self, lattice: Lattice, every_sample: Sequence[slice], order: Order) -> None:
        self._lattice = lattice
        self._samples = [
            Samples(*(_view(each, [order]) for each in axis))
            for axis in lattice.samples(every_sample)
        ]

    @functools.cached_property
    def _taps(self) -> list[Taps]:
        return self._lattice.taps(self._samples)

    def samples(self, window: Window) -> list[Samples]:
        return [Samples(*(_view(each, window) for each in axis)) for axis in self._samples]

    def taps(self, window: Window) -> list[Taps]:
        return [Taps(*(_view(each, window) for each in axis)) for axis in self._taps]


class SharedQuads:
    """The lines through all quads. Only the samples on them are made piece by piece."""

    def __init__(self, lattice: QuadLattice, every_sample: Sequence[slice], order: Order) -> None:
        self._lattice = lattice
        self._lines = lattice.lines(every_sample).map(lambda each: _view(each, [order]))

    def samples(self, window: Window) -> list[Samples]:
        return self._lattice.samples_on(self._lines.map(lambda each: _view(each, window)))

    def taps(self, window: Window) -> list[Taps]:
        return self._lattice.taps(self.samples(window))


SharedLattice = SharedAxes | SharedQuads


def shared(lattice: Lattice, sample_counts: Sequence[int], *, order: Order) -> SharedLattice:
    every_sample = [slice(0, count) for count in sample_counts]
    if isinstance(lattice, QuadLattice):
        return SharedQuads(lattice, every_sample, order)
    return SharedAxes(lattice, every_sample, order)


class KeptTables:
    """The tables of pixels that the last piece read: one for each slab of channels."""

    def __init__(self) -> None:
        self._layout: object = None
        self._tables: dict[int, Tensor] = {}

    def use(self, layout: object) -> None:
        """Lets the tables go, unless the next piece has the same."""
        if layout != self._layout:
            self._layout, self._tables = layout, {}

    def get(self, channels: slice, make: Callable[[], Tensor]) -> Tensor:
        if channels.start not in self._tables:
            self._tables[channels.start] = make()
        return self._tables[channels.start]
