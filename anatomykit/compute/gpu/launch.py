"""Declaring and starting a kernel.

Kernels are written in the subset of Python that `cupyx.jit` compiles. A variable keeps the type of its first value, and
a Python float means float32, so pass a NumPy scalar where the precision matters.
"""

import warnings
from typing import Any

from cupyx import jit

# A user can do nothing about CuPy calling its compiler experimental. The compiler wants "rawkernel" in these names.
with warnings.catch_warnings(action="ignore", category=FutureWarning):
    rawkernel, rawkernel_helper = jit.rawkernel(), jit.rawkernel(device=True)

_THREADS_PER_BLOCK = 128


def launch(kernel: Any, count: int, *arguments: Any) -> None:
    """`kernel(count, *arguments)` in at least `count` threads. Those beyond `count` must return at once."""
    if count:
        kernel[-(-count // _THREADS_PER_BLOCK), _THREADS_PER_BLOCK](count, *arguments)
