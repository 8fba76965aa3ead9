"""The accuracy figures of docs/methods/shape-prior.md. Each prior is tried on cases that it was not trained on."""

import argparse
import itertools
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

sys.path.append(str(Path(__file__).resolve().parents[2]))

from anatomykit.compute.progress import SILENT
from anatomykit.errors import InputError
from anatomykit.files.archives import read_archive, write_archive
from anatomykit.files.images import read_image, write_image
from anatomykit.geometry.distances import dice
from anatomykit.geometry.plane import flatten_slice, is_single_slice
from anatomykit.phantoms.organ import OrganScan, damaged
from anatomykit.shape_prior.segment.job import segment_image
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit.shape_prior.train.job import train_prior
from anatomykit.shape_prior.trained import TrainedPrior
from support.organs import ball_in, reposed, restoration_overlaps, two_kinds_of_shape
from support.shared import DATA

#: Each task's folder and label. The first ten abdomens are for training.
TASKS = {
    "hippocampus": ("hippocampus", 1),
    "slices": ("liver2d", 1),
    "liver": ("abdomen", 1),
    "spleen": ("abdomen", 4),
    "right-kidney": ("abdomen", 2),
    "left-kidney": ("abdomen", 3),
}
#: Folders of `organs`, whose labels are all learnt at once.
ORGANS = ["heart", "headneck", "prostate_mr", "prostate_us", "abdomen"]


def split(task):
    """The training and the test images' paths."""
    if task in ORGANS:
        return [sorted((DATA / "organs" / task / part).glob("*_image.nrrd")) for part in ("train", "test")]
    folder = DATA / "labelled-scans" / TASKS[task][0]
    paths = sorted(folder.glob("*_image.nrrd"))
    tests = [path for path in paths if path.name.startswith("test")] or paths[10:]
    return [path for path in paths if path not in tests], tests


def label_path(path):
    return path.with_name(path.name.replace("_image", "_label"))


def read_case(path, label):
    labels = read_image(label_path(path))[0]
    return OrganScan(read_image(path)[0], labels if label is None else labels.with_voxels(labels.voxels == label))


def case_at(path, task):
    return read_case(path, None if task in ORGANS else TASKS[task][1])


def found(prior, image, init=None, **settings):
    return labelled(prior, image, init, **settings) > 0


def labelled(prior, image, init=None, **settings):
    """A refusal counts as an empty map."""
    try:
        return segment_image(prior, image, init, SegmentSettings(device="cpu", **settings), SILENT).labels.voxels
    except InputError:
        return np.zeros(image.voxels.shape, bool)


def hausdorff_95(mask, truth):
    """The 95th percentile of the distances between the two boundaries, taken both ways, in millimetres."""

    def boundary(image):
        padded, halves = np.pad(image.voxels, 1), np.eye(image.ndim) / 2 - 1
        return image.to_world(np.vstack([np.argwhere(np.diff(padded, axis=a)) + halves[a] for a in range(image.ndim)]))

    if not mask.any():
        return np.inf
    first, second = boundary(flatten_slice(truth.with_voxels(mask))), boundary(flatten_slice(truth))
    return np.percentile([*cKDTree(first).query(second)[0], *cKDTree(second).query(first)[0]], 95)


def edge_level(case):
    """How far up the organ's edge its label was drawn in the slices: 0 at the grey outside, and 1 at that inside."""
    grey, cross = case.image.voxels, ndimage.generate_binary_structure(2, 1)[None]
    smaller, larger = (
        [change(case.truth.voxels, cross, steps) for steps in (1, 2)]
        for change in (ndimage.binary_erosion, ndimage.binary_dilation)
    )
    nested = [*smaller[::-1], case.truth.voxels, *larger]
    inside, *edge, outside = (np.median(grey[outer & ~inner]) for inner, outer in itertools.pairwise(nested))
    return round(float((np.mean(edge) - outside) / (inside - outside)), 2)


def figures_of(prior, case, seed, is_guided=False):
    random, is_flat = np.random.default_rng(seed), is_single_slice(case.image)
    angle, shift = random.uniform(20, 35) * (-1) ** seed, random.uniform(-0.08, 0.08, 3) * [1, 1, 0]
    with_damage = OrganScan(damaged(case, ("fence", "band")[seed % 2], seed), case.truth)
    variants = {"damaged": with_damage, "rotated": reposed(case, (0, 0, angle), shift)}
    variants["damaged, then rotated"] = reposed(with_damage, (0, 0, angle), shift)
    if not is_flat:
        variants["tilted"] = reposed(case, 20 * np.eye(3)[seed % 2], shift)

    def mask_of(each):
        return found(prior, each.image, ball_in(each, 15) if is_guided else None)

    mask = mask_of(case)
    figures = {"Dice": dice(mask, case.truth.voxels), "HD95": hausdorff_95(mask, case.truth)}
    figures |= {name: dice(mask_of(each), each.truth.voxels) for name, each in variants.items()}
    copy, shrunk = (mask_of(reposed(case, (0, 0, 8), shift / 4, volume)).sum() for volume in (1, 0.95))
    return figures | {
        "volume bias %": 100 * (mask.sum() / case.truth.voxels.sum() - 1),
        "re-posed volume change %": 100 * abs(copy / max(mask.sum(), 1) - 1),
        "5% shrinkage read as %": 100 * (1 - shrunk / max(copy, 1)),
    }


def print_means(title, rows):
    means = ", ".join(f"{name} {np.mean([row[name] for row in rows]):.3f}" for name in rows[0])
    print(f"{title}: {means}; worst Dice {min(row['Dice'] for row in rows):.3f}", flush=True)


