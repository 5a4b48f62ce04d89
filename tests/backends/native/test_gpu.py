"""What only a real GPU can show. The other files run on it through the `backend` fixture."""

import pytest
import torch

import roi_align
import roi_ops
from roi_ops._backends import choice
from roi_ops._backends.portable.engine import PortableBackend

from ...catalog import BY_NAME, every_engine, every_op
from ...helpers import (
    assert_matches,
    assert_matches_reference,
    assert_same_function,
    run_python,
    with_gradient,
)

pytestmark = pytest.mark.cuda
needs_two = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")


@pytest.fixture(params=[False, True], ids=["fast", "deterministic"])
def either_backward(request):
    torch.use_deterministic_algorithms(request.param)
    yield
    torch.use_deterministic_algorithms(False)


@every_engine
def test_current_stream(op):
    x, boxes, indices = op.inputs(device="cuda")
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    op(x, boxes, indices)  # loading a kernel waits for the device
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(100_000_000)  # a kernel on another stream would overtake the copy
        crops = op(late.copy_(x), boxes, indices)
    stream.synchronize()
    assert_matches(crops, op.reference(x, boxes, indices))


@every_op
def test_cuda_graph_replays_with_new_boxes(op, either_backward):
    """Capture also fails on any synchronisation with the host."""
    x, boxes, indices = op.inputs(device="cuda")
    cotangent = torch.randn_like(op(x, boxes, indices))
    with_gradient(lambda x: op(x, boxes, indices), x, cotangent)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = with_gradient(lambda x: op(x, boxes, indices), x, cotangent)
    boxes.copy_(op.inputs()[1])
    graph.replay()
    for got, expected in zip(
        results, with_gradient(lambda x: op.reference(x, boxes, indices), x, cotangent)
    ):
        assert_matches(got, expected)


def test_choosing_levels_does_not_synchronise():
    maps = [torch.randn(1, 4, side, side, device="cuda") for side in (64, 32, 8)]
    boxes = [torch.tensor([[0.0, 0, 50, 50], [0, 0, 250, 250]], device="cuda")]
    expected = roi_ops.multiscale_roi_align(
        [each.cpu() for each in maps], boxes, 3, [1 / 4, 1 / 8, 1 / 32]
    )
    torch.cuda.set_sync_debug_mode("error")
    try:
        crops = roi_ops.multiscale_roi_align(maps, boxes, 3, [1 / 4, 1 / 8, 1 / 32])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_matches(crops, expected)


@every_engine
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_deterministic_backward_repeats_its_bits(op, dtype):
    x, boxes, indices = op.inputs(40, 500, dtype=dtype, device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        first, *others = (with_gradient(lambda x: op(x, boxes, indices), x)[1] for _ in range(4))
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(first, each) for each in others)


def test_deterministic_backward_needs_only_its_gradient_and_the_table():
    op = BY_NAME["align"]
    x, boxes, indices = op.inputs(256, 1000, (200, 304), torch.float16, "cuda")
    crops = op(x.requires_grad_(), boxes, indices)
    cotangent = torch.randn_like(crops)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    torch.use_deterministic_algorithms(True)
    try:
        crops.backward(cotangent)
    finally:
        torch.use_deterministic_algorithms(False)
    assert torch.cuda.max_memory_allocated() - before < x.nbytes + 17 * 2**20


@every_engine
def test_boxes_on_the_cpu_follow_the_map(op):
    x, boxes, indices = op.inputs()
    assert_matches_reference(op, x.cuda(), boxes, indices)


@every_op
def test_the_portable_back_end(op, either_backward, monkeypatch):
    """It serves a card that the library was not built for."""
    x, boxes, indices = op.inputs(device="cuda")
    monkeypatch.setitem(choice.chosen, x.device, PortableBackend())
    assert_matches_reference(op, x, boxes, indices)


@every_engine
def test_compiled(op):
    x, boxes, indices = op.inputs(device="cuda")
    torch.compiler.reset()
    compiled = torch.compile(lambda x: op(x + 1, boxes, indices) * 2, fullgraph=True)
    assert_same_function(compiled, lambda x: op.reference(x + 1, boxes, indices) * 2, x)


def test_beside_a_private_back_end():
    result = run_python(
        """
        import torch, roi_ops
        torch.utils.rename_privateuse1_backend("other")
        print(roi_ops.roi_align(torch.ones(1, 1, 4, 4).cuda(), [[0, 0, 0, 2, 2]], 1).item())
        """
    )
    assert float(result.stdout) == 1


@needs_two
@every_engine
def test_map_on_another_device_than_the_current(op, either_backward):
    assert_matches_reference(op, *op.inputs(device="cuda:1"))
    assert torch.cuda.current_device() == 0


class PerImageBoxes(torch.nn.Module):
    def forward(self, x, boxes):
        return roi_align.CropAndResize(3, 3)(x, boxes, torch.arange(len(x), device=x.device))


@needs_two
def test_data_parallel():
    x, boxes = torch.randn(4, 3, 9, 9), torch.rand(4, 4)
    assert_matches(
        torch.nn.DataParallel(PerImageBoxes(), [0, 1])(x.cuda(), boxes.cuda()),
        PerImageBoxes()(x, boxes),
    )


def test_bad_index_is_a_device_assertion():
    result = run_python(
        """
        import torch, roi_ops
        roi_ops.roi_align(torch.ones(1, 1, 4, 4).cuda(), torch.ones(1, 5), 2)
        torch.cuda.synchronize()
        """,
        check=False,
    )
    assert "device-side assert" in result.stderr
