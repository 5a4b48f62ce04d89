"""What is particular to the portable back end: its pieces, its paths and its cost on a GPU."""

import math
from unittest import mock

import numpy as np
import pytest
import torch

import roi_ops
from benchmarks.launches import count_launches
from roi_ops import __main__ as report
from roi_ops._backends import choice
from roi_ops._backends.portable import bags, costs, paths, plan
from roi_ops._backends.portable.engine import PortableBackend
from roi_ops._geometry.points import _radians

from ..api.test_masks import pasted_values
from ..catalog import BY_NAME, every_engine, every_op, some_ops
from ..helpers import (
    assert_matches,
    assert_matches_reference,
    assert_same_function,
    channels_last,
    import_torchvision,
    with_gradient,
)


@pytest.fixture(autouse=True)
def portable(monkeypatch):
    monkeypatch.setitem(choice.chosen, torch.device("cpu"), PortableBackend())


@pytest.fixture(params=["Table", "Gathered", "Lines"])
def path(request, monkeypatch):
    """Makes one path the cheapest wherever it can serve, and parts boxes of unlike shapes."""
    lines_cost = costs.Load.lines_cost
    factor = 1e-9 if request.param == "Lines" else math.inf
    monkeypatch.setattr(costs.Load, "lines_cost", lambda *args: lines_cost(*args) * factor)
    monkeypatch.setattr(costs, "GATHER", 0 if request.param == "Gathered" else 1e9)
    monkeypatch.setattr(costs, "PIECE", 0)
    return request.param


# In turn: boxes and images apart, in slabs of channels; cells apart; a cell's samples apart.
@pytest.fixture(params=[1500, 300, 70])
def small_budget(request, monkeypatch):
    monkeypatch.setattr(bags, "BUDGET", request.param)
    monkeypatch.setattr(bags, "LONGEST_BAG", 3)


def in_five_images(op, channels, dtype=torch.float32, count=6):
    x, boxes, _ = op.inputs(channels, count, dtype=dtype)
    return (
        torch.cat([x, x.flip(-1) * 2, x[:1] + 1]),
        boxes,
        torch.tensor([4, 0, 3, 1, 4, 2])[:count],
    )


@every_op
def test_each_path(op, path, monkeypatch):
    taken, prepare = [], paths.Path.__init__
    monkeypatch.setattr(
        paths.Path, "__init__", lambda *args: (taken.append(type(args[0])), prepare(*args))[1]
    )
    for dtype in (torch.float32, torch.bfloat16):
        assert_matches_reference(op, *in_five_images(op, 3, dtype))
    by_points = op.takes_max or op.position_sensitive or op.form in ("rotated", "quad", "matrix")
    assert {each.__name__ for each in taken} == {"Table" if by_points and path == "Lines" else path}


@some_ops(
    "align", "align_3d", "precise", "resized", "resized_cubic", "resized_3d", "resized_fitted"
)
def test_a_map_beyond_the_budget_goes_by_lines_in_windows(op, monkeypatch):
    monkeypatch.setattr(bags, "BUDGET", 1500)
    monkeypatch.setattr(costs, "WAITING_PIECE", 0)
    ways, prepare = set(), paths.Path.__init__
    monkeypatch.setattr(
        paths.Path, "__init__", lambda *args: (ways.add(args[1].way), prepare(*args))[1]
    )
    inputs = op.inputs(2, 4, sides=(13, 14, 15) if op.dims == 3 else (60, 70))
    assert_matches_reference(op, *inputs, (5, 6, 7)[-op.dims :])
    assert costs.Way.LINES_IN_WINDOWS in ways


@every_op
def test_every_pass_in_pieces(op, small_budget):
    assert_matches_reference(op, *in_five_images(op, 4, count=3))


@some_ops("crop", "align", "pool", "multiscale", "precise")
def test_each_path_in_pieces(op, path, small_budget):
    assert_matches_reference(op, *in_five_images(op, 20))


@some_ops("crop", "align_ratio_2", "pool", "multiscale")
def test_later_pieces_read_their_own_images(op, path, monkeypatch):
    """Seven images share a band, and each piece has several boxes on several of them."""
    monkeypatch.setattr(bags, "BUDGET", 700)
    _, boxes, _ = op.inputs(count=60)
    assert_matches_reference(op, torch.randn(20, 1, 9, 11), boxes, torch.randint(20, (60,)), (1, 1))


