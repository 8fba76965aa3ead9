"""Which device will finish a job sooner. docs/gpu.md says where each figure comes from."""

from typing import NamedTuple


class Cost(NamedTuple):
    """Seconds for a job of `size`: on the CPU, on a GPU that has run it before, and to compile its kernels."""

    size: int
    unit: str
    cpu: float
    gpu: float
    compiling: float


#: The CPU's times were measured on two cores. The others are predictions, at the slower of an H100's rates.
COSTS = {
    "train": Cost(100, "percent of the default training", cpu=160, gpu=37, compiling=57),
    "deformable": Cost(33_500_000, "voxels in both images", cpu=3.2, gpu=1.3, compiling=32),
    "build": Cost(146_000, "template vertices over all meshes", cpu=1.5, gpu=0.46, compiling=47),
    "clean": Cost(10_000_000, "points", cpu=6.9, gpu=0.89, compiling=43),
    "parts": Cost(1_000_000, "faces", cpu=2.2, gpu=0.72, compiling=32),
    "fit": Cost(200, "points", cpu=0.057, gpu=0.28, compiling=51),
    "register": Cost(33_500_000, "voxels in both images", cpu=0.12, gpu=0.28, compiling=11),
    "segment": Cost(105_000_000, "voxels", cpu=0.47, gpu=0.23, compiling=44),
}
#: Estimated seconds to start CuPy and load kernels in a new process, and to check a GPU with nothing compiled.
STARTING, CHECKING = 2.0, 30.0


def gpu_is_sooner(job: str, size: int, *, started: bool, compiled: bool, checked: bool) -> bool:
    """A small job makes as many launches as a large one, and no size is credited with a greater gain than was seen."""
    if not job:
        return False
    cost = COSTS[job]
    scale = size / cost.size
    waiting = STARTING * (not started) + cost.compiling * (not compiled) + CHECKING * (not checked)
    return waiting + cost.gpu * max(scale, 1) < cost.cpu * scale


def gains_from(job: str) -> float | None:
    """The size above which a new process finishes a compiled job sooner on the GPU; None if there is none."""
    cost = COSTS[job]
    if cost.gpu >= cost.cpu:
        return None
    return cost.size * max((STARTING + cost.gpu) / cost.cpu, STARTING / (cost.cpu - cost.gpu))
