"""The stand-in's `cupy.fuse`: CuPy itself traces the formula to C++, and NumPy gives its values."""

import functools
import sys
from unittest import mock

import numpy as np
import pytest

from support.device.answers import flushed
from support.device.array import operand, to_device
from support.device.ledger import current


def strict_fuse(cupy):
    """Takes a formula with its namespace bound, as `compute.fusion` gives it."""
    return lambda kernel_name: lambda bound: functools.partial(_run, cupy, bound.func, kernel_name)


def _run(cupy, formula, name, *arguments):
    values = [operand(argument, name) for argument in arguments]
    kinds = tuple((value.dtype, value.ndim) if isinstance(value, np.ndarray) else type(value) for value in values)
    source, types = _traced(cupy, formula, name, kinds)
    with np.errstate(all="ignore"):
        result = flushed(formula(np, *values))
    shape = np.broadcast_shapes(*map(np.shape, values))
    found = [(part.dtype, part.shape) for part in (result if isinstance(result, tuple) else (result,))]
    if found != (expected := [(dtype, shape) for dtype in types]):
        pytest.fail(f"{name} gives {found} on the CPU, and would give {expected} on a GPU")
    current().operations += 1
    current().fused.add(source)
    return current().note_call(("fused", formula), arguments, result=to_device(result))


@functools.cache
def _traced(cupy, formula, name, kinds):
    """The kernel's C++ and the types of its results. Empty arrays over no memory need no GPU."""
    nowhere = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(0, 0, None, 0), 0)
    arguments = [
        cupy.ndarray((0,) * kind[1], kind[0], nowhere) if isinstance(kind, tuple) else kind() for kind in kinds
    ]
    state = cupy._core._fusion_thread_local.thread_local
    state.history, state.is_old_fusing = cupy._core.fusion._FusionHistory(), True
    try:
        with mock.patch.dict(sys.modules, cupy=cupy):
            kernel, _ = state.history.get_fusion(functools.partial(formula, cupy), tuple(arguments), name)
    except Exception as error:
        pytest.fail(f"CuPy cannot fuse {name}: {error!r}")
    finally:
        state.history, state.is_old_fusing = None, False
    if not isinstance(kernel, cupy.ElementwiseKernel):
        pytest.fail(f"{name} is not elementwise")
    parameters = [f"{'const' * each.is_const} {each.ctype} &{each.name}" for each in kernel.in_params]
    parameters += [f"{each.ctype} &{each.name}" for each in kernel.out_params]
    source = f"{kernel.preamble}\n__global__ void {name}({', '.join(parameters)}) {{\n{kernel.operation}\n}}"
    return source, [each.dtype for each in kernel.out_params]
