"""Properties of the C++ geometry, called directly."""

import random

import pytest

from roi_ops._core import conventions
from roi_ops._core.conventions import TRAITS, Convention
from roi_ops._geometry.lattice import AXES

from ..native_builds import geometry_module

pytest.importorskip("pybind11")
hypothesis = pytest.importorskip("hypothesis")
given, st = hypothesis.given, hypothesis.strategies
pytestmark = pytest.mark.toolchain

seeded = hypothesis.settings(max_examples=300, derandomize=True, deadline=None, database=None)
ANYWHERE = st.one_of(st.floats(-64, 128, width=32), st.floats(width=32))
FRACTION = st.floats(0, 1, width=32)
LENGTH, CELLS, RATIO = (
    st.integers(1, 70),
    st.integers(1, 30),
    st.sampled_from([0, 1, 2, 3, 5, 8, 9, 1024]),
)
SEPARABLE = [each for each, (_, flags) in TRAITS.items() if flags & conventions.SEPARABLE]


def test_both_tables_have_every_convention_and_agree():
    numbers = [value for name, value in vars(Convention).items() if name.isupper()]
    assert numbers == list(TRAITS) == sorted(AXES)
    assert geometry_module().conventions() == TRAITS


@pytest.mark.parametrize("convention", SEPARABLE)
@seeded
@given(ANYWHERE, ANYWHERE, LENGTH, CELLS, RATIO)
def test_taps_are_in_range_in_order_and_few(convention, a, b, length, cells, ratio):
    for samples, taps in geometry_module().axis_taps(convention, a, b, length, cells, ratio):
        pixels = [pixel for pixel, _ in taps]
        assert samples <= max(ratio, 2 * length + 18)
        assert len(taps) <= 2 * samples
        assert pixels == sorted(set(pixels))
        assert all(0 <= pixel < length and 0 < abs(weight) <= 2 for pixel, weight in taps)


@pytest.mark.parametrize("convention", SEPARABLE)
@seeded
@given(ANYWHERE, ANYWHERE, LENGTH, CELLS, RATIO)
def test_a_cells_taps_fit_its_room_in_the_table(convention, a, b, length, cells, ratio):
    axis = convention, a, b, length, cells, ratio
    of_cells, _, two_at_most = geometry_module().room_for_taps(*axis)
    for (_, taps), room in zip(geometry_module().axis_taps(*axis), of_cells, strict=True):
        assert len(taps) <= (min(room, 2) if two_at_most else room)


@pytest.mark.parametrize("convention", SEPARABLE)
def test_the_room_of_all_cells_is_known_before_the_box(convention):
    """Also where the box or the map is so long that positions are rounded to many pixels."""
    draw = random.Random(convention)
    for _ in range(3000):
        length, cells = int(2 ** draw.uniform(0, 24)), int(2 ** draw.uniform(0, 10))
        reach = length * 2 ** draw.choice([0, draw.uniform(-12, 12), draw.uniform(0, 100)])
        a, b = (draw.uniform(0, length) + reach * draw.uniform(*way) for way in ((-1, 0), (0, 1)))
        if convention == Convention.UNCROPPED:  # it is asked only for the cells that its box covers
            a, b = -draw.uniform(0, reach), cells + draw.uniform(0, reach)
        ratio = draw.choice([0, 0, 1, 2, 3, 4, 5, 6, 8, 1024])
        of_cells, in_all, _ = geometry_module().room_for_taps(
            convention, a, b, length, cells, ratio
        )
        assert sum(of_cells) <= in_all, (a, b, length, cells, ratio)


@pytest.mark.parametrize(
    "convention", [each for each in SEPARABLE if each != Convention.MASK_IN_BOX]
)
@seeded
@given(FRACTION, FRACTION, st.integers(8, 70), CELLS, RATIO)
def test_taps_inside_the_map_sum_to_one(convention, start, extent, length, cells, ratio):
    a = 1 + start * (length - 6)
    b = a + 0.5 + extent * (length - 4 - a)
    if TRAITS[convention][0] == conventions.OUTERMOST_FIRST:  # those that are normalised
        a, b = a / length, b / length
    if convention == Convention.SIZED_BIN:
        b -= a
    for _, taps in geometry_module().axis_taps(convention, a, b, length, cells, ratio):
        # Each of up to 1024 additions rounds by at most 2 ** -25.
        assert sum(weight for _, weight in taps) == pytest.approx(1, abs=1024 * 2**-25)


@seeded
@given(st.tuples(*[ANYWHERE] * 5), st.tuples(LENGTH, LENGTH), st.sampled_from([0, 2]))
def test_rotated_taps_stay_within_their_bounds(box, lengths, ratio):
    taps, rows, columns = geometry_module().rotated_taps(box, lengths, ratio)
    assert rows[0] >= 0 and rows[1] <= lengths[0] and columns[0] >= 0 and columns[1] <= lengths[1]
    assert all(y in range(*rows) and x in range(*columns) for y, x, _ in taps)
    assert len(taps) <= 4 * (2 * sum(lengths) + 28) ** 2


@seeded
@given(st.tuples(*[ANYWHERE] * 8), st.tuples(LENGTH, LENGTH), st.integers(0, 2), st.booleans())
def test_quad_taps_stay_within_their_bounds(values, lengths, interpolation, border):
    (left, right), (top, bottom) = sorted(values[:2]), sorted(values[2:4])
    for quad in values, (left, top, right, values[4], values[5], bottom, left, bottom):
        taps, rows, columns = geometry_module().quad_taps(quad, lengths, interpolation, border)
        assert min(rows + columns) >= 0 and rows[1] <= lengths[0] and columns[1] <= lengths[1]
        assert all(y in range(*rows) and x in range(*columns) for y, x, _ in taps)


def test_huge_rotated_box_costs_the_maps_area_not_its_diagonal_squared():
    taps, _, _ = geometry_module().rotated_taps((1500, 1, 1e5, 1e5, 45), (2, 3000), 0)
    assert 3000 < len(taps) < 16 * 3 * 3001
