"""Putting the stand-in in CuPy's place for the length of a `with` block."""

import contextlib
import sys

import pytest

from anatomykit import compute
from anatomykit.compute import arrays
from anatomykit.compute.devices import gpu_fault
from support.device.ledger import Device, StageRecorder
from support.device.modules import standin_modules

_SWAPPED = ("cupy.", "cupyx.", "anatomykit.compute.gpu.")


@contextlib.contextmanager
def standin_gpu(host_stages=(), small=256, interpret_kernels=False):
    modules = standin_modules()
    with (
        Device(modules["cupy"], frozenset(host_stages), small, interpret_kernels) as device,
        _in_place_of_cupy(modules),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(arrays, "current_host_stage", StageRecorder(arrays.current_host_stage))
        with Device(device.xp, small=1):  # The probe is made once in a process, so it is no part of a job's counts.
            assert gpu_fault() is None, gpu_fault()
        yield device
    if missed := device.host_stages - device.entered_stages:
        pytest.fail(f"these host stages were listed and never entered: {sorted(missed)}")


@contextlib.contextmanager
def real_gpu(**_standin_options):
    """A real GPU, on which nothing is counted. Skips the test where there is none."""
    if fault := gpu_fault():
        pytest.skip(f"no GPU can be used: {fault}")
    yield Device(sys.modules["cupy"])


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
    gpu_fault.cache_clear()
    return removed
