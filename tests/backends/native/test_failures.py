"""What goes wrong inside a library reaches Python as an exception, whichever compiler built it."""

import os
import sys

import pytest
import torch

from roi_ops._backends.native import passes
from roi_ops._core.call import Boxes, Call
from roi_ops._core.conventions import Convention
from roi_ops._core.options import Options

from ...helpers import run_python

ALIGN = Options(name="op", convention=Convention.ALIGNED, size=(1, 1), scales=(1.0, 1.0))


def spread(maps, box_count=1):
    crops, rois = torch.ones(1).expand(box_count, 1, 1, 1), torch.zeros(1).expand(box_count, 5)
    passes.CpuBackend().spread(Call([crops], Boxes(rois, None), ALIGN), crops, None, into=maps)


def test_our_own_check_is_a_value_error(cpu_kernels):
    with pytest.raises(ValueError, match=r"^roi_ops: expected 1 to 16 maps$"):
        spread([])


def test_a_check_in_torchs_headers_is_a_runtime_error(cpu_kernels):
    with pytest.raises(RuntimeError, match="Not yet supported ScalarType"):
        spread([torch.zeros(1, 1, 2, 2, dtype=torch.uint8).view(torch.bits8)])


def test_an_error_inside_torch_is_a_runtime_error(cpu_kernels):
    gradient = torch.zeros(1, 1, 2, 2)
    torch._C._set_throw_on_mutable_data_ptr(gradient)
    with pytest.raises(RuntimeError, match="API call failed"):
        spread([gradient])


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="AddressSanitizer would end the process")
def test_a_failed_allocation_is_a_memory_error(cpu_kernels):
    with pytest.raises(MemoryError, match="bad_alloc"):
        spread([torch.zeros(1, 1, 2, 2)], box_count=2**50)


def leave_little_memory():
    """Enough for Python, but for no block of 128 MB."""
    if sys.platform == "win32":
        import ctypes

        reserve, no_access = 0x2000, 1
        for size in (2**power for power in range(46, 25, -1)):
            while ctypes.windll.kernel32.VirtualAlloc(0, ctypes.c_size_t(size), reserve, no_access):
                pass
        return
    import resource

    with open("/proc/self/statm") as file:
        in_use = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**26, in_use + 2**26))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="macOS enforces no limit on memory")
def test_a_failed_allocation_in_the_thread_pool_is_a_memory_error(cpu_kernels):
    """Each thread makes the taps of one box, which take 270 MB."""
    run_python(
        """
        import pytest, torch, roi_ops
        from tests.backends.native.test_failures import leave_little_memory

        def mean_of_ones(width):
            rois = torch.tensor([[0.0, 0, 0, width, 1]] * 2)
            x = torch.ones(1).expand(1, 1, 1, width)
            return roi_ops.roi_align(x, rois, (1, 512), aligned=True).mean().item()

        torch.set_num_threads(2)
        assert mean_of_ones(1024) == 1  # this also starts the threads
        leave_little_memory()
        with pytest.raises(MemoryError, match="bad_alloc"):
            mean_of_ones(2**24)
        assert mean_of_ones(1024) == 1
        """
    )