@some_ops(
    "crop",
    "align",
    "precise",
    if_thorough=("crop_3d", "align_ratio_2", "unaligned", "align_3d", "multiscale"),
)
def test_box_gradient_in_pieces(op, path, small_budget):
    x, boxes, indices = in_five_images(op, 3, torch.float64, count=2)
    cotangent = torch.randn_like(op.reference(x, boxes, indices))
    _, got = with_gradient(lambda b: op(x, b, indices, box_grad=True), boxes, cotangent)
    step = torch.randn_like(boxes) * 1e-7
    rise = op.reference(x, boxes + step, indices) - op.reference(x, boxes - step, indices)
    # A central difference of 1e-7 in float64 is good to about 1e-8 of the values.
    expected = (rise * cotangent).flatten(1).sum(1) / 2e-7
    torch.testing.assert_close((got * step).sum(1) / 1e-7, expected, rtol=1e-6, atol=1e-6)


@some_ops("pool", "align_max")
def test_first_of_equal_maxima_wins_across_pieces(op, path, small_budget):
    x = torch.zeros(2, 4, 16, 16)
    x[1, 0, 2, 9] = x[1, 0, 2, 13] = x[1, 0, 14, 1] = 1
    x[1, 1, 3, 3], x[1, 1, 15, 15] = 1, 2
    x[1, 2, 1, 1], x[1, 2, 8, 8], x[1, 2, 12, 0] = 5, torch.nan, 6
    inputs = torch.tensor([[0.0, 0, 32, 32]]), torch.tensor([1]), (1, 1)
    crops, gradient = with_gradient(lambda x: op(x, *inputs), x, torch.ones(1, 4, 1, 1))
    assert_matches(crops.flatten(), torch.tensor([1, 2, torch.nan, 0]))
    winners = [[1, 0, 2, 9], [1, 1, 15, 15], [1, 2, 8, 8], [1, 3, 0, 0]]
    assert gradient.nonzero().tolist() == winners
    tangent = torch.randn_like(x)  # forward mode locates the winners by another route
    _, slope = torch.func.jvp(lambda x: op(x, *inputs), (x,), (tangent,))
    assert_matches(slope.flatten(), tangent[torch.tensor(winners).unbind(1)])


@some_ops("align", "align_max", "pool", "ps_pool", "precise", "rotated")
def test_boxes_of_which_few_cells_reach_the_map(op, path):
    x, _, indices = op.inputs(2, 4, size=(9, 12))
    corners = torch.tensor([[-70.3, -4, 9, 60], [3, -50, 90, 8], [1, 2, 7, 8], [40, 40, 50, 50]])
    assert_matches_reference(op, x * 100, op.boxes_from(corners, x.shape), indices, (9, 12))


def test_paste_in_pieces(path, small_budget):
    masks = torch.rand(4, 3, 4)
    boxes = torch.tensor([[2.2, 3, 6, 9], [20, 1, 26.5, 4], [0, 0, 25, 20], [9, 25, 3, 15]])
    assert_same_function(
        lambda masks: roi_ops.paste_masks(masks, boxes, (20, 25), None),
        lambda masks: pasted_values(masks, boxes, (20, 25)),
        masks,
    )


@every_engine
def test_without_embedding_bag(op, monkeypatch):
    monkeypatch.setattr(bags, "has_embedding_bag", lambda device: False)
    monkeypatch.delattr(torch.nn.functional, "embedding_bag")
    monkeypatch.setattr(bags, "BUDGET", 3000)
    assert_matches_reference(op, *op.inputs(20))


@pytest.mark.parametrize("shape", [(3, 1500, 1500), (1, 1, 3_000_000)], ids=str)
def test_mean_of_millions_of_pixels(shape):
    rois = torch.tensor([[0.0, 0, 0, shape[2], shape[1]]])
    crops = roi_ops.roi_align(torch.ones(1, *shape), rois, 1, aligned=True)
    torch.testing.assert_close(crops, torch.ones_like(crops), rtol=0, atol=2e-5)


@every_engine
def test_backward_repeats_its_bits_at_any_thread_count(op, path):
    x, boxes, indices = op.inputs(20, 300)
    gradients = []
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        gradients.append(with_gradient(lambda x: op(x, boxes, indices), x)[1])
    assert all(torch.equal(each, gradients[0]) for each in gradients[1:])