def print_peers(task):
    from benchmarks.peers.shape_prior import chan_vese, elastix_atlases

    (training, tests), label, rows = split(task), TASKS[task][1], {}
    labels = list(map(label_path, training))
    with tempfile.TemporaryDirectory() as folder:
        output, init = Path(folder) / "found.nrrd", Path(folder) / "ball.nrrd"
        peers = {"Chan-Vese": lambda path: chan_vese(labels, path, output, label, init if "kidney" in task else None)}
        if task == "hippocampus":
            peers["elastix"] = lambda path: elastix_atlases(labels, training, path, output, label)
        for name, peer in peers.items():
            for path in tests:
                case = case_at(path, task)
                write_image(init, case.truth.with_voxels(ball_in(case, 15).voxels.view(np.uint8)), 3)
                peer(path)
                rows.setdefault(name, []).append({"Dice": dice(read_image(output)[0].voxels > 0, case.truth.voxels)})
            print_means(f"  {name}", rows[name])


def trained_on(task, effort, kept=None):
    """The prior, from the folder `kept` if it is there."""
    path = kept and kept / f"{task}-{effort:g}.npz"
    if path and path.exists():
        print(f"{task}: {path}")
        return TrainedPrior.from_archive(read_archive(path))
    cases, start = [case_at(path, task) for path in split(task)[0]], time.process_time()
    images, settings = [case.image for case in cases], TrainSettings(effort=effort)
    training = train_prior([case.truth for case in cases], images, settings, SILENT)
    print(f"{task}: trained in {time.process_time() - start:.0f} CPU s", *training.warnings)
    for figure in "cross_validated_dice", "cross_validated_volume_error_percent":
        print(f"  {figure}:", np.round([row[figure] for row in training.figures["labels"]], 3), flush=True)
    if path:
        write_archive(path, training.prior.to_archive())
    return training.prior


def with_oblique_band(case, seed):
    """A blank band, 15 mm wide, through the labels' centroid at a random angle."""
    points = case.image.to_world(np.moveaxis(np.indices(case.image.voxels.shape, float), 0, -1))
    normal = np.random.default_rng(seed).normal(size=3)
    heights = (points - points[case.truth.voxels > 0].mean(axis=0)) @ normal / np.linalg.norm(normal)
    return OrganScan(case.image.with_voxels(np.where(np.abs(heights) < 7.5, 0, case.image.voxels)), case.truth)


def label_scores(prior, cases):
    """The Dice, and the fraction by which the volume is too large, each (cases, labels)."""
    results = [(labelled(prior, case.image), case.truth.voxels) for case in cases]
    masks = [[(result == each.value, truth == each.value) for each in prior.structures] for result, truth in results]
    scores = [[(dice(result, truth), result.sum() / truth.sum() - 1) for result, truth in row] for row in masks]
    return np.moveaxis(scores, -1, 0)


def print_organs(task, prior):
    cases, start = [case_at(path, task) for path in split(task)[1]], time.process_time()
    overlaps, errors = label_scores(prior, cases)
    print(f"  {(time.process_time() - start) / len(cases):.2f} CPU s a scan")
    print(f"  Dice {overlaps.mean():.3f}", overlaps.mean(axis=0).round(3), f"worst {overlaps.mean(axis=1).min():.3f}")
    print("  median volume error %", (100 * np.median(np.abs(errors), axis=0)).round(1))
    print("  median volume bias %", (100 * np.median(errors, axis=0)).round(1), flush=True)
    if task == "heart":
        banded = [with_oblique_band(case, seed) for seed, case in enumerate(cases)]
        print(f"  Dice with a blank band {label_scores(prior, banded)[0].mean():.3f}", flush=True)


def print_task(task, prior):
    cases = [case_at(path, task) for path in split(task)[1]]
    print_means("  default", [figures_of(prior, case, seed) for seed, case in enumerate(cases)])
    shapes_only = TrainedPrior(prior.structures, prior.shapes)
    if "kidney" in task:
        for name, paths in zip(("training", "test"), split(task), strict=True):
            print(f"  edge level of the {name} labels:", sorted(edge_level(case_at(path, task)) for path in paths))
        print_means("  labels only", [figures_of(shapes_only, case, seed, True) for seed, case in enumerate(cases)])
    else:
        print_means("  labels only", [{"Dice": dice(found(shapes_only, c.image), c.truth.voxels)} for c in cases])
    print_means(
        "  published", [{"Dice": dice(found(prior, c.image, method="published"), c.truth.voxels)} for c in cases]
    )
    print("  left-out shapes restored:", restoration_overlaps(prior.shapes[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=[*ORGANS, *TASKS], default=[*ORGANS, *TASKS])
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which the priors are kept for the next run")
    parser.add_argument("--peer", action="store_true", help="add Chan-Vese, and elastix on the hippocampus")
    parser.add_argument("--batched", action="store_true", help="train in a GPU's steps, though on the CPU")
    arguments = parser.parse_args()
    if arguments.batched:
        mock.patch("anatomykit.shape_prior.train.pipeline.on_device", return_value=True).start()
    if not DATA.is_dir():
        raise SystemExit("The reference data is not at ../shared/data.")
    for task in arguments.tasks:
        (print_organs if task in ORGANS else print_task)(task, trained_on(task, arguments.effort, arguments.keep))
        if arguments.peer and task in TASKS:
            print_peers(task)
    prior = train_prior(two_kinds_of_shape(24), None, TrainSettings(), SILENT).prior
    print("two kinds of shape, restored:", restoration_overlaps(prior.shapes[0]))


if __name__ == "__main__":
    main()
