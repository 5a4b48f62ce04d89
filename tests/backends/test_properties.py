"""Seeded random cases over every op and back end. `--cases` sets how many."""

import pytest
import torch

from ..catalog import OPS
from ..helpers import DTYPES, TOLERANCE, assert_matches, assert_matches_reference, with_gradient

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

# Whole and half pixels, where floor, ceil and the borders decide, and everything between.
TAME = st.one_of(
    st.integers(-12, 50).map(lambda n: n / 2), st.integers(-(2**16), 2**18).map(lambda n: n / 9973)
)
WILD = st.one_of(TAME, st.floats(width=32))


def with_random_strides(x):
    order = torch.randperm(x.dim()).tolist()
    margins = torch.randint(0, 2, (x.dim(),)).tolist()
    steps = [1 + int(each == 0) for each in torch.randint(0, 8, (x.dim(),))]
    sizes = [margin + size * step for margin, size, step in zip(margins, x.shape, steps)]
    storage = torch.empty_permuted(sizes, order, dtype=x.dtype, device=x.device)
    return storage[tuple(slice(margin, None, step) for margin, step in zip(margins, steps))].copy_(
        x
    )


@st.composite
def cases(draw, coordinates, dtypes, device):
    op, dtype = draw(st.sampled_from(OPS)), draw(st.sampled_from(dtypes))
    torch.manual_seed(draw(st.integers(0, 2**32)))
    torch.set_num_threads(draw(st.integers(1, 3)))
    sides = draw(st.tuples(*[st.integers(1, 20 if op.dims == 2 else 9)] * op.dims))
    size = draw(st.tuples(*[st.integers(1, 3 if op.takes_max or op.dims == 3 else 9)] * op.dims))
    channels = draw(st.sampled_from([1, 2, 3, 4, 5, 8, 12, 16, 33, 57]))
    corners = draw(st.lists(st.tuples(*[coordinates] * (2 * op.dims)), min_size=1, max_size=3))
    x, boxes, indices = op.inputs(channels, len(corners), sides, dtype, device, size)
    degrees = draw(coordinates) * 10
    boxes = op.boxes_from(torch.tensor(corners, dtype=boxes.dtype), sides, degrees).to(device)
    if draw(st.booleans()):
        x, boxes = with_random_strides(x), with_random_strides(boxes)
    return op, x, boxes, indices, size


def for_random_cases(request, strategy, check):
    settings = hypothesis.settings(
        max_examples=request.config.getoption("--cases"),
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    seed = hypothesis.seed(request.node.name.split("[")[-1])  # each back end gets its own cases
    seed(settings(hypothesis.given(strategy)(lambda case: check(*case))))()


def test_agreement_with_the_reference(backend, request):
    def check(op, x, boxes, indices, size):
        if (
            op.takes_max and "pool" not in op.name
        ):  # rounding decides near ties, and so their gradient
            assert_matches(op(x, boxes, indices, size), op.reference(x, boxes, indices, size))
        else:
            assert_matches_reference(op, x, boxes, indices, size)

    for_random_cases(request, cases(TAME, DTYPES, backend.device), check)


def test_wild_boxes_keep_the_adjoint_identity(backend, request):
    def check(op, x, boxes, indices, size):
        finite = boxes.isfinite().all(1)
        offset = op(torch.zeros_like(x), boxes, indices, size)
        cotangent = with_random_strides(torch.randn_like(offset))
        crops, gradient = with_gradient(lambda x: op(x, boxes, indices, size), x, cotangent)
        assert crops[finite].isfinite().all()
        assert crops[~finite].isnan().all()
        terms = ((crops - offset) * cotangent)[finite].double()
        bound = TOLERANCE[x.dtype] * (1 + terms.abs().sum())
        assert (terms.sum() - (x * gradient).double().sum()).abs() <= bound
        if op.box_grad:
            _, slopes = with_gradient(lambda b: op(x, b, indices, size, box_grad=True), boxes)
            assert slopes.isfinite().all()

    for_random_cases(request, cases(WILD, [torch.float32, torch.float64], backend.device), check)
