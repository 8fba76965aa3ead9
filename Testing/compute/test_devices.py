"""Which device runs a method, and what is said when it cannot."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from anatomykit.compute.arrays import download, on_device, upload
from anatomykit.compute.costs import COSTS, gains_from, gpu_is_sooner
from anatomykit.compute.devices import run_method
from anatomykit.compute.surface import SurfacePoints
from anatomykit.compute.verdicts import PASSED, PRIMITIVES, record_verdict, verdict_on
from anatomykit.errors import Cancelled, InputError
from anatomykit.geometry.image import Image
from anatomykit.report import Report
from anatomykit.settings import JobSettings
from support.device import standin_gpu
from support.device.machine import standin_machine
from support.shared import CHECKOUT

VALUES = np.arange(1000.0)


@dataclass(frozen=True, kw_only=True, eq=False)
class Doubled(Report):
    values: np.ndarray


def run(device, gpu_error=None, size=10**9, job="parts", method="default"):
    def doubled(values, settings, progress):
        if gpu_error and on_device(values):
            raise gpu_error
        return Doubled(values=2 * values, warnings=("Its own.",), figures={"on_device": on_device(values)})

    return run_method(doubled, [VALUES], JobSettings(device=device, method=method), job=job, size=size)


@pytest.mark.parametrize(
    ("asked", "gains", "used"),
    [("auto", True, "gpu"), ("auto", False, "cpu"), ("gpu", False, "gpu"), ("cpu", True, "cpu")],
)
def test_the_result_is_on_the_host_and_names_the_device_that_ran_it(asked, gains, used):
    with standin_gpu():
        result = run(asked, size=10**9 * gains)
    assert (result.device, result.figures["on_device"], result.warnings) == (used, used == "gpu", ("Its own.",))
    np.testing.assert_array_equal(result.values, 2 * VALUES)


def test_auto_repeats_a_failed_job_on_the_cpu_and_says_so():
    with standin_gpu():
        result = run("auto", MemoryError("out of memory\nallocating 9 GB"))
    assert result.device == "cpu"
    assert result.warnings == ("Its own.", "The GPU failed (out of memory), so the job ran on the CPU.")


@pytest.mark.parametrize(
    ("asked", "error"), [("gpu", MemoryError()), ("auto", Cancelled()), ("auto", InputError("bad"))]
)
def test_a_job_is_not_repeated_when_cancelled_given_bad_input_or_held_to_the_gpu(asked, error):
    with standin_gpu(), pytest.raises(type(error)):
        run(asked, error)


@pytest.mark.parametrize(
    ("job", "size", "compiled", "used"),
    [
        ("parts", 1_500_000, True, "gpu"),
        ("parts", 1_500_000, False, "cpu"),
        ("parts", 30_000_000, False, "gpu"),
        ("parts", 500_000, True, "cpu"),
        ("build", 300_000, True, "gpu"),
        ("train", 100, True, "gpu"),
        ("train", 10, True, "cpu"),
        ("fit", 10**9, True, "cpu"),
        ("register", 10**10, True, "cpu"),
        ("", 10**9, True, "cpu"),
    ],
)
def test_auto_counts_starting_and_compiling_and_needs_a_gain(job, size, compiled, used):
    with standin_gpu():
        if compiled and job:
            record_verdict(job, PASSED)
        assert run("auto", job=job, size=size).device == used


def test_a_job_that_has_run_on_the_gpu_need_not_start_or_compile_again():
    with standin_gpu():
        assert [run(device, size=500_000).device for device in ("auto", "gpu", "auto")] == ["cpu", "gpu", "gpu"]
        assert run("auto", size=500_000, method="published").device == "cpu"


def test_auto_counts_the_check_of_an_untried_gpu():
    with standin_gpu(trusted=False):
        assert run("auto", size=30_000_000).device == "cpu"
        assert verdict_on(PRIMITIVES) is None
    with standin_gpu():
        assert run("auto", size=30_000_000).device == "gpu"


@pytest.mark.parametrize("job", COSTS)
def test_the_size_that_is_reported_is_where_auto_changes_device(job):
    sizes = [0.99 * size, 1.01 * size] if (size := gains_from(job)) else [10**12]
    chosen = [gpu_is_sooner(job, size, started=False, compiled=True, checked=True) for size in sizes]
    assert chosen == [False, True][: len(sizes)]


def test_a_small_job_does_not_wake_the_driver(monkeypatch):
    with standin_machine() as machine:
        monkeypatch.setattr(machine, "cuInit", pytest.fail)
        assert run("auto", size=1000).device == "cpu"


@pytest.mark.parametrize("chosen_by_user", [False, True])
def test_a_job_leaves_cupys_accelerators_as_the_user_had_them(monkeypatch, chosen_by_user):
    def method(settings, progress):
        return Report(figures={"during": accelerators()})

    if chosen_by_user:
        monkeypatch.setenv("CUPY_ACCELERATORS", "cub")
    with standin_gpu() as device:
        accelerators = device.xp._core.get_reduction_accelerators
        before = accelerators()
        during = run_method(method, [], JobSettings(device="gpu")).figures["during"]
        assert accelerators() == before != []
    assert during == (before if chosen_by_user else [])


def test_values_move_through_containers_and_host_fields_stay():
    value = {"image": Image(np.ones((2, 2)), np.eye(3)), "more": [SurfacePoints(*np.eye(4)), np.array(["text"]), 3]}
    with standin_gpu() as device:
        moved = upload(value, device.xp)
        assert on_device(moved["image"].voxels)
        assert on_device(moved["more"][0].faces)
        assert device.uploads == 5
        back = download(moved)
    assert back["image"].affine is value["image"].affine
    np.testing.assert_equal(back["more"], value["more"])


def test_the_gpu_tests_are_collected_without_vtk_itk_or_hypothesis():
    absent = ["vtk", "vtkmodules", "SimpleITK", "slicer", "hypothesis"]
    arguments = [
        "-m",
        "gpu",
        "--collect-only",
        "-q",
        "--assert=plain",
        "-p",
        "no:hypothesispytest",
        "-p",
        "no:cacheprovider",
    ]
    script = f"import sys, pytest; sys.modules.update(dict.fromkeys({absent})); sys.exit(pytest.main({arguments}))"
    done = subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_neighbours_are_exact" in done.stdout
