"""Each job's traffic with the device, held so that it cannot grow unnoticed."""

import pytest

from benchmarks.speed.gpu import on_gpu, on_standin
from support.device import real_gpu

COUNTS = ("uploads", "downloads", "waits", "operations")
#: About a quarter above the counts in docs/speed.md, since rounding can add an iteration.
MOST = {
    "build": (135, 85, 275, 34_000),
    "fit": (30, 50, 120, 15_500),
    "segment": (470, 100, 180, 4_500),
    "clean": (7, 20, 105, 2_200),
    "register": (110, 130, 190, 43_000),
    "parts": (7, 65, 110, 700),
}


@pytest.mark.parametrize("job", MOST)
def test_a_job_stays_within_its_traffic_and_agrees_with_the_cpu(job):
    measured = on_standin(job)
    assert {
        count: measured[count] for count, most in zip(COUNTS, MOST[job], strict=True) if measured[count] > most
    } == {}
    assert measured["difference"] <= measured["tolerance"]


@pytest.mark.gpu
@pytest.mark.parametrize("job", MOST)
def test_the_gpu_benchmark_finds_the_cpus_result(job):
    with real_gpu():
        measured = on_gpu(job, full=False)
    assert measured["difference"] <= measured["tolerance"]
