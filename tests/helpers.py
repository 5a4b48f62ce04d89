import os
import subprocess
import sys
import textwrap

import pytest
import torch

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
DTYPES = [*FLOATS, torch.uint8, torch.bool, torch.int16, torch.uint16]

# Relative to the largest value. Sums differ in order only, which costs a few units in the last
# place of float32 or float64; a half type adds one rounding of the result.
TOLERANCE = {
    torch.float64: 1e-12,
    torch.float32: 1e-5,
    torch.float16: 2**-10,
    torch.bfloat16: 2**-7,
}


def assert_matches(got, expected, dtype=None):
    got, expected = got.detach().cpu(), expected.detach().cpu().double()
    finite = expected[expected.isfinite()]
    largest = max(1.0, finite.abs().max().item()) if finite.numel() else 1.0
    tolerance = TOLERANCE[dtype or got.dtype] * largest
    torch.testing.assert_close(got.double(), expected, rtol=0, atol=tolerance, equal_nan=True)


def with_gradient(function, x, cotangent=None):
    """function(x), and the gradient to x for a random or given cotangent."""
    x = x.detach().requires_grad_()
    output = function(x)
    if cotangent is None:
        # bfloat16 holds these exactly, and so does every other dtype.
        generator = torch.Generator().manual_seed(1)
        cotangent = torch.randint(-64, 65, output.shape, generator=generator) / 32
    return output.detach(), torch.autograd.grad(output, x, cotangent.to(output))[0]


def assert_same_function(ours, theirs, x):
    """Compares outputs and gradients. `theirs` gets `x` on the CPU, in float32 at least."""
    wide = x.cpu().to(torch.float64 if x.dtype == torch.float64 else torch.float32)
    if not x.is_floating_point():
        assert_matches(ours(x), theirs(wide))
        return
    for got, expected in zip(with_gradient(ours, x), with_gradient(theirs, wide)):
        assert got.dtype == x.dtype
        assert_matches(got, expected)


def assert_matches_reference(op, x, boxes, indices, size=None):
    assert_same_function(
        lambda x: op(x, boxes, indices, size), lambda x: op.reference(x, boxes, indices, size), x
    )


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def import_torchvision():
    try:
        import torchvision
    except ImportError:
        pytest.skip("torchvision is not installed", allow_module_level=True)
    return torchvision


def import_onnxruntime():
    if torch.__version__ < "2.10":
        pytest.skip("exporting to ONNX needs torch 2.10", allow_module_level=True)
    pytest.importorskip("onnxscript")
    return pytest.importorskip("onnxruntime")


def run_python(code, *, check=True, cwd=None, **environment):
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **environment},
        timeout=600,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
