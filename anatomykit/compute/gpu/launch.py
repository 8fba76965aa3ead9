"""Short CUDA kernels, with one thread for each item of work.

A kernel's parameters take the types of its arguments, so no launch can disagree with its declaration. Sizes are
arguments too, so that no shape needs a kernel of its own.
"""

from typing import Any

import cupy
import numpy as np

_THREADS_PER_BLOCK = 128
_C_TYPES = {
    "b1": "bool", "f4": "float", "f8": "double",
    "i1": "signed char", "i2": "short", "i4": "int", "i8": "long long",
    "u1": "unsigned char", "u2": "unsigned short", "u4": "unsigned int", "u8": "unsigned long long",
}  # fmt: skip


class Kernel:
    """`body` runs with `thread` from 0 to below `count`. The type of a parameter `x`, or of its items, is `x_t`."""

    def __init__(self, name: str, parameters: str, body: str) -> None:
        self._name, self._parameters, self._body = name, ["count", *parameters.split()], body
        self._variants: dict[tuple[tuple[Any, bool], ...], Any] = {}

    def __call__(self, count: int, *arguments: Any) -> None:
        """The arguments are C-contiguous device arrays, and numbers. Python's are taken as 64 bits wide."""
        values = [_checked(argument) for argument in (int(count), *arguments)]
        kinds = tuple((value.dtype, isinstance(value, cupy.ndarray)) for value in values)
        if kinds not in self._variants:
            self._variants[kinds] = cupy.RawKernel(self._source(kinds), self._name)
        if count:
            self._variants[kinds]((-(-int(count) // _THREADS_PER_BLOCK),), (_THREADS_PER_BLOCK,), tuple(values))

    def _source(self, kinds: tuple[tuple[Any, bool], ...]) -> str:
        pairs = list(zip(self._parameters, kinds, strict=True))
        types = "".join(f"using {name}_t = {_C_TYPES[dtype.str[1:]]};\n" for name, (dtype, _) in pairs)
        declared = ", ".join(f"{name}_t{'*' * is_array} {name}" for name, (_, is_array) in pairs)
        return f"""{types}
extern "C" __global__ void {self._name}({declared}) {{
    const long long thread = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= count) return;
    {self._body}
}}"""


def _checked(argument: Any) -> Any:
    if not isinstance(argument, cupy.ndarray):
        return np.asarray(argument)[()]
    if not argument.flags.c_contiguous:
        raise ValueError("a kernel would ignore this array's strides")
    return argument
