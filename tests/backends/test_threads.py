"""Thread counts, Python threads and worker processes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader

import roi_ops

from ..catalog import BY_NAME, every_engine
from ..helpers import assert_matches, channels_last, if_thorough, run_python, with_gradient


def everything(op, x, boxes, indices, size):
    results = with_gradient(lambda x: op(x, boxes, indices, size), x)
    if op.box_grad:
        results += with_gradient(lambda b: op(x, b, indices, size, box_grad=True), boxes)
    return results


@every_engine
@pytest.mark.parametrize(
    ("channels", "count", "side"), [(1, 1, 150), (3, 40, 9), (70, 1, 30), (70, 40, 5)]
)
def test_same_bits_at_any_thread_count_and_in_either_layout(cpu_kernels, op, channels, count, side):
    size = op.size if op.position_sensitive else (2, side, side)[-op.dims :]
    x, boxes, indices = op.inputs(channels, count, (4, 90, 70)[-op.dims :])
    torch.set_num_threads(1)
    expected = everything(op, x, boxes, indices, size)
    for threads in (2, 3, 17):
        torch.set_num_threads(threads)
        for got, wanted in zip(everything(op, x, boxes, indices, size), expected):
            assert torch.equal(got, wanted)
    for got, wanted in zip(everything(op, channels_last(x), boxes, indices, size)[:2], expected):
        assert torch.equal(got, wanted)


def test_a_rotated_box_has_the_same_bits_whether_or_not_its_taps_are_kept(cpu_kernels):
    x, (_, boxes, indices) = (
        torch.randn(2, 33, 300, 280),
        BY_NAME["rotated"].inputs(1, 3, (300, 280)),
    )
    wanted = torch.cat([indices[:, None], boxes], 1)
    # These have no gradient, but their taps fill the 16 MB that a pass keeps.
    others = torch.tensor([0.0, 100, 100, 200, 200, 30]).expand(300, 6)

    def crops_and_gradient(table):
        return with_gradient(lambda x: roi_ops.roi_align_rotated(x, table, 20, 0.5, 2)[-3:], x)

    for got, expected in zip(
        crops_and_gradient(torch.cat([others, wanted])), crops_and_gradient(wanted)
    ):
        assert torch.equal(got, expected)


def test_calls_from_several_python_threads_agree(backend):
    torch.set_num_threads(2)
    jobs = [
        (op, *op.inputs(20, 9, device=backend.device), op.size)
        for op in map(BY_NAME.get, ("crop", "align", "pool", "rotated"))
    ]
    expected = [everything(*job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        for i, results in enumerate(pool.map(lambda job: everything(*job), jobs * 5)):
            for got, wanted in zip(results, expected[i % len(jobs)]):
                assert_matches(got, wanted)


def crop_in_worker(inputs):
    return BY_NAME["legacy_crop"](*inputs, (64, 64))


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def test_dataloader_workers(start):
    torch.set_num_threads(2)
    samples = [BY_NAME["legacy_crop"].inputs(8, 20) for _ in range(3)]
    expected = [crop_in_worker(each) for each in samples]  # starts the thread pool before the fork
    loader = DataLoader(
        samples,
        None,
        num_workers=1,
        collate_fn=crop_in_worker,
        multiprocessing_context=start,
        timeout=120,
    )
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize("result", ["torch.uint8", *if_thorough("None")])
@pytest.mark.skipif(torch.__version__ < "2.10", reason="needs the compiled kernels")
def test_boxes_that_change_during_the_call_lead_nowhere_outside(result):
    """The large boxes have more taps than those that were measured, or than any buffer holds."""
    run_python(
        f"""
        import threading, torch, roi_ops
        image, done = torch.ones(3, 2160, 3840, dtype=torch.uint8), threading.Event()
        boxes = torch.tensor([[0.0, 0, 200, 200]]).repeat(100, 1)

        def change():
            while not done.wait(0.0005):
                boxes[:, 2:] = 2360 - boxes[0, 2].item()

        thread = threading.Thread(target=change, daemon=True)
        thread.start()
        for _ in range(8):
            crops = roi_ops.resized_crop(image, boxes, 16, dtype={result})
            assert (crops.float() - 1).abs().max() < 1e-4
        done.set()
        thread.join()  # a thread that is inside torch at exit aborts the process
        """
    )
