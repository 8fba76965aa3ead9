"""Each job agrees with the CPU, and the five that belong on a GPU keep to their launches and kernels."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.speed.device_jobs import DEVICE_JOBS
from benchmarks.speed.gpu import on_gpu, on_standin
from support.device import real_gpu
from support.shared import CHECKOUT

COUNTS = ("operations", "uploads", "waits", "kernels")
#: About a sixth above the small jobs' counts, since rounding can add an iteration.
MOST = {
    "train": (100_000, 2_500, 1_200, 330),
    "deformable": (12_600, 800, 340, 185),
    "build": (5_000, 65, 40, 270),
    "clean": (4_500, 16, 62, 250),
    "parts": (1_000, 8, 112, 185),
}
#: CuPy itself counts the kernels, in a process of its own, since it must be told that it has a device.
COUNTING = """
import json, os, sys
from benchmarks.speed.gpu import on_standin
from benchmarks.speed.gpu_kernels import idle_cupy, replayed

cupy, calls = idle_cupy(), {}
row = on_standin(sys.argv[1], False, calls)
kernels, faults = replayed(cupy, calls.values(), compiles=False)
print(json.dumps({**row, "kernels": len(kernels), "faults": faults}), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("job", MOST)
def test_a_heavy_job_keeps_to_its_counts_and_agrees_with_the_cpu(job):
    pytest.importorskip("cupy")
    command, environment = [sys.executable, "-c", COUNTING, job], {**os.environ, "CUPY_CACHE_IN_MEMORY": "1"}
    found = json.loads(subprocess.check_output(command, cwd=CHECKOUT / "Testing", env=environment))
    assert {count: found[count] for count, most in zip(COUNTS, MOST[job], strict=True) if found[count] > most} == {}
    assert found["faults"] == []
    assert found["difference"] <= found["tolerance"]


@pytest.mark.parametrize("job", sorted(DEVICE_JOBS.keys() - MOST.keys()))
def test_a_light_job_agrees_with_the_cpu(job):
    found = on_standin(job, full=False)
    assert found["difference"] <= found["tolerance"]


@pytest.mark.gpu
@pytest.mark.parametrize("job", DEVICE_JOBS)
def test_the_gpu_benchmark_finds_the_cpus_result(job):
    with real_gpu():
        found = on_gpu(job, full=False)
    assert found["difference"] <= found["tolerance"]
