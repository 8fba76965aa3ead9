"""Putting the stand-in in CuPy's place for the length of a `with` block."""

import contextlib
import sys

import pytest

from anatomykit import compute
from anatomykit.compute import arrays
from anatomykit.compute.installation import installation
from anatomykit.compute.trust import cupy_for_jobs
from anatomykit.compute.verdicts import PASSED, PRIMITIVES, record_verdict
from support.device.ledger import Device, StageRecorder
from support.device.machine import standin_machine
from support.device.modules import standin_modules

_SWAPPED = ("cupy.", "cupyx.", "anatomykit.compute.gpu.")


@contextlib.contextmanager
def standin_gpu(host_stages=(), small=256, run_threads=False, trusted=True, cache=None):
    modules = standin_modules()
    with (
        Device(modules["cupy"], frozenset(host_stages), small, run_threads) as device,
        _in_place_of_cupy(modules),
        standin_machine(cache) as device.machine,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(arrays, "current_host_stage", StageRecorder(arrays.current_host_stage))
        if trusted:  # The check is made once on a machine, so it is no part of a job's counts.
            record_verdict(PRIMITIVES, PASSED)
        yield device
    if missed := device.host_stages - device.stage_seconds.keys():
        pytest.fail(f"these host stages were listed and never entered: {sorted(missed)}")


@contextlib.contextmanager
def real_gpu(**_standin_options):
    """A real GPU, on which nothing is counted. Skips the test where there is none."""
    if fault := installation().fault:
        pytest.skip(f"no GPU can be used: {fault}")
    # A GPU that fails its check must fail the tests too, each with its own detail.
    with cupy_for_jobs() as cupy:
        yield Device(cupy)


gpu_variants = pytest.mark.parametrize(
    "gpu", [pytest.param(standin_gpu, id="stand-in"), pytest.param(real_gpu, id="real GPU", marks=pytest.mark.gpu)]
)


def run_on(gpu, function, *arguments, **options):
    """`function` of the uploaded arguments, downloaded. `options` go to `gpu`."""
    with gpu(**options) as device:
        result = function(*arrays.upload(arguments, device.xp))
        with arrays.host_stage("result"):
            return arrays.download(result)


@contextlib.contextmanager
def _in_place_of_cupy(modules):
    before = _swap_modules(modules)
    try:
        yield
    finally:
        _swap_modules(before)


def _swap_modules(modules):
    """Replace CuPy, and the package that binds its kernels when imported, by `modules`. Returns what was there."""
    removed = {name: sys.modules.pop(name) for name in list(sys.modules) if f"{name}.".startswith(_SWAPPED)}
    sys.modules.update(modules)
    vars(compute).pop("gpu", None)
    if "anatomykit.compute.gpu" in modules:
        compute.gpu = modules["anatomykit.compute.gpu"]
    return removed
