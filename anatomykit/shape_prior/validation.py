"""Learning the organ's look from the images, and trying it on the people whom each fold left out."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened
from anatomykit.shape_prior.augmentation import Example
from anatomykit.shape_prior.doubts import NotFound, brightness
from anatomykit.shape_prior.gaps import working_copy
from anatomykit.shape_prior.grids import cropped
from anatomykit.shape_prior.lattice import extent_of
from anatomykit.shape_prior.learning import Decoys, folds_of, learn
from anatomykit.shape_prior.locating import by_appearance
from anatomykit.shape_prior.pose import Pose
from anatomykit.shape_prior.prior import Look, Prior
from anatomykit.shape_prior.recognition import recognise
from anatomykit.shape_prior.search import FAR, NEAR, from_afar, relief, seen_from, surroundings
from anatomykit.shape_prior.settings import SegmentSettings
from anatomykit.shape_prior.settling import ShapeTerm

_WEIGHTS = (0.05, 0.1, 0.2, 0.3, 0.5)
_BIASES = tuple(step / 10 for step in range(-6, 7))
_MOST_TRIED = 36
_CASES_FOR_HALF_BELIEF = 15
#: In sizes: how much of the scan is kept round an organ, and how far from it a decoy must lie.
_KEPT_AROUND, _DECOY_GAP = 0.9, 0.55


def with_look(
    prior: Prior, masks: Sequence[Image], images: Sequence[Image], poses: list[Pose], effort: float, progress: Progress
) -> tuple[Prior, dict[int, float]]:
    """The prior with its look and weight, and the cross-validated Dice of the cases that were tried, by index."""
    xp, count, folds = namespace(prior.shapes), len(masks), folds_of(len(masks), effort)

    def prepared(index: int) -> Image:
        progress("Reading the organ's look", 0.03 * index / count)
        return working_copy(flattened(images[index]), prior.scales.finest)

    scans = map_on_cores(prepared, range(count), prior.shapes)
    poses, near, far = _appearances(prior, scans, poses)
    examples = [_example(prior, *case) for case in zip(scans, masks, poses, strict=True)]
    unseen = []
    for fold in range(folds.max() + 1):
        kept = xp.asarray(np.flatnonzero(folds != fold))
        unseen.append(Look(near[kept].mean(axis=0), far[kept].mean(axis=0)))

    def decoys_in(index: int) -> Decoys:
        progress("Reading the organ's look", 0.03 + 0.05 * index / count)
        found = [each.pose for each in by_appearance(prior, unseen[folds[index]], scans[index], None, SILENT)]
        gaps = [np.linalg.norm(pose.centre - poses[index].centre) / poses[index].size for pose in found]
        return Decoys(scans[index], [pose for pose, gap in zip(found, gaps, strict=True) if gap > _DECOY_GAP])

    chains = learn(prior, examples, map_on_cores(decoys_in, range(count), near), effort, progress.part(0.08, 0.88))
    terms = [ShapeTerm(prior, SegmentSettings(), np.flatnonzero(folds != fold)) for fold in range(len(unseen))]

    def trial(index: int) -> tuple[float, Array, Array]:
        """The correlation, and for each weight and bias the Dice and the ratio of volumes."""
        progress("Cross-validating", 0.88 + 0.12 * index / count)
        fold = int(folds[index])
        found = recognise(prior, dataclasses.replace(unseen[fold], chains=(chains[fold],)), scans[index], None, SILENT)
        try:
            likely = terms[fold].likely(found.belief)
        except NotFound:
            nothing = np.zeros((len(_WEIGHTS), len(_BIASES)))
            return found.correlation, nothing, nothing
        grid = found.belief.odds
        truth = _shares(masks[index], grid) > 0.5
        rests = xp.stack([terms[fold].rest(grid.voxels, likely, weight).odds.voxels.ravel() for weight in _WEIGHTS])
        is_near = rests.max(axis=0) > -max(_BIASES)
        inside = rests[:, None, is_near] > -xp.asarray(_BIASES, dtype=xp.float32)[:, None]
        sizes, shared = download((inside.sum(axis=-1), inside[..., truth.ravel()[is_near]].sum(axis=-1)))
        true_size = poses[index].size ** prior.dimension / grid.voxel_volume
        return found.correlation, np.minimum(2 * shared / (sizes + true_size), 1), sizes / true_size

    tried = range(0, count, -(-count // _MOST_TRIED))
    correlations, overlaps, volumes = map(np.array, zip(*map_on_cores(trial, tried, near), strict=True))
    # A case that was missed outright says nothing about where the boundary lies.
    best = overlaps.max(axis=(1, 2))
    found = best >= 0.9 * np.median(best)
    biases = np.abs(volumes[found].mean(axis=0) - 1).argmin(axis=1)
    calibrated = overlaps[:, np.arange(len(_WEIGHTS)), biases]
    weight = int(calibrated[found].mean(axis=0).argmax())
    levels = [brightness(each.grey, each.truth.voxels > 0.5, each.pose.size) for each in examples]
    # Few cases say little about a bias, so it is believed in proportion to their number.
    bias = _BIASES[biases[weight]] * float(found.sum() / (found.sum() + _CASES_FOR_HALF_BELIEF))
    calibration = bias, float(np.median(correlations)), (min(levels), max(levels))
    look = Look(near.mean(axis=0), far.mean(axis=0), chains, *calibration)
    scores = dict(zip(tried, calibrated[:, weight].tolist(), strict=True))
    return dataclasses.replace(prior, look=look, weight=_WEIGHTS[weight]), scores


def _appearances(prior: Prior, scans: list[Image], poses: list[Pose]) -> tuple[list[Pose], Array, Array]:
    """Each scan's pose, and its near and far appearance under it.

    People mostly lie alike in a scanner, which is then a better guide to the turn than an organ's shape is. Each scan
    takes whichever of the two makes it more like the rest.
    """
    xp, reliefs = namespace(prior.shapes), [relief(scan, prior.usual_size) for scan in scans]
    near_grid, far_grid = (surroundings(prior.mean_shape, view) for view in (NEAR, FAR))
    options = [[pose.turned(np.eye(prior.dimension)) for pose in poses], poses]
    # A large organ does not lie in a body that much larger.
    far = xp.stack(
        [
            xp.stack(
                [
                    seen_from(
                        dataclasses.replace(pose, size=(pose.size * prior.usual_size) ** 0.5),
                        from_afar(image),
                        far_grid,
                    )
                    for pose, image in zip(option, reliefs, strict=True)
                ]
            )
            for option in options
        ]
    )
    rows = far.reshape(2, len(scans), -1)
    sums = rows.sum(axis=1)
    usual = int((sums * sums).sum(axis=1).argmax())
    likeness = download((rows * (sums[usual] - rows[usual])).sum(axis=-1))
    choices = np.where(likeness[1 - usual] > 1.25 * likeness[usual], 1 - usual, usual).tolist()
    poses = [options[choice][index] for index, choice in enumerate(choices)]
    near = [seen_from(pose, image, near_grid) for pose, image in zip(poses, reliefs, strict=True)]
    return poses, xp.stack(near), xp.stack([far[choice, index] for index, choice in enumerate(choices)])


def _example(prior: Prior, scan: Image, mask: Image, pose: Pose) -> Example:
    grey = prior.scales.window(scan, extent_of(flattened(mask)), prior.scales.finest, _KEPT_AROUND * pose.size)
    shares = _shares(mask, grey)
    level = (grey.voxels * shares).sum() / (shares.sum() + 1e-9)
    return Example(
        grey.with_voxels((grey.voxels - level) / (grey.voxels.std() + 1e-20)), grey.with_voxels(shares), pose
    )


def _shares(mask: Image, grid: Image) -> Array:
    """Each voxel's share of a mask that may lie on any other grid."""
    box = cropped(flattened(mask))
    return box.with_voxels(box.voxels.view(np.uint8)).resampled(grid.affine, grid.voxels.shape, outside=0).voxels
