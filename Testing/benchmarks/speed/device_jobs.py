"""The jobs as methods on arrays, which need no VTK, ITK or files: at `full` size, or as a GPU is prepared with."""

import functools

import numpy as np

from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.gpu_setup.samples import SAMPLES
from anatomykit.phantoms import organ
from benchmarks.speed import SEED


def whole_scan():
    voxels = organ.organ_scan(SEED - 1, spacing=1.0).image.voxels
    margins = [
        ((side - now) // 2, (side - now + 1) // 2) for side, now in zip((400, 512, 512), voxels.shape, strict=True)
    ]
    return Image(np.pad(voxels.astype(np.int16), margins), axis_aligned(np.ones(3), np.zeros(3)))


_MODEL = {"meshes": 30, "step": 3.0, "template_step": 4.0}
_PRIOR = {"scans": 10, "spacing": 2.0, "effort": 0.1}
_FULL = {
    "build": _MODEL,
    "fit": _MODEL,
    "train": {**_PRIOR, "effort": 1},
    "segment": _PRIOR,
    "clean": {"points": 10_000_000},
    "register": {"side": 256},
    "deformable": {"side": 256},
    "parts": {"faces": 1_000_000},
}
_SEARCH_STAGES = {"thumbnails", "k-means tilt", "sample points", "pose steps"}
#: Where each job may download what grows with its input.
HOST_STAGES = {
    "build": {"small sets"},
    "fit": set(),
    "train": {"pairing", "kernel PCA", "landmarks"},
    "segment": {"gaps"},
    "clean": {"grid size", "camera", "deciding"},
    "register": _SEARCH_STAGES,
    "deformable": _SEARCH_STAGES,
    "parts": {"patches", "minimum cut"},
}


def device_job(name, full):
    if not full:
        return SAMPLES[name]()
    return SAMPLES[name](**_FULL[name], **({"image": whole_scan()} if name == "segment" else {}))


DEVICE_JOBS = {name: functools.partial(device_job, name) for name in SAMPLES}
