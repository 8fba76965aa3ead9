"""`anatomykit gpu`, and the processes that prepare the jobs, which here run on the stand-in."""

import json
import os
import sys

import pytest

from anatomykit.compute.costs import COSTS
from anatomykit.compute.devices import run_method
from anatomykit.compute.verdicts import is_compiled
from anatomykit.errors import InputError
from anatomykit.gpu_setup import preparation
from anatomykit.gpu_setup.samples import SAMPLES
from anatomykit.report import Report
from anatomykit.settings import JobSettings
from anatomykit_cli import main
from support.device import standin_gpu
from support.device.machine import standin_machine
from support.device.whole_kernels import WHOLE_KERNELS
from support.shared import CHECKOUT

#: Registration is real. Each other job is a number that is right, wrong, refused or fatal on the GPU.
CHILD = f"""
import os, runpy, sys
sys.path.append({str(CHECKOUT / "Testing")!r})
from anatomykit.compute.arrays import on_device
from anatomykit.gpu_setup import samples
from anatomykit.report import Report
from anatomykit.settings import JobSettings
from benchmarks.speed.device_jobs import HOST_STAGES
from support.device import standin_gpu

def method(values, settings, progress):
    if on_device(values) and job == "fit":
        raise MemoryError("out of memory")
    if on_device(values) and job == "clean":
        os._exit(9)
    return Report(figures=dict(value=on_device(values) and job == "parts"))

job, stages = sys.argv[1], ()
if job == "register":
    stages = HOST_STAGES[job]
else:
    apart = lambda first, second: first.figures["value"] - second.figures["value"]
    samples.SAMPLES[job] = lambda: samples.SampleJob(method, [samples.np.ones(1)], JobSettings, apart, "mm", 0.5)
assert os.environ["CUPY_NVRTC_USE_PCH"] == "1"
with standin_gpu(stages, trusted=False, cache=os.environ["CUPY_CACHE_DIR"]):
    runpy.run_module("anatomykit.gpu_setup", run_name="__main__")
"""


def split(device):
    return run_method(lambda *_: Report(), [], JobSettings(device=device), job="parts", size=10**9)


def test_every_job_with_a_cost_has_a_sample():
    assert SAMPLES.keys() == COSTS.keys()


def test_the_command_describes_a_gpu_that_passes(capsys):
    with standin_gpu(trusted=False):
        assert main(["gpu", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    expected = {"usable": True, "card": "Stand-in card", "driver": "580.65", "cuda": "13.0", "prepared": []}
    assert found.items() >= expected.items()
    assert found["job_parts"] == "not compiled; run anatomykit gpu --prepare"


def test_the_command_checks_again_a_gpu_that_was_trusted(capsys, monkeypatch):
    monkeypatch.setitem(WHOLE_KERNELS, "relax", lambda *_: None)
    with standin_gpu():
        assert main(["gpu"]) == 0
    assert "the GPU disagrees with the CPU on components and geodesics" in capsys.readouterr().out


def test_an_old_driver_is_named_with_its_card_and_cannot_be_prepared(capsys):
    with standin_machine(cuda=11080):
        assert main(["gpu"]) == 0
        assert main(["gpu", "--prepare"]) == 2
    said = capsys.readouterr()
    assert "Stand-in card" in said.out and "driver is too old" in said.out and "driver is too old" in said.err


def test_preparing_keeps_the_jobs_that_agree_and_names_the_others(capsys, monkeypatch):
    monkeypatch.setattr(preparation, "setup_command", lambda python: [python, "-c", CHILD])
    monkeypatch.setattr(preparation, "COSTS", {job: COSTS[job] for job in ("register", "parts", "fit", "clean")})
    with standin_gpu(trusted=False):
        assert main(["gpu", "--prepare", "--json"]) == 1
        assert "CUPY_NVRTC_USE_PCH" not in os.environ
        assert not is_compiled("parts")
        assert split("auto").device == "cpu"
        with pytest.raises(InputError, match=r"differs from the CPU's by 1 \(mm\)"):
            split("gpu")
    found = json.loads(capsys.readouterr().out)
    assert found["prepared"] == ["register"] and found["job_parts"].startswith("refused")
    assert sorted(found["warnings"]) == [
        "The job clean could not be prepared: its process ended with status 9.",
        "The job fit could not be prepared: out of memory.",
        "The job parts could not be prepared: the GPU's result for a sample differs from the CPU's by 1 (mm).",
    ]


def test_the_process_that_a_panel_starts_reports_why_there_is_no_gpu(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    failure = preparation.failure_of_setup(python=sys.executable)
    assert failure in ("no NVIDIA driver is installed", "the NVIDIA driver finds no card with CUDA_VISIBLE_DEVICES=''")
