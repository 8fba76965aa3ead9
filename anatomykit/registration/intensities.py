"""Two scans as landscapes to climb: points are drawn from one, and looked up in the other."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration.climbing import Landscape
from anatomykit.registration.levels import shrunk_to
from anatomykit.registration.poses import Peaks, joined, zones_of
from anatomykit.registration.probes import Probe
from anatomykit.registration.scans import Scan, smoothed
from anatomykit.registration.similarity import EdgeAgreement, GreyScale, MutualInformation

#: The voxels of the two lower levels, and the least reach of a patch, as shares of the sampled anatomy's radius.
_MIDDLE_VOXEL, _COARSE_VOXEL, _PATCH = 1 / 28, 1 / 16, 0.02
#: The edge agreement from which edges are trusted in full. A CT and an MR reach it, and a SPECT does not.
_CLEAR_EDGES = 0.55
#: Of the whole and the zoned mutual information, which rest on the same evidence. Shading misleads the first.
_INFORMATION_WEIGHTS = np.array([0.6, 1.0])
#: The measures share some of their bias, so the squared error of their mean is about this many times their spread.
_SHARED_BIAS = 2.0
#: Points in the last fit, at a score of 1.
_LAST_POINTS = 12_000


@dataclass(frozen=True, eq=False)
class Level:
    """The two images at one resolution."""

    sampled: Probe
    probed: Probe
    scale: GreyScale


class ScanPairing:
    """Its poses take the `sampled` scan onto the `probed` one. `voxel` is the side of the coarser one's voxels."""

    def __init__(self, sampled: Scan, probed: Scan) -> None:
        self.sampled, self.probed = sampled, probed
        self.xp, self.dimension = namespace(sampled.fine.voxels), sampled.fine.ndim
        self.body = sampled.body
        self.target = probed.body
        self.outlines = sampled.region, probed.region
        self.voxel = max(scan.fine.voxel_volume ** (1 / self.dimension) for scan in (sampled, probed))
        self._random = np.random.default_rng(0)

    @cached_property
    def coarse(self) -> Landscape:
        side = _COARSE_VOXEL * self.body.radius
        images = (smoothed(shrunk_to(image, side), 0.7 * side) for image in self._middle_images)
        return self._information(self._level(*map(Probe, images)), 400, bins=8)

    @cached_property
    def middle(self) -> Landscape:
        return self._information(self._level(*map(Probe, self._middle_images)), 1500, bins=12)

    @cached_property
    def fine(self) -> Landscape:
        return self._information(self._sharp, 5000, bins=12, cuts=2)

    def swapped(self) -> "ScanPairing":
        return ScanPairing(self.probed, self.sampled)

    def rescored(self, peaks: Peaks) -> Peaks:
        """The geometric mean of the three measures, since each alone can be fooled."""
        whole, edges = (judge.peaks(peaks.poses).agreement for judge in self._judges)
        return Peaks(peaks.poses, (peaks.agreement * whole * edges).clip(0, None) ** (1 / 3), peaks.overlap)

    def refined(self, pose: Rigid, score: float, progress: Progress) -> tuple[Rigid, float]:
        """The mean of the three measures' fits. The edges count for little where they agree little."""
        progress("Refining the pose", 0.0)
        # The weaker the images' relation, the more points it takes to see it through their noise.
        count = int(min(max(_LAST_POINTS / max(score, 0.1) ** 2, 20_000), 60_000))
        landscapes = (
            self._information(self._sharp, count, bins=48),
            self._information(self._sharp, count, bins=28, cuts=2),
            self._edges(count // 10),
        )
        step = max(0.02 * self.body.radius, self.voxel / 4)
        fits = map_on_cores(lambda item: item.fit(pose, step, 20, self.voxel / 50), landscapes, pose.rotation)
        edges = 2 * (fits[-1].agreement / _CLEAR_EDGES).clip(0.55, 1) ** 2
        poses, weights = (
            joined(*(fit.poses for fit in fits)),
            self.xp.concatenate([self.xp.asarray(_INFORMATION_WEIGHTS), edges]),
        )
        pose = self.body.blended(poses, weights)
        spread = (weights * self.body.distances(pose, poses)[0] ** 2).sum() / weights.sum()
        return pose, _SHARED_BIAS * float(spread)

    @cached_property
    def _sharp(self) -> Level:
        return self._level(self.sampled.probe, self.probed.probe)

    @cached_property
    def _judges(self) -> tuple[Landscape, Landscape]:
        return self._information(self._sharp, 5000, bins=20), self._edges(800)

    def _information(self, level: Level, count: int, bins: int, cuts: int = 1) -> Landscape:
        """Mutual information at `count` points, in the zones that `cuts` parts along each axis make."""
        xp = self.xp
        points = self._points(self.sampled, count)
        values = level.sampled.at(points)
        known = xp.isfinite(values)
        measure = MutualInformation(values[known], level.scale, bins, *zones_of(points[known], cuts))
        return Landscape(points[known], self.body, level.probed, measure)

    def _edges(self, count: int) -> Landscape:
        """Agreement in patches at `count` of the sampled scan's stronger edges."""
        xp = self.xp
        centres, values = self._patches(self.sampled, 3 * count)
        strongest = xp.sort(xp.argsort(-values.var(axis=0))[:count])
        points = (centres[strongest] + self._stencil).reshape(-1, self.dimension)
        return Landscape(points, self.body, self.probed.probe, EdgeAgreement(values[:, strongest], self._noise))

    @cached_property
    def _middle_images(self) -> list[Image]:
        return [shrunk_to(scan.fine, _MIDDLE_VOXEL * self.body.radius) for scan in (self.sampled, self.probed)]

    @cached_property
    def _stencil(self) -> Array:
        corners = np.array(list(itertools.product((-1, 1), repeat=self.dimension)), float)
        if self.dimension == 2:
            corners = np.concatenate([corners, math.sqrt(2) * np.eye(2), -math.sqrt(2) * np.eye(2)])
        # A patch must fit in a thin slab, whose thickness is the root of 12 times its least variance.
        thickness = min(
            math.sqrt(12 * np.linalg.eigvalsh(download(body.spread))[0]) for body in (self.body, self.target)
        )
        reach = min(max(0.8 * self.voxel, _PATCH * self.body.radius), thickness / 6)
        return self.xp.asarray(corners[:, None] * reach)

    @cached_property
    def _noise(self) -> float:
        variances = self._patches(self.probed, 600)[1].var(axis=0)
        return float(self.xp.median(variances) / 2 + 0.005 * variances.mean()) or 1.0

    def _level(self, sampled: Probe, probed: Probe) -> Level:
        return Level(sampled, probed, GreyScale(probed.at(self._points(self.probed, 3000))))

    def _points(self, scan: Scan, count: int) -> Array:
        """Points spread evenly through the scan's region and off its lattice, in the order of its voxels."""
        random = self._random
        chosen = ((np.arange(count) + random.random(count)) * (len(scan.region) / count)).astype(int)
        scatter = (random.random((count, self.dimension)) - 0.5) @ scan.anatomy.affine[:-1, :-1].T
        return scan.region.take(self.xp.asarray(chosen), axis=0) + self.xp.asarray(scatter)

    def _patches(self, scan: Scan, count: int) -> tuple[Array, Array]:
        centres = self._points(scan, count)
        values = scan.probe.at(centres + self._stencil)
        known = self.xp.isfinite(values).all(axis=0)
        return centres[known], values[:, known]
