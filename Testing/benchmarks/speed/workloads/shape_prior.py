"""A prior of the liver, from the shared abdominal MRI."""

import SimpleITK as sitk

from benchmarks.speed.races import Race, Workload, rescaled, run_command, voxel_count, written
from support.shared import DATA

_TASK = DATA / "organs" / "abdomen"
_FACTORS = 0.25, 1, 10


def _files(kind, part="train"):
    return sorted((_TASK / part).glob(f"*_{kind}.nrrd"))


def _training(labels, images, output, *options):
    return "prior", "train", *labels, "--images", *images, "--label", 1, *options, "-o", output


def train(folder, size):
    """The ten scans on coarser and finer grids. The steps of training take the same time on each, so they are few."""
    files = {}
    for kind, interpolator in ("label", sitk.sitkNearestNeighbor), ("image", sitk.sitkLinear):
        images = {path.name: rescaled(sitk.ReadImage(path), _FACTORS[size], interpolator) for path in _files(kind)}
        files[kind] = [written(folder / f"{size}-{name}", image) for name, image in images.items()]
    race = Race(_training(*files.values(), folder / "prior.npz", "--effort", 0.1))
    return f"10 scans of {voxel_count(images.values())}, effort 0.1", [race]


def segment(folder, size):
    prior, output = folder / "prior.npz", folder / "label.nrrd"
    if not prior.exists():
        run_command(*_training(_files("label"), _files("image"), prior))
    image = rescaled(sitk.ReadImage(_files("image", "test")[0]), _FACTORS[size])
    scan = written(folder / f"{size}.nrrd", image)
    race = Race(("prior", "segment", prior, scan, "-o", output), (_files("label"), _files("image"), scan, output))
    return voxel_count([image]), [race]


WORKLOADS = {"train": Workload(train), "segment": Workload(segment, ("shape_prior", "elastix_atlases"))}
