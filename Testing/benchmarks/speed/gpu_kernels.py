"""Replays the jobs' calls on real CuPy with no GPU, to count its kernels, time NVRTC, and compare types with NumPy's.

    python -m benchmarks.speed.gpu_kernels [--full] [--count-only] [--routines] [JOB...]      # in Testing

Each job is counted as if it were a new process's first. What follows a call of cuBLAS, cuSOLVER, cuSPARSE, cuFFT or
Thrust inside a CuPy routine is left out. The exit status is 1 if a kernel does not compile or a type differs.
"""

import argparse
import json
import multiprocessing
import os
import pkgutil
import sys
import time
from unittest import mock

from support.device.idle_cuda import READS, idle_cupy
from support.device.ledger import Layout, layouts


def calls_of(name, full):
    from anatomykit.compute.comparisons import disagreements
    from anatomykit.compute.progress import SILENT
    from benchmarks.speed.device_jobs import DEVICE_JOBS
    from support.device import standin_gpu

    job = None if name == "check" else DEVICE_JOBS[name](full)
    with standin_gpu(small=sys.maxsize) as device:
        device.calls = {}
        job.run("gpu") if job else disagreements(device.xp, SILENT)
    return list(device.calls.values())


def replayed(cupy, calls, compiles):
    """The seconds that each distinct kernel took to compile, and the faults seen."""
    from anatomykit.compute.trust import cupy_for_jobs

    seconds, faults, compile_source = {}, set(), cupy.cuda.compiler._compile_using_nvrtc_no_warning

    def timed(source, options, arch, filename, names, *rest):
        if (source, options) not in seconds:
            started = time.process_time()
            if compiles:
                compile_source(source, options, arch, filename, names, *rest)
            seconds[source, options] = time.process_time() - started
        return b"", {name: name for name in names or ()}

    with mock.patch.object(cupy.cuda.compiler, "_compile_using_nvrtc_no_warning", timed), cupy_for_jobs():
        for routine, arguments, keywords, expected in calls:
            READS.clear()
            try:
                found = _real(cupy, routine)(*_arrays(cupy, arguments), **_arrays(cupy, keywords))
            except Exception as error:
                if not _needs_a_gpu(error):
                    faults.add(f"{routine}: {type(error).__name__}: {str(error)[:200]}")
            else:
                if expected is not None and _types(layouts(found, cupy.ndarray)) != _types(expected):
                    faults.add(
                        f"{routine}{_types(arguments)}: {_types(layouts(found, cupy.ndarray))}, not {_types(expected)}"
                    )
    return seconds, sorted(faults)


def _needs_a_gpu(error):
    """It read a value that no kernel has computed, or called a library."""
    if type(error).__name__ == "CompileException":
        return False
    return READS or any(word in repr(error).lower() for word in ("libcu", "cudaerror", "cuda_error", "thrust"))


def _real(cupy, routine):
    if isinstance(routine, str):
        return pkgutil.resolve_name(routine)
    kind, function = routine
    if kind == "fused":
        return sys.modules["anatomykit.compute.fusion"]._kernel(function, cupy)
    return lambda *arguments: cupy.RawKernel(*function)((1,), (32,), arguments)


def _arrays(cupy, value):
    if isinstance(value, Layout):
        memory = cupy.cuda.alloc(1 << 36) + (1 << 35)
        return cupy.ndarray(value.shape, value.dtype, memory, value.strides)
    if isinstance(value, dict):
        return {key: _arrays(cupy, item) for key, item in value.items()}
    return type(value)(_arrays(cupy, item) for item in value) if isinstance(value, tuple | list) else value


def _types(value):
    if isinstance(value, Layout):
        return f"{value.dtype}[{len(value.shape)}]"
    return tuple(map(_types, value)) if isinstance(value, tuple | list) else type(value).__name__


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--full", action="store_true", help="Also count what a full-sized job adds to its sample.")
    parser.add_argument("--count-only", action="store_true", help="Do not compile.")
    parser.add_argument("--routines", action="store_true", help="List the routines called.")
    options = parser.parse_args()
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"  # Nothing may reach the cache of a real GPU.
    cupy = idle_cupy()
    from anatomykit.compute.costs import COSTS

    rows = [_in_a_fork(_row, cupy, name, options) for name in options.jobs or ["check", *COSTS]]
    sys.exit(any(rows))


def _row(cupy, name, options):
    calls = calls_of(name, full=False)
    seconds, faults = replayed(cupy, calls, not options.count_only)
    row = {"job": name, "kernels": len(seconds), "nvrtc_s": round(sum(seconds.values()), 1)}
    if options.full:
        calls += (more := calls_of(name, full=True))
        added, more_faults = replayed(cupy, more, not options.count_only)
        row["added_at_full_size"], faults = len(added.keys() - seconds.keys()), faults + more_faults
    if options.routines:
        row["routines"] = sorted({routine for routine, *_ in calls if isinstance(routine, str)})
    print(json.dumps({**row, "faults": faults}), flush=True)
    sys.exit(bool(faults))


def _in_a_fork(function, *arguments):
    """CuPy keeps each kernel for the life of a process."""
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


if __name__ == "__main__":
    main()
