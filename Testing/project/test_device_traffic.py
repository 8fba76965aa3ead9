"""Each job's traffic with the device, held so that it cannot grow unnoticed."""

import pytest

from benchmarks.speed.gpu import on_gpu, on_standin
from support.device import real_gpu

COUNTS = ("uploads", "downloads", "waits", "operations")
#: About a quarter above the counts in docs/speed.md, since rounding can add an iteration.
MOST = {
    "build": (135, 85, 275, 32_500),
    "fit": (30, 55, 120, 14_000),
    "segment": (470, 100, 180, 4_500),
    "clean": (7, 20, 110, 2_400),
    "register": (190, 130, 190, 15_000),
    "parts": (7, 65, 115, 760),
}


@pytest.mark.parametrize("job", MOST)
def test_a_job_stays_within_its_traffic_and_agrees_with_the_cpu(job):
    measured = on_standin(job, full=False)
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
