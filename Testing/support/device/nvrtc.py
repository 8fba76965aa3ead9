"""Compiling a kernel for a GPU that is not here, through CuPy's private transpiler."""

import importlib
from pathlib import Path

import numpy as np


def argument_types(arguments):
    """What CuPy's choice of a kernel's variant depends on."""
    return tuple(
        (value.dtype, value.ndim, value.flags.c_contiguous) if isinstance(value, np.ndarray) else type(value)
        for value in arguments
    )


def cuda_source(module, name, types):
    """A kernel as C++, for the `argument_types` of a launch. Call it outside the stand-in."""
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    def c_type(kind):
        if isinstance(kind, tuple):
            return _cuda_types.CArray(*kind, True)
        return _cuda_typerules.get_ctype_from_scalar(kernel._mode, kind())

    kernel = getattr(importlib.import_module(module), name)
    return _compile.transpile(kernel._func, ["__global__"], kernel._mode, map(c_type, types), _cuda_types.void).code


def compile_together(sources):
    """One sm_90 cubin of all the sources, since reading CuPy's headers takes longer than any kernel."""
    import cupy
    from cuda.pathfinder import find_nvidia_header_directory
    from cupy.cuda import nvrtc

    headers = Path(cupy.__file__).parent / "_core" / "include"
    folders = [headers, headers / "cupy/_cccl/libcudacxx", find_nvidia_header_directory("cudart")]
    options = ["-DCUPY_JIT_MODE", "--std=c++17", "-default-device", "-arch=sm_90", *(f"-I{path}" for path in folders)]
    text = '#include "cupy/carray.cuh"\n#include "cupy/float16.cuh"\n'
    text += "".join(f"namespace variant{number} {{\n{source}\n}}\n" for number, source in enumerate(sources))
    program = nvrtc.createProgram(text, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, options)
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
