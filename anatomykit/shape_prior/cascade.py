"""The learnt region term: classifiers from coarse to fine, each told what the one before it found."""

from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import ON_HOST, Array, namespace, on_device
from anatomykit.geometry.image import Image
from anatomykit.shape_prior.features import PLACED_STAGES, REACH, Features, Patch
from anatomykit.shape_prior.lattice import extent_of, like, window
from anatomykit.shape_prior.network import Network
from anatomykit.shape_prior.pose import Pose, unturned_pose
from anatomykit.shape_prior.region import probability

#: Cells to the organ's size at each stage, by dimension. No stage is finer than the training scans.
_ACROSS = {2: (12, 28, 64), 3: (9, 20, 48)}
STAGES = 3
#: The log-odds of a voxel that is not in doubt.
CERTAIN = 8.0
_LEVEL_PROBES = {2: 40, 3: 13}
_ROWS_AT_ONCE = 2048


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

    def window(self, scan: Image, points: Array, cell: float, margin: float) -> Image:
        """The upright scan round the points, keeping its own voxels along each axis where they are about right."""
        wanted = np.clip(scan.spacing, cell, np.maximum(self.spacing[::-1], cell))
        return window(scan, points, margin, np.where(np.abs(np.log(wanted / scan.spacing)) < 0.3, scan.spacing, wanted))

    def followed(self, belief: Belief) -> Belief:
        """The belief with its pose moved to its own centroid and size."""
        shares = belief.odds.with_voxels(probability(2 * belief.odds.voxels))
        if float(shares.voxels.max()) < 0.5:
            return belief
        own = unturned_pose(shares)
        size = float(np.clip(own.size, self.sizes[0], self.sizes[2]))
        return Belief(Pose(own.centre, belief.pose.rotation, size), belief.odds)


def patch_at(scan: Image, start: Pose | Belief, stage: int, scales: Scales, mean_shape: Image) -> Patch:
    """What a stage works on. Given only a pose, it starts from the mean shape."""
    xp, pose = namespace(scan.voxels), start if isinstance(start, Pose) else start.pose
    cell = scales.cell(stage, pose.size)
    if isinstance(start, Pose):
        placed = Image(mean_shape.voxels, pose.matrix @ mean_shape.affine)
        grey = scales.window(scan, extent_of(placed.with_voxels(placed.voxels < 0)), cell, (REACH - 2) * cell)
        odds = -20 * placed.resampled(grey.affine, grey.voxels.shape, outside=1).voxels
    else:
        grey = scales.window(scan, extent_of(start.odds.with_voxels(start.odds.voxels > -1)), cell, REACH * cell)
        odds = like(start.odds, grey)
    return Patch(
        grey, xp.clip(odds, -CERTAIN, CERTAIN), pose, cell, np.maximum(scales.spacing, cell), _levels(scan, pose)
    )


def _levels(scan: Image, pose: Pose) -> tuple[Array, Array]:
    """The dark level round a pose, and the step from it to the bright one. Neither depends on the contour."""
    xp, lattice = namespace(scan.voxels), np.indices((_LEVEL_PROBES[scan.ndim],) * scan.ndim).reshape(scan.ndim, -1).T
    points = pose.centre + 1.1 * pose.size * (2 * lattice / lattice.max() - 1)
    greys = xp.sort(scan.sample(xp.asarray(points), order=0))
    dark = greys[: len(greys) // 4].mean()
    bright = greys[greys >= (dark + greys.mean()) / 2]
    return dark, bright[len(bright) // 2 :].mean() - dark + 1e-20


def features_at(scan: Image, start: Pose | Belief, stage: int, scales: Scales, mean_shape: Image) -> Features:
    return Features(patch_at(scan, start, stage, scales, mean_shape), mean_shape if stage < PLACED_STAGES else None)


def classified(features: Features, network: Network) -> tuple[Belief, float]:
    """The network's belief, and its log-odds that this is the organ at all, which only the first stage learns."""
    patch, band = features.patch, features.band
    xp, presence = namespace(band), -CERTAIN
    odds = xp.where(patch.odds > 0, CERTAIN, -CERTAIN).astype(xp.float32).ravel()
    if len(band):
        size = len(band) if on_device(band) else _ROWS_AT_ONCE
        answers = xp.concatenate(
            [network(features.rows(band[first : first + size])) for first in range(0, len(band), size)]
        )
        answers = xp.clip(answers, -CERTAIN, CERTAIN)
        odds[band], presence = answers[:, 0], float(answers[:, -1].mean())
    return Belief(patch.pose, patch.grey.with_voxels(odds.reshape(patch.odds.shape))), presence
