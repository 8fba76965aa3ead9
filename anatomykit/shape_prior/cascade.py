"""The learnt region term: classifiers from coarse to fine, each told what the one before it found."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, download, namespace
from anatomykit.compute.batches import each_batch
from anatomykit.compute.fusion import fused
from anatomykit.geometry.image import Image
from anatomykit.geometry.vectors import apply_affine
from anatomykit.shape_prior.features import PLACED_STAGES, REACH, Features, Patch
from anatomykit.shape_prior.lattice import Grid, extent_of, grid_around, like, regridded
from anatomykit.shape_prior.network import Team
from anatomykit.shape_prior.pose import Pose, unturned_pose
from anatomykit.shape_prior.region import probability

#: Cells to the organ's size at each stage, by dimension. No stage is finer than the training scans.
_ACROSS = {2: (12, 28, 64), 3: (9, 20, 48)}
STAGES = 3
#: The log-odds of a voxel that is not in doubt.
CERTAIN = 8.0
#: Interpolated log-odds beyond these are believed.
_CLEAR = 3.0
_LEVEL_PROBES = {2: 40, 3: 13}
#: The numbers in play for each voxel that is classified.
_ROW_WIDTH = 512


def finest_cell(size: float, dimension: int) -> float:
    """The last stage's cell, where the scans are fine enough for it."""
    return size / _ACROSS[dimension][-1]


@dataclass(frozen=True, eq=False)
class Belief:
    """Each voxel's log-odds of being the organ, on a grid along the scan's axes."""

    pose: Pose
    odds: Image

    @property
    def mask(self) -> Image:
        return self.odds.with_voxels(self.odds.voxels > 0)


@dataclass(frozen=True, eq=False)
class Scales:
    """The training scans' voxel sides, (d,), along x, y and z, and the organ's least, usual and greatest size."""

    spacing: Array = field(metadata=ON_HOST)
    sizes: tuple[float, float, float]

    @property
    def finest(self) -> float:
        return self.cell(-1, self.sizes[1])

    def cell(self, stage: int, size: float) -> float:
        return max(size / _ACROSS[len(self.spacing)][stage], float(self.spacing.min()))

    def grid(self, scan: Image, points: Array, cell: float, margin: float) -> Grid:
        """A grid round the points, keeping the upright scan's own voxels along each axis where they are about right."""
        wanted = np.clip(scan.spacing, cell, np.maximum(self.spacing[::-1], cell))
        steps = np.where(np.abs(np.log(wanted / scan.spacing)) < 0.3, scan.spacing, wanted)
        return grid_around(scan, points, margin, steps)

    def window(self, scan: Image, points: Array, cell: float, margin: float) -> Image:
        return regridded(scan, *self.grid(scan, points, cell, margin))

    def followed(self, belief: Belief) -> Belief:
        """The belief with its pose moved to its own centroid and size."""
        shares = belief.odds.with_voxels(probability(2 * belief.odds.voxels))
        if float(shares.voxels.max()) < 0.5:
            return belief
        own = unturned_pose(shares)
        size = float(np.clip(own.size, self.sizes[0], self.sizes[2]))
        return Belief(Pose(own.centre, belief.pose.rotation, size), belief.odds)


@dataclass(frozen=True, eq=False)
class Cascade:
    """Lays out the stages' work. `mean_shape` is in sizes, and `extent` holds the corners of the box round it."""

    scales: Scales
    mean_shape: Image
    extent: Array

    def opening(self, scan: Image, start: Pose | Belief, stage: int) -> Belief:
        """The belief so far, on the grid that a stage works on. Given only a pose, it is the mean shape."""
        pose = start if isinstance(start, Pose) else start.pose
        cell = self.scales.cell(stage, pose.size)
        if isinstance(start, Pose):
            placed = Image(self.mean_shape.voxels, pose.matrix @ self.mean_shape.affine)
            grid = self.scales.grid(scan, apply_affine(pose.matrix, self.extent), cell, (REACH - 2) * cell)
            odds = placed.resampled(*grid, outside=1)
            return Belief(pose, Image(_odds_of_distances(odds.voxels), odds.affine, scan.name))
        extent = extent_of(start.odds.with_voxels(start.odds.voxels > -1))
        odds = regridded(start.odds, *self.scales.grid(scan, extent, cell, REACH * cell))
        return Belief(pose, odds.with_voxels(odds.voxels.clip(-CERTAIN, CERTAIN)))

    def patch(self, opening: Belief, grey: Array, levels: tuple[Array, Array], stage: int) -> Patch:
        """`grey` is the scan on the opening's grid."""
        odds, pose, cell = opening.odds, opening.pose, self.scales.cell(stage, opening.pose.size)
        placed = self.mean_shape if stage < PLACED_STAGES else None
        return Patch(
            odds.with_voxels(grey), odds.voxels, pose, cell, np.maximum(self.scales.spacing, cell), levels, placed
        )

    def features(self, scan: Image, start: Pose | Belief, levels: tuple[Array, Array], stage: int) -> Features:
        opening = self.opening(scan, start, stage)
        return Features(self.patch(opening, like(scan, opening.odds), levels, stage))