def test_radians_are_rounded_once():
    degrees = torch.cat([torch.arange(-720.0, 721), torch.randn(10_000) * 200])
    expected = torch.from_numpy(np.fmod(degrees.double().numpy(), 360) * np.pi / 180).float()
    torch.testing.assert_close(_radians(degrees), expected, rtol=2**-23, atol=0)
    assert (_radians(degrees) != expected).float().mean() < 0.002  # those very near a tie


def launches_of_both_passes(function, x):
    crops = function(x.requires_grad_())
    return count_launches(lambda: function(x)), count_launches(crops.sum().backward)


def test_a_box_head_takes_few_ops_and_waits():
    corners, sides = torch.rand(1000, 2) * 680, 16 + torch.rand(1000, 2) * 96
    boxes, x = [torch.cat([corners, corners + sides], 1)], torch.ones(1, 256, 200, 304)
    for each in launches_of_both_passes(lambda x: roi_ops.roi_align(x, boxes, 7, 0.25, 2, True), x):
        assert "_embedding_bag_forward_only" in each.ops
        assert len(each.ops) <= 200
        assert len(each.waits) <= 2


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("name", ["photos", "text_lines", "c4", "pool"])
def test_a_call_in_many_pieces_takes_few_ops(name):
    import_torchvision()
    from benchmarks import workloads

    workload = workloads.make(name, "cpu")
    assert len(count_launches(lambda: workload.ours(*workload.maps)).ops) <= 600


@some_ops("align", "pool", "ps_pool", "precise", "resized_cubic", "quad", "quad_fitted", "align_3d")
def test_pieces_that_share_their_taps(op, path, monkeypatch):
    share = mock.Mock(wraps=plan.shared)
    monkeypatch.setattr(plan, "shared", share)
    monkeypatch.setattr(plan, "_choose_way", lambda load, group, *rest: (costs.Way.POINTS, 40))
    x, _, indices = op.inputs(2, count=7)
    low, sides = (
        1 + torch.rand(7, op.dims),
        1 + torch.rand(7, op.dims) * torch.arange(7)[:, None] / 3,
    )
    assert_matches_reference(
        op, x, op.boxes_from(torch.cat([low, low + sides], 1), x.shape), indices
    )
    assert share.called


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_many_winners_on_a_small_map(layout, monkeypatch):
    monkeypatch.setattr(bags, "WIDEST_SLAB", 2)
    op = BY_NAME["pool"]
    x, boxes, indices = op.inputs(5, count=40)
    boxes[3] += 100  # so it has no winners
    assert_matches_reference(op, layout(x), boxes, indices)
    indices[:], cotangent = -1, torch.full((40, 5, *op.size), torch.nan)
    assert not with_gradient(lambda x: op(x, boxes, indices), x, cotangent)[1].any()


def test_the_count_of_waits_sees_each_kind(monkeypatch):
    def waiting(self, call, *rest):
        x = call.operands[0].flatten()
        return x[0].item(), bool(x.any()), x.nonzero(), x[x > 0], x.tolist(), x.cpu(), x[x.long()]

    monkeypatch.setattr(PortableBackend, "forward", waiting)
    op = BY_NAME["crop"]
    x, boxes, indices = op.inputs()
    assert len(count_launches(lambda: op(x * 0, boxes, indices)).waits) == 6


# Each has kernels for CUDA, ROCm and MPS, in PyTorch's native_functions.yaml.
ON_EVERY_GPU = """
    _embedding_bag_forward_only _to_copy abs add add_ all amax amin any arange argmax bitwise_and
    bitwise_not bitwise_or cat ceil clamp clone copy_ cos div eq fill_ floor fmod full_like gather
    ge gt index index_add_ index_put_ index_select le log2 logical_and lt masked_fill_ max maximum
    minimum mul mul_ nan_to_num ne neg new_empty new_full new_zeros ones_like reciprocal remainder
    round rsub scalar_tensor scatter_ scatter_add_ searchsorted sign sin sort sqrt stack sub sum
    where zero_ zeros_like
"""


