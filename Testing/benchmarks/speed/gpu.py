"""The GPU part: times on a real GPU, or what can be learnt of the GPU path without one."""

import time

from anatomykit.compute.trust import gpu_fault
from benchmarks.speed.device_jobs import DEVICE_JOBS, HOST_STAGES

#: The most values that may be downloaded outside a host stage, by whether the job is full-sized.
_SMALL_DOWNLOAD = {False: 256, True: 4096}
#: What an H100 showed over whole jobs: the least and most seconds for an operation, and a transfer's bytes a second.
_OPERATION_SECONDS, _TRANSFER_RATE = (50e-6, 95e-6), 4e9
#: Six tenths of the bytes a second that its memory is rated at.
_MEMORY_RATE = 2e12


def on_gpu(name, full=True):
    """Seconds with transfers, the memory that CuPy's pool grew to, and the difference from the CPU's result."""
    import cupy

    gpu_fault()  # The check is no part of a job's time.
    job, pool = DEVICE_JOBS[name](full), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    cpu_seconds, expected = _timed(job, "cpu")
    cold_seconds, found = _timed(job, "gpu")
    return {
        "job": name,
        "cpu_s": cpu_seconds,
        "gpu_cold_s": cold_seconds,
        "gpu_warm_s": sorted(_timed(job, "gpu")[0] for _ in range(3))[1],
        "device_mb": pool.total_bytes() / (1 << 20),
        **_agreement(job, found, expected),
    }


def on_standin(name, full=True, calls=None):
    """The job's traffic on the stand-in, the H100's seconds that this predicts, and the difference from the CPU."""
    from support.device import standin_gpu
    from support.device.nvrtc import compile_together

    job = DEVICE_JOBS[name](full)
    cpu_seconds, expected = _timed(job, "cpu")
    with standin_gpu(host_stages=HOST_STAGES[name], small=_SMALL_DOWNLOAD[full]) as device:
        device.calls = calls
        found = job.run("gpu")
    compile_together(device.fused)
    counts = {count: getattr(device, count) for count in ("uploads", "downloads", "waits", "operations")}
    sizes = {f"{size}_mb": getattr(device, f"{size}_bytes") / 1e6 for size in ("uploaded", "downloaded", "peak")}
    return {
        "job": name,
        "cpu_s": cpu_seconds,
        **counts,
        **sizes,
        **_prediction(device),
        **_agreement(job, found, expected),
    }


def _prediction(device):
    """At best the device works while the host launches, and at worst they take turns."""
    host = sum(seconds for stage, seconds in device.stage_seconds.items() if stage != "result")
    fixed = host + (device.uploaded_bytes + device.downloaded_bytes) / _TRANSFER_RATE
    (least, most), busy = (device.operations * each for each in _OPERATION_SECONDS), device.touched_bytes / _MEMORY_RATE
    return {"host_s": host, "least_s": fixed + max(least, busy), "most_s": fixed + most + busy}


def _agreement(job, found, expected):
    return {"difference": float(job.difference(found, expected)), "tolerance": job.tolerance, "unit": job.unit}


def _timed(job, device):
    """A result is downloaded before it is returned, so the device has finished."""
    started = time.perf_counter()
    result = job.run(device)
    return time.perf_counter() - started, result