@fused
def _odds_of_distances(xp: Any, distances: Array) -> Array:
    return xp.clip(-20 * distances, -CERTAIN, CERTAIN)


def level_probes(scan: Image, pose: Pose) -> Grid:
    """The places round a pose, along the scan's axes, whose greys give the `levels_of` it."""
    count = _LEVEL_PROBES[scan.ndim]
    steps = 2.2 * pose.size / (count - 1) / scan.spacing
    placing = np.diag([*steps, 1.0])
    placing[:-1, -1] = scan.to_index(pose.centre) - steps * (count - 1) / 2
    return scan.affine @ placing, (count,) * scan.ndim


def levels_of(greys: Array) -> tuple[Array, Array]:
    """The dark level, and the step from it to the bright one. Neither depends on the contour."""
    greys = namespace(greys).sort(greys.ravel())
    dark = greys[: len(greys) // 4].mean()
    bright = greys[greys >= (dark + greys.mean()) / 2]
    return dark, bright[len(bright) // 2 :].mean() - dark + 1e-20


def levels_at(scan: Image, pose: Pose) -> tuple[Array, Array]:
    return levels_of(scan.resampled(*level_probes(scan, pose), order=0).voxels)


@dataclass(frozen=True, eq=False)
class Verdict:
    """A team's mean belief, and its members' log-odds, (members, n, outputs), all over the band and at the contour."""

    belief: Belief
    all_over: Array
    at_contour: Array

    def presence(self) -> float:
        """The log-odds that this is the organ at all, which only the first stage learns."""
        return float(self.all_over[..., -1].mean()) if self.all_over.size else -CERTAIN

    def agreement(self) -> float:
        """About the members' mean Dice with their consensus."""
        xp, odds = namespace(self.at_contour), self.at_contour[..., 0]
        differences = xp.count_nonzero((odds > 0) != (odds.mean(axis=0) > 0))
        differences, size = download(xp.stack([differences, xp.count_nonzero(self.belief.mask.voxels)])).tolist()
        return max(1 - differences / (2 * len(odds) * size), 0.0) if size else 0.0


def classified(features: Features, team: Team) -> Verdict:
    """The team is asked about every other voxel in doubt, and then about all that this leaves unclear."""
    patch, xp = features.patch, namespace(features.in_doubt)
    odds, steps = _certain(patch.odds), np.where(patch.grey.spacing < 1.5 * patch.cell, 2, 1).tolist()

    def answers_at(chosen: Array) -> Array:
        voxels = xp.flatnonzero(chosen)
        rows = features.at(voxels)
        answers = xp.concatenate(each_batch(lambda some: team(rows[some]), voxels, _ROW_WIDTH), axis=1)
        answers = answers.clip(-CERTAIN, CERTAIN)
        odds.ravel()[voxels] = answers[..., 0].mean(axis=0)
        return answers

    sparse, chosen = tuple(slice(None, None, step) for step in steps), xp.zeros_like(features.in_doubt)
    chosen[sparse] = features.in_doubt[sparse]
    all_over = answers_at(chosen)
    between = like(Image(odds[sparse], patch.grey.affine @ np.diag([*steps, 1])), patch.grey)
    odds, is_unclear = _filled_in(odds, between, features.in_doubt)
    at_contour = answers_at(is_unclear)
    return Verdict(Belief(patch.pose, patch.grey.with_voxels(odds)), all_over, at_contour)


@fused
def _filled_in(xp: Any, odds: Array, between: Array, in_doubt: Array) -> tuple[Array, Array]:
    return xp.where(in_doubt, between, odds), in_doubt & (xp.abs(between) < _CLEAR)


@fused
def _certain(_: Any, odds: Array) -> Array:
    return (odds > 0).astype(np.float32) * (2 * CERTAIN) - CERTAIN
