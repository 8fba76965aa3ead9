"""Priors of the liver and the hippocampus, from the shared MRI."""

import SimpleITK as sitk

from benchmarks.quality.shape_prior import label_path, split
from benchmarks.speed.races import Race, Workload, rescaled, run_command, voxel_count, written
from support.shared import DATA

_TASK = DATA / "organs" / "abdomen"
_FACTORS = 0.25, 1, 10


def _files(kind):
    return sorted((_TASK / "train").glob(f"*_{kind}.nrrd"))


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
    """The smallest is a hippocampus, whose network is as large at any effort."""
    (images, tests), output = split("abdomen" if size else "hippocampus"), folder / "label.nrrd"
    labels, prior = list(map(label_path, images)), folder / ("prior.npz" if size else "small.npz")
    if not prior.exists():
        run_command(*_training(labels, images, prior, "--effort", 1 if size else 0.05))
    image = rescaled(sitk.ReadImage(tests[0]), _FACTORS[size or 1])
    scan = written(folder / f"{size}.nrrd", image)
    return voxel_count([image]), [Race(("prior", "segment", prior, scan, "-o", output), (labels, images, scan, output))]


WORKLOADS = {"train": Workload(train), "segment": Workload(segment, ("shape_prior", "elastix_atlases"))}
