"""The stand-in's `RawKernel`: the CUDA source itself, built by the host's C++ compiler and run thread by thread."""

import ctypes
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.device.array import DeviceArray
from support.device.ledger import current
from support.device.whole_kernels import WHOLE_KERNELS

#: What CUDA declares, and an array that counts its reads and notes an index out of range.
_CUDA = """
#define __global__
static struct { long long x; } blockIdx, blockDim, threadIdx;
static long long *tally;
template <class T> struct Array {
    T *items; long long size, number;
    T &operator[](long long at) const {
        if (at < 0 || at >= size) throw number;
        tally[number]++;
        return items[at];
    }
};
template <class T> T floor(T value) { return __builtin_floor(value); }
template <class T> T fabs(T value) { return __builtin_fabs(value); }
template <class T> T sqrt(T value) { return __builtin_sqrt(value); }
float rintf(float value) { return __builtin_rintf(value); }
float __int_as_float(int bits) { union { int whole; float real; } both = {bits}; return both.real; }
int atomicCAS(int *at, int expected, int value) { int old = *at; if (old == expected) *at = value; return old; }
"""
#: Threads run in no set order: here, by a stride that shares no factor with their number.
_LAUNCH = """
extern "C" long long launch(long long threads, long long block, void **values, long long *sizes, long long *counts) {
    tally = counts, blockDim.x = block;
    try {
        for (long long turn = 0; turn < threads; turn++) {
            const long long thread = (turn / 32 * 2147483647 %% (threads / 32)) * 32 + turn * 13 %% 32;
            blockIdx.x = thread / block, threadIdx.x = thread %% block;
            %s(%s);
        }
    } catch (long long number) { return number; }
    return -1;
}
"""


class RawKernel:
    def __init__(self, code, name):
        self.code, self.name = code, name

    def __call__(self, grid, block, arguments):
        ((blocks,), (threads,)), device = (grid, block), current()
        if blocks < 1 or not 1 <= threads <= 1024 or threads % 32:
            raise ValueError(f"the stand-in cannot launch {blocks} blocks of {threads} threads")
        for argument in arguments:
            if not isinstance(argument, DeviceArray | np.generic):
                raise TypeError(f"a kernel takes device arrays and scalars, not a host {type(argument).__name__}")
        values = [argument._host if isinstance(argument, DeviceArray) else argument for argument in arguments]
        device.operations += 1
        device.kernels.add(self.code)
        device.note_call(("kernel", (self.code, self.name)), arguments)
        if self.name in WHOLE_KERNELS and not device.runs_threads:
            return WHOLE_KERNELS[self.name](*values)
        self.run_threads(blocks * threads, threads, values)

    def run_threads(self, thread_count, block, values):
        launch, names = _built(self.code, self.name)
        arrays = [np.asarray(value) for value in values]
        rows = np.array([[array.ctypes.data for array in arrays], [array.size for array in arrays], [0] * len(arrays)])
        if (fault := launch(thread_count, block, *(row.ctypes.data for row in rows))) >= 0:
            pytest.fail(f"the kernel {self.name} went beyond its array {names[fault]}")
        current().accesses.update({(self.name, name): int(count) for name, count in zip(names, rows[2], strict=True)})


@functools.cache
def _built(code, name):
    """The function that launches the kernel, and its parameters' names."""
    if not (compiler := shutil.which("c++")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the stand-in device needs a C++ compiler")
    declared = re.search(rf"void {name}\((.*)\)", code)[1]
    parameters = re.findall(r"(\w+)(\*?) (\w+)", declared)
    given = [
        f"{{({kind} *)values[{at}], sizes[{at}], {at}}}" if is_array else f"*({kind} *)values[{at}]"
        for at, (kind, is_array, _) in enumerate(parameters)
    ]
    checked = code.replace(declared, re.sub(r"(\w+)\*", r"Array<\1>", declared)).replace('extern "C"', "static")
    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, "-std=c++17", "-O2", "-shared", "-fPIC", "-x", "c++", "-", "-o", Path(folder, "kernel.so")]
        subprocess.run(command, input=_CUDA + checked + _LAUNCH % (name, ", ".join(given)), text=True, check=True)
        launch = ctypes.CDLL(command[-1]).launch
    launch.argtypes, launch.restype = [ctypes.c_longlong] * 2 + [ctypes.c_void_p] * 3, ctypes.c_longlong
    return launch, [parameter[2] for parameter in parameters]
