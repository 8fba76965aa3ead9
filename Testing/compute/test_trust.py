"""A GPU is checked against the CPU before its first job. The faults put into the stand-in are an H100's, or CuPy's."""

import importlib
import importlib.util
import shutil
import sys

import numpy as np
import pytest

from anatomykit.compute import comparisons, groups, verdicts
from anatomykit.compute.arrays import namespace
from anatomykit.compute.devices import run_method
from anatomykit.compute.installation import gpu_packages, installation
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.trust import gpu_fault, look_again
from anatomykit.errors import Cancelled, InputError
from anatomykit.report import Report
from anatomykit.settings import JobSettings
from support.device import gpu_variants, limits, standin_gpu
from support.device.kernels import RawKernel
from support.device.machine import standin_machine


def device_used(device):
    return run_method(lambda *_: Report(), [], JobSettings(device=device), job="parts", size=10**9).device


@gpu_variants
def test_a_sound_gpu_passes(gpu):
    with gpu() as device:
        assert comparisons.disagreements(device.xp, SILENT) == []


def test_the_kernels_own_bodies_pass():
    with standin_gpu(run_threads=True) as device:
        assert comparisons.disagreements(device.xp, SILENT) == []


def round_atomic_minima(xp, patch):
    """CuPy's `minimum.at` as it is, used as the first release used it."""

    def min_by(labels, values, count):
        least = namespace(labels).full(count, np.inf, dtype=values.dtype)
        namespace(labels).minimum.at(least, labels, values)
        return least

    def at(target, index, values):
        exact(target, index, values.astype(np.float32) if target.dtype == np.float64 else values)

    exact = xp.minimum.at
    patch.setitem(limits.AT_TYPES, "minimum", limits.AT_TYPES["minimum"] | {"float64"})
    patch.setattr(xp.minimum, "at", at)
    patch.setattr(groups, "min_by", min_by)


def spoil_threads(patch, spoil):
    """Before each run of the linear interpolation, `spoil` gets its indices and its fill value."""

    def run_threads(kernel, count, block, values, exact=RawKernel.run_threads):
        if kernel.name == "linear_values":
            spoil(values[6], values[-2])
        exact(kernel, count, block, values)

    patch.setattr(RawKernel, "run_threads", run_threads)


def round_indices(xp, patch):
    spoil_threads(patch, lambda places, _: np.copyto(places, np.float32(places)))


def refuse_nan(xp, patch):
    def refuse(_, fill):
        if np.isnan(fill):
            raise RuntimeError("invalid type conversion\nout = (Y)nan;")

    spoil_threads(patch, refuse)


def multiply_with_ten_bits(xp, patch):
    def product(first, second):
        return xp.matmul(first.astype(np.float16).astype(np.float32) if first.dtype == np.float32 else first, second)

    patch.setattr(xp.ndarray, "__matmul__", product)


def lose_the_solvers(xp, patch):
    def missing(*_):
        raise ImportError("libcusolver.so: no such file\nsearched in ...")

    patch.setattr(xp.linalg, "solve", missing)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (round_atomic_minima, "disagrees with the CPU on least and greatest values, closest surface points"),
        (round_indices, "disagrees with the CPU on interpolation"),
        (refuse_nan, "fails on interpolation: invalid type conversion"),
        (multiply_with_ten_bits, "disagrees with the CPU on float32 matrix products"),
        (lose_the_solvers, "fails on dense linear algebra: libcusolver.so: no such file"),
    ],
)
def test_a_faulty_gpu_is_passed_over_by_auto_and_refused_by_gpu(spoil, cause, monkeypatch):
    with standin_gpu(trusted=False) as device:
        spoil(device.xp, monkeypatch)
        assert device_used("auto") == "cpu"
        with pytest.raises(InputError, match=f"cannot be used: the GPU {cause}$"):
            device_used("gpu")


@pytest.mark.parametrize(("spoil", "is_kept"), [(round_indices, True), (lose_the_solvers, False)])
def test_a_wrong_answer_is_remembered_and_an_error_is_tried_again(spoil, is_kept, tmp_path):
    with standin_gpu(trusted=False, cache=tmp_path) as device, pytest.MonkeyPatch.context() as patch:
        spoil(device.xp, patch)
        fault = gpu_fault()
    with standin_gpu(trusted=False, cache=tmp_path):
        assert fault and gpu_fault() == (fault if is_kept else None)