@every_op
def test_two_waits_common_ops_and_no_float64(op, path, monkeypatch):
    monkeypatch.setattr(
        torch.Tensor, "is_mps", True, raising=False
    )  # elsewhere, matrices are float64
    x, boxes, indices = op.inputs(dtype=torch.float16)
    indices[0] = -1
    options = {"box_grad": True} if op.box_grad else {}
    forward, backward = launches_of_both_passes(
        lambda x: op(x, boxes.requires_grad_(), indices, **options), x
    )
    assert len(forward.waits) <= 2
    assert len(backward.waits) <= 2 * (1 + op.box_grad)
    assert torch.float64 not in forward.dtypes | backward.dtypes
    assert set(forward.ops + backward.ops) <= set(ON_EVERY_GPU.split())


# On MPS before macOS 15, an op gets a copy of a view that has an offset. In torch's source these
# three, which are `part[...] = values` and `part += values`, write back to it. Others may not.
WRITE_BACK_ON_MPS = {"copy_", "index_put_", "add_"}


@every_op
def test_no_other_op_works_in_place_on_a_part_of_a_tensor(op, path, monkeypatch):
    monkeypatch.setattr(bags, "BUDGET", 1500)  # so that there are later images and slabs
    x, boxes, indices = in_five_images(op, 4, count=2)
    options = {"box_grad": True} if op.box_grad else {}
    forward, backward = launches_of_both_passes(
        lambda x: op(x, boxes.requires_grad_(), indices, **options), x
    )
    assert forward.writes_to_parts
    assert forward.writes_to_parts | backward.writes_to_parts <= WRITE_BACK_ON_MPS


@pytest.mark.parametrize("losing", [paths.Lines, paths.Gathered], ids=lambda each: each.__name__)
def test_the_report_sees_a_gradient_lost_in_a_later_image(losing, monkeypatch):
    spread = losing.spread

    def to_a_copy_of_any_part(self, gradient, *rest):
        spread(self, gradient.clone() if self.piece.span.start else gradient, *rest)

    assert report._check(torch.device("cpu")) == "ok"
    monkeypatch.setattr(losing, "spread", to_a_copy_of_any_part)
    assert report._check(torch.device("cpu")) == "FAILED: wrong values"


def count_taps(function, x, monkeypatch):
    counts, add_up = [], bags.Bags.sum
    monkeypatch.setattr(
        bags.Bags, "sum", lambda *args: (counts.append(len(args[0].rows)), add_up(*args))[1]
    )
    return function(x), sum(counts)


def test_work_is_bounded_by_the_map_and_not_the_box(monkeypatch):
    rois, x = torch.tensor([[0, -5e8, 0, 5e8, 2]]), torch.ones(1, 1, 2, 8000)
    crops, taps = count_taps(lambda x: roi_ops.roi_align(x, rois, (1, 8000)), x, monkeypatch)
    assert taps < 20 * x.numel()
    # Positions near 5e8 are rounded to 32 pixels, of 8000.
    assert crops.sum() == pytest.approx(8000 / 125_000, rel=0.01)

    rois, x = torch.tensor([[0, 4000, 1, 2e6, 3e6, 50]]), torch.ones(1, 1, 3, 8000)
    crops, taps = count_taps(lambda x: roi_ops.roi_align_rotated(x, rois, 5), x, monkeypatch)
    assert taps < 40 * x.numel()
    assert crops.sum() == pytest.approx(4 * 8001 / (4e5 * 6e5), rel=0.01, abs=0)


def test_paste_works_only_near_each_box():
    boxes = torch.tensor([[100.0, 200, 132, 232]]).repeat(10, 1)
    with torch.profiler.profile(record_shapes=True) as profile:
        pasted = roi_ops.paste_masks(torch.ones(10, 28, 28), boxes, 800, 0.4)
    assert pasted.sum((1, 2)).tolist() == [32 * 32] * 10
    (compared,) = [e.input_shapes[0] for e in profile.events() if e.name == "aten::ge"]
    assert math.prod(compared) <= 10 * 34 * 34


def test_a_far_border_costs_no_more_than_the_volume(monkeypatch):
    box, ones = [[-1000] * 3 + [1000] * 3], torch.ones(1, 32, 32, 32)
    crops, taps = count_taps(
        lambda x: roi_ops.resized_crop_3d(x, box, 32, padding="border"), ones, monkeypatch
    )
    assert taps < ones.numel()
    assert_matches(crops[0], ones)
