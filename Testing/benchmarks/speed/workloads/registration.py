"""Pairs of the shared scans, on their own grids and on coarser and finer ones."""

import numpy as np
import SimpleITK as sitk

from benchmarks.quality.deformable_cases import pair_stems
from benchmarks.quality.registration_cases import displace
from benchmarks.quality.registration_scans import head_ct, shared
from benchmarks.speed import SEED
from benchmarks.speed.races import Race, Workload, regridded, rescaled, run_command, voxel_count, written

_FACTORS = 0.25, 1, 10
#: Degrees and millimetres, within the peer's reach.
_LARGEST_MOTION = 15, 10


def _paths(folder, name, pair):
    return [
        written(folder / f"{name}-{role}.nrrd", image) for role, image in zip(("fixed", "moving"), pair, strict=True)
    ]


def _moved(fixed, moving, random):
    return fixed, displace(fixed, moving, _LARGEST_MOTION, False, random)[0]


def rigid(folder, size):
    random, output = np.random.default_rng(SEED), folder / "transform.tfm"
    names = ("icbm152_t1", "icbm152_t2"), ("icbm152_pd", "template_pet"), ("thigh_ct", "thigh_pet")
    pairs = [*(map(shared, pair) for pair in names), (shared("rire_t1"), head_ct("rire_t1", random))]
    pairs = [[rescaled(image, _FACTORS[size]) for image in _moved(*pair, random)] for pair in pairs]
    files = [_paths(folder, f"{size}-{number}", pair) for number, pair in enumerate(pairs)]
    races = [Race(("register", *paths, "-o", output), (*paths, output)) for paths in files]
    return voxel_count([image for pair in pairs for image in pair]), races


def whole_cts(folder, size):
    """The last are 512 x 512 x 900."""
    scan, sides = shared("thigh_ct"), ((128, 128, 225), (256, 256, 360), (512, 512, 900))[size]
    pair = _moved(*[regridded(sitk.Cast(scan, sitk.sitkInt16), sides)] * 2, np.random.default_rng(SEED))
    return voxel_count(pair), [Race(("register", *_paths(folder, size, pair), "-o", folder / "transform.tfm"))]


def deformable(folder, size):
    """Two people's brains."""
    pair = [rescaled(sitk.ReadImage(f"{stem}_image.nrrd"), _FACTORS[size]) for stem in pair_stems("Brains", True)[1]]
    paths = _paths(folder, size, pair)
    ours = "register", *paths, "--model", "deformable", "-o", folder / f"{size}.h5"
    return voxel_count(pair), [Race(ours, (*paths, folder / "ants"))]


def apply(folder, size):
    description, (race,) = deformable(folder, size)
    run_command(*race.ours)
    (fixed, moving, _), warp = race.theirs, race.ours[-1]
    return description, [Race(("apply", warp, moving, "--reference", fixed, "-o", folder / "carried.nrrd"))]


WORKLOADS = {
    "register": Workload(rigid, ("registration", "simpleitk")),
    "register-ct": Workload(whole_cts),
    "deformable": Workload(deformable, ("registration", "ants_syn")),
    "apply": Workload(apply),
}
