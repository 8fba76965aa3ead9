"""Fitting the cascade of classifiers.

Each stage is a team with one member for each fold of the scans, which never sees that fold. So a stage learns from the
mistakes that the one before it makes on unseen people, and the same members give the cross-validated Dice.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.image import Image
from anatomykit.shape_prior import network
from anatomykit.shape_prior.augmentation import Example, bent, jittered, noise_for, spoilt
from anatomykit.shape_prior.cascade import STAGES, Belief, classified, features_at
from anatomykit.shape_prior.lattice import like
from anatomykit.shape_prior.network import Network
from anatomykit.shape_prior.pose import Pose
from anatomykit.shape_prior.prior import Prior

_STAGE = "Learning the organ's look"
#: All at an effort of 1. A view is one training scan, bent and spoilt in one way; they are counted by dimension.
_FOLDS = 6
_VIEWS = {2: 900, 3: 180}
_ROWS = 320_000
_STEPS = 600
_BENT_SHARE, _DECOY_SHARE = 0.7, 0.3

#: Rows of features, their targets, and the fold that they come from.
_Lesson: TypeAlias = tuple[Array, Array, int]


@dataclass(frozen=True, eq=False)
class Decoys:
    """A whole scan, coarse, and the poses in it that look most like the organ and are not."""

    scan: Image
    poses: list[Pose]


@dataclass(eq=False)
class _View:
    """A scan is bent and spoilt afresh from `seed` at each stage, which needs less memory than keeping it."""

    index: int
    seed: int
    start: Pose | Belief | None = None


def folds_of(count: int, effort: float) -> Array:
    """Neighbours share a fold, since files next to each other are often of one person."""
    return np.arange(count) * min(int(np.clip(_FOLDS * effort**0.5, 2, _FOLDS)), count) // count


def learn(
    prior: Prior, examples: Sequence[Example], decoys: Sequence[Decoys], effort: float, progress: Progress
) -> tuple[tuple[Network, ...], ...]:
    """For each fold, the chain of networks that has not seen it."""
    scales, mean_shape, folds = prior.scales, prior.mean_shape, folds_of(len(examples), effort).tolist()
    xp, count = namespace(mean_shape.voxels), max(int(_VIEWS[prior.dimension] * effort), len(examples))
    noise, rows_each = noise_for(examples), int(_ROWS * effort**0.5) // count
    teams: list[list[Network]] = []

    def lessons_from(view: _View, stage: int, part: Progress) -> list[_Lesson]:
        part(_STAGE, view.seed / count)
        example, fold, random = examples[view.index], folds[view.index], np.random.default_rng(view.seed)
        if random.random() < _BENT_SHARE:
            example = bent(example, random)
        first = jittered(example.pose, random)
        view.start = view.start or first
        scan = spoilt(example, noise, random)
        if stage:
            features = features_at(scan, view.start, stage - 1, scales, mean_shape)
            view.start = scales.followed(classified(features, teams[-1][fold])[0])
        features = features_at(scan, view.start, stage, scales, mean_shape)
        voxels = _some(features.band, rows_each, random)
        shares = like(example.truth, features.patch.grey).ravel()[voxels][:, None]
        if stage:
            return [(features.rows(voxels), shares, fold)]
        lessons = [(features.rows(voxels), xp.concatenate([shares, xp.ones_like(shares)], axis=1), fold)]
        if poses := decoys[view.index].poses:
            pose = jittered(poses[view.seed // len(examples) % len(poses)], random)
            features = features_at(decoys[view.index].scan, pose, 0, scales, mean_shape)
            voxels = _some(features.band, int(_DECOY_SHARE * rows_each), random)
            absent = xp.zeros((len(voxels), 1), xp.float32) + xp.asarray([np.nan, 0], dtype=xp.float32)
            lessons.append((features.rows(voxels), absent, fold))
        return lessons

    views = [_View(seed % len(examples), seed) for seed in range(count)]
    for stage in range(STAGES):
        part = progress.part(stage / STAGES, (stage + 1) / STAGES)
        found = map_on_cores(functools.partial(lessons_from, stage=stage, part=part.part(0, 0.6)), views, noise)
        lessons = [lesson for group in found for lesson in group]
        teams.append(_team(lessons, max(folds) + 1, int(_STEPS * effort**0.5), part.part(0.6, 1)))
    return tuple(zip(*teams, strict=True))


def _some(band: Array, count: int, random: np.random.Generator) -> Array:
    return band[namespace(band).asarray(np.sort(random.integers(len(band), size=count)))] if len(band) else band


def _team(lessons: list[_Lesson], folds: int, steps: int, progress: Progress) -> list[Network]:
    xp = namespace(lessons[0][0])
    rows, targets = (xp.concatenate([lesson[part] for lesson in lessons]) for part in (0, 1))
    fold_of_row = np.repeat([lesson[2] for lesson in lessons], [len(lesson[0]) for lesson in lessons])
    whitening = network.whitening(rows)
    rows = Network((whitening,))(rows)

    def member(fold: int) -> Network:
        chosen = np.flatnonzero(fold_of_row != fold)
        fitted = network.fit(rows, targets, chosen, steps, fold, lambda done: progress(_STAGE, (fold + done) / folds))
        return network.after(whitening, fitted)

    return map_on_cores(member, range(folds), rows)
