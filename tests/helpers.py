import hashlib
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


def _output_and_gradient(function, x):
    return with_gradient(function, x) if x.is_floating_point() else (function(x),)


def _expected_of(theirs, x):
    wide = x.cpu().to(torch.float64 if x.dtype == torch.float64 else torch.float32)
    return with_gradient(theirs, wide) if x.is_floating_point() else (theirs(wide),)


def _assert_gives(ours, x, expected):
    for got, wanted in zip(_output_and_gradient(ours, x), expected, strict=True):
        assert got.dtype == x.dtype or not x.is_floating_point()
        assert_matches(got, wanted)


def assert_same_function(ours, theirs, x):
    """Compares outputs and gradients. `theirs` gets `x` on the CPU, in float32 at least."""
    _assert_gives(ours, x, _expected_of(theirs, x))


def _fingerprint(tensor):
    contents = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    return tensor.dtype, tensor.shape, hashlib.sha1(contents).digest()


# The reference is slow, and every back end of a case asks it the same questions in turn.
_references = {}
_QUESTIONS_OF_A_CASE = 32


def assert_matches_reference(op, x, boxes, indices, size=None):
    question = op, tuple(size or op.size), *map(_fingerprint, (x, boxes, indices))
    if question not in _references:
        _references[question] = _expected_of(lambda x: op.reference(x, boxes, indices, size), x)
    expected = _references[question]
    if len(_references) > _QUESTIONS_OF_A_CASE:
        del _references[next(iter(_references))]
    _assert_gives(lambda x: op(x, boxes, indices, size), x, expected)


def if_thorough(*values):
    """Parameters that run only with --thorough."""
    return [pytest.param(each, marks=pytest.mark.thorough) for each in values]


def if_exhaustive(*values):
    """Parameters that run only with --exhaustive."""
    return [pytest.param(each, marks=pytest.mark.exhaustive) for each in values]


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
