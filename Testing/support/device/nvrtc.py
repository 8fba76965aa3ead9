"""Compiling kernels for a GPU that is not here."""

from pathlib import Path


def compile_together(sources):
    """One sm_90 cubin of all the sources, since reading CuPy's headers takes longer than any kernel."""
    import cupy
    from cuda.pathfinder import find_nvidia_header_directory

    headers = Path(cupy.__file__).parent / "_core" / "include"
    folders = [headers, headers / "cupy/_cccl/libcudacxx", find_nvidia_header_directory("cudart")]
    options = ["-default-device", *(f"-I{path}" for path in folders)]
    text = '#include "cupy/carray.cuh"\n#include "cupy/float16.cuh"\n'
    bodies = (source.replace('extern "C" ', "") for source in sources)
    text += "".join(f"namespace variant{number} {{\n{body}\n}}\n" for number, body in enumerate(bodies))
    return compile_alone(text, options)


def compile_alone(text, options=()):
    """An sm_90 cubin, as a `RawKernel` would be built."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(text, "kernels.cu", (), ())
    try:
        nvrtc.compileProgram(program, ["--std=c++17", "-arch=sm_90", *options])
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
