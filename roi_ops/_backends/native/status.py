"""What the native ops return in place of exceptions. The twin of csrc/torch/status.h."""

from collections.abc import Callable

import torch
from torch import Tensor

DONE = -1

_EXCEPTIONS = {-2: ValueError, -3: MemoryError, -4: RuntimeError}
_LONGEST_TEXT = 1024

TextOp = Callable[[Tensor], int]


def read_text(op: TextOp) -> str:
    """From an op that writes it to a row of bytes."""
    text = bytearray(_LONGEST_TEXT)
    op(torch.frombuffer(text, dtype=torch.uint8).view(1, -1))
    return text.rstrip(b"\0").decode(errors="replace")


def exception_for(status: int, last_error: TextOp) -> Exception:
    """`last_error` is the op of the library that failed."""
    return _EXCEPTIONS[status](read_text(last_error))
