"""Each job beside its peer on the real data at ../shared/data, files read and written."""

import contextlib
import time
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from anatomykit.files.polymeshes import write_polymesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.phantoms.bones import probe
from benchmarks.quality import registration_cases, shape_model
from benchmarks.speed import SEED
from benchmarks.speed.cpu import apart, medians
from benchmarks.speed.workloads import MOTION, peer, run_command
from support import princeton
from support.shared import DATA

_ENOUGH_SECONDS = 0.25


class Race(NamedTuple):
    """`theirs` is the peer's module and function, and its arguments."""

    ours: tuple
    theirs: tuple


def measure(job, root):
    """Sums over the cases, and the spread of the peer's time over ours, without those that the peer gives up on."""
    (folder := root / f"real-{job}").mkdir(parents=True, exist_ok=True)
    races = apart(REAL_JOBS[job], folder)
    ours = np.array(apart(_times, run_command, [race.ours for race in races]))
    theirs = np.array(apart(_times, _run_peer, [race.theirs for race in races]))
    ours, theirs = ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)]
    least, median, most = np.percentile(theirs / ours, [0, 50, 100])
    sums = {"files_s": ours.sum(), "peer_s": theirs.sum(), "ratio": theirs.sum() / ours.sum()}
    return {"job": job, "cases": len(ours), **sums, "least": least, "median": median, "most": most}


def _times(function, calls):
    def run(arguments):
        started = time.perf_counter()
        function(*arguments)
        return {"seconds": time.perf_counter() - started}

    def seconds(arguments):
        with contextlib.suppress(_PeerGaveUp):
            return medians(lambda: run(arguments), _ENOUGH_SECONDS)["seconds"]
        return np.nan

    seconds(calls[0])  # Imports are no part of these times.
    return [seconds(arguments) for arguments in calls]


class _PeerGaveUp(Exception):
    pass


def _run_peer(package, function, *arguments):
    try:
        peer(package, function)(*arguments)
    except RuntimeError as error:  # SimpleITK, when the images slide apart.
        raise _PeerGaveUp from error


def _written(path, polymesh):
    write_polymesh(path, polymesh)
    return path


def _build(folder):
    training, _ = shape_model.split("femurs", shape_model.FOLDS[-1])
    paths = [_written(folder / f"{bone.name}.ply", PolyMesh.of_mesh(bone)) for bone in training]
    ours = "model", "build", *paths, "-o", folder / "ours.npz"
    return [Race(ours, ("shape_model", "build", paths, folder / "theirs.npz"))]


def _fit(folder):
    (building,) = _build(folder)
    run_command(*building.ours)
    _run_peer(*building.theirs)
    races, output = [], folder / "fitted.ply"
    for bone in shape_model.split("femurs", shape_model.FOLDS[-1])[1]:
        for count in 50, 100, 200:
            probed = PolyMesh(MOTION.apply(probe(bone, count, shape_model.NOISE, SEED)))
            points = _written(folder / f"{bone.name}-{count}.ply", probed)
            ours = "model", "fit", building.ours[-1], points, "-o", output
            races.append(Race(ours, ("shape_model", "fit", building.theirs[-1], points, output)))
    return races


def _clean(folder):
    races, output = [], folder / "clean.ply"
    for path in sorted((DATA / "point-clouds").glob("*.npz")):
        with np.load(path) as data:
            if "xyz" in data:
                cloud = PolyMesh(data["xyz"], point_data={"RGB": data["rgb"]} if "rgb" in data else {})
                scan = _written(folder / f"{path.stem}.ply", cloud)
                races.append(Race(("clean", scan, "-o", output), ("cleaning", "statistical_filter", scan, output)))
    return races


def _register(folder):
    races, output = [], folder / "transform.tfm"
    for number, case in enumerate(registration_cases.cases(SEED)):
        if case.fixed.GetDimension() == 3:
            paths = [folder / f"{number}-{role}.nrrd" for role in ("fixed", "moving")]
            for image, path in zip((case.fixed, case.moving), paths, strict=True):
                sitk.WriteImage(image, str(path))
            races.append(Race(("register", *paths, "-o", output), ("registration", "simpleitk", *paths, output)))
    return races


def _parts(folder):
    races, output = [], folder / "parts.seg"
    for path in princeton.shared_paths():
        mesh = _written(folder / f"{path.stem}.ply", PolyMesh.of_mesh(princeton.read_shared(path).mesh))
        races.append(Race(("parts", mesh, "-o", output), ("parts", "shape_diameter", mesh, output)))
    return races


REAL_JOBS = {"build": _build, "fit": _fit, "clean": _clean, "register": _register, "parts": _parts}