CHANGES = {
    "nothing": lambda machine, patch: None,
    "CuPy": lambda machine, patch: machine.packages.update({"cupy-cuda13x": "14.3.1"}),
    "a CUDA library": lambda machine, patch: machine.packages.update({"nvidia-cublas": "13.1"}),
    "the driver": lambda machine, patch: setattr(machine, "version", "580.82"),
    "the card": lambda machine, patch: setattr(machine, "name", "Another card"),
    "the code": lambda machine, patch: patch.setattr(verdicts, "code_digest", lambda: "edited"),
    "the precision": lambda machine, patch: patch.setenv("CUPY_TF32", "1"),
    "the kernel cache": lambda machine, patch: shutil.rmtree(verdicts.folder().parent),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_check_is_repeated_only_after_a_change(change, tmp_path):
    with standin_gpu(trusted=False, cache=tmp_path):
        assert device_used("gpu") == "gpu"
    with standin_gpu(trusted=False, cache=tmp_path) as device, pytest.MonkeyPatch.context() as patch:
        CHANGES[change](device.machine, patch)
        assert verdicts.is_compiled("parts") == (change == "nothing")
        assert gpu_fault() is None
    assert (device.operations == 0) == (change == "nothing")


def test_any_edit_of_the_source_changes_its_digest(tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts, "__file__", str(tmp_path / "compute" / "verdicts.py"))
    (tmp_path / "parts").mkdir()
    digests = set()
    for source in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "parts" / "job.py").write_text(source)
        digests.add(verdicts.code_digest.__wrapped__())
    assert len(digests) == 2


def test_a_cancelled_check_leaves_no_verdict():
    def cancel(stage, fraction):
        raise Cancelled

    with standin_gpu(trusted=False) as device:
        with pytest.raises(Cancelled):
            gpu_fault(Progress(cancel))
        assert gpu_fault() is None and device.operations > 0


def test_a_cache_that_cannot_be_written_does_not_stop_a_job(tmp_path):
    (tmp_path / "file").touch()
    with standin_gpu(trusted=False, cache=tmp_path / "file" / "cache"):
        assert device_used("gpu") == "gpu"


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        ({"has_driver": False}, "no NVIDIA driver is installed"),
        ({"error": 100}, "the NVIDIA driver finds no card"),
        ({"error": 803}, "restart the computer"),
        ({"error": 999}, r"does not start \(CUDA error 999\)"),
        ({"cuda": 11080}, "the NVIDIA driver is too old: it runs CUDA 11.8"),
        ({"cuda": 11040, "capability": (3, 7)}, "the Stand-in card is too old: its compute capability is 3.7"),
        ({"cuda": 12040}, "cupy-cuda13x is the wrong build for a driver for CUDA 12.4 .*cupy-cuda12x"),
        ({"capability": (6, 1)}, "cupy-cuda13x is the wrong build .* compute capability 6.1.*cupy-cuda12x"),
        ({"packages": {"cupy-cuda11x": "13.6.0"}}, "cupy-cuda11x 13.6.0 is older than 14.*cupy-cuda13x"),
        ({"packages": {"cupy-cuda12x": "14.0.1", "cupy-cuda13x": "14.0.1"}}, "overwrite each other"),
    ],
)
def test_why_a_card_cannot_be_used_is_said_without_importing_cupy(machine, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with standin_machine(**machine):
        assert device_used("auto") == "cpu" and installation().missing_requirement is None
        with pytest.raises(InputError, match=cause):
            device_used("gpu")


@pytest.mark.parametrize(
    ("cuda", "capability", "build"), [(13010, (7, 5), 13), (13000, (7, 0), 12), (12000, (9, 0), 12)]
)
def test_the_cupy_that_is_offered_suits_the_driver_and_the_card(cuda, capability, build, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with standin_machine(cuda=cuda, capability=capability, packages={}) as machine:
        assert installation().fault == "CuPy is not installed"
        assert installation().missing_requirement == f"cupy-cuda{build}x[ctk]>=14"
        machine.packages[f"cupy-cuda{build}x"] = "14.0.0"
        look_again()
        assert installation().fault is None


def test_every_package_that_cupy_computes_with_is_watched(tmp_path, monkeypatch):
    for name in "cuda_cccl", "nvmath_python", "nvidia_cublas", "cudatext":
        (tmp_path / f"{name}-99.dist-info").mkdir()
        (tmp_path / f"{name}-99.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: 99\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert gpu_packages() == dict.fromkeys(["cuda-cccl", "nvidia-cublas", "nvmath-python"], "99")


def test_the_installed_cupy_is_found_by_its_metadata():
    version = pytest.importorskip("cupy").__version__
    assert [found for name, found in gpu_packages().items() if name.startswith("cupy")] == [version]
