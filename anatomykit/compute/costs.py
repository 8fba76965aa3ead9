"""Which device will finish a job sooner. docs/gpu.md says where each figure comes from."""

from typing import NamedTuple


class Cost(NamedTuple):
    """Seconds for a job of `size`: on the CPU, on a GPU that has run it before, and to compile its kernels."""

    size: int
    unit: str
    cpu: float
    gpu: float
    compiling: float


COSTS = {
    # Timed on an H100 and its host. The GPU's time for parts has the host stages added, which that run cut short.
    "build": Cost(146_000, "template vertices over all meshes", cpu=2.74, gpu=0.625, compiling=49),
    "fit": Cost(200, "points", cpu=0.070, gpu=0.160, compiling=54),
    "register": Cost(33_500_000, "voxels in both images", cpu=0.227, gpu=0.234, compiling=15),
    "deformable": Cost(33_500_000, "voxels in both images", cpu=4, gpu=1, compiling=40),
    "parts": Cost(1_000_000, "faces", cpu=4.13, gpu=1.2, compiling=32),
    # Estimated from their operations and transfers, at that H100's rates.
    "clean": Cost(10_000_000, "points", cpu=2.0, gpu=0.55, compiling=90),
    "segment": Cost(105_000_000, "voxels", cpu=0.16, gpu=0.25, compiling=90),
    "train": Cost(5, "scans", cpu=3.2, gpu=33, compiling=81),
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
