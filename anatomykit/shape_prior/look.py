"""Learning the organ's look from the training images."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flattened
from anatomykit.shape_prior.augmentation import Example
from anatomykit.shape_prior.doubts import brightness
from anatomykit.shape_prior.gaps import working_copy
from anatomykit.shape_prior.grids import shares_on
from anatomykit.shape_prior.lattice import extent_of
from anatomykit.shape_prior.learning import Decoys, folds_of, learn
from anatomykit.shape_prior.locating import by_appearance
from anatomykit.shape_prior.pose import Pose
from anatomykit.shape_prior.prior import Look, Prior
from anatomykit.shape_prior.search import FAR, NEAR, from_afar, relief, seen_from, surroundings
from anatomykit.shape_prior.validation import Validation, cross_validate

#: In sizes: how much of the scan is kept round an organ, and how far from it a decoy must lie.
_KEPT_AROUND, _DECOY_GAP = 0.9, 0.55


def with_look(
    prior: Prior, masks: Sequence[Image], images: Sequence[Image], poses: list[Pose], effort: float, progress: Progress
) -> tuple[Prior, Validation]:
    """The prior with its look and weight, and how it did on the cases that it had not seen."""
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
    unseen = [dataclasses.replace(look, chains=(chain,)) for look, chain in zip(unseen, chains, strict=True)]
    tried = cross_validate(prior, unseen, folds, scans, masks, progress.part(0.88, 1))
    levels = [brightness(each.grey, each.truth.voxels > 0.5, each.pose.size) for each in examples]
    look = Look(near.mean(axis=0), far.mean(axis=0), chains, tried.bias, tried.correlation, (min(levels), max(levels)))
    return dataclasses.replace(prior, look=look, weight=tried.weight), tried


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
    shares = shares_on(grey, mask)
    level = (grey.voxels * shares).sum() / (shares.sum() + 1e-9)
    return Example(
        grey.with_voxels((grey.voxels - level) / (grey.voxels.std() + 1e-20)), grey.with_voxels(shares), pose
    )
