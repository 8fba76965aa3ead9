"""Two scans as landscapes to climb: points are drawn from one, and looked up in the other."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration.climbing import Landscape
from anatomykit.registration.levels import shrunk_to, smoothed
from anatomykit.registration.poses import Peaks, joined, zones_of
from anatomykit.registration.probes import Probe
from anatomykit.registration.scans import Scan
from anatomykit.registration.similarity import EdgeAgreement, GreyScale, MutualInformation
from anatomykit.registration.starts import TILT_POINTS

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
        self.xp, self.dimension = sampled.probe.xp, sampled.fine.ndim
        self.body = sampled.body
        self.target = probed.body
        self.outlines = sampled.outline(TILT_POINTS), probed.outline(TILT_POINTS)
        self.voxel = max(scan.fine.voxel_volume ** (1 / self.dimension) for scan in (sampled, probed))
        self._random = np.random.default_rng(0)

    @cached_property
    def coarse(self) -> Landscape:
        side = _COARSE_VOXEL * self.body.radius
        images = (smoothed(shrunk_to(image, side), 0.7 * side) for image in self._middle_images)
        return self._information(self._level(*map(Probe, images)), 400, bins=8)

    @cached_property
    def middle(self) -> Landscape:
        pairs = zip((self.sampled, self.probed), self._middle_images, strict=True)
        probes = (scan.probe if image.voxels is scan.fine.voxels else Probe(image) for scan, image in pairs)
        return self._information(self._level(*probes), 1500, bins=12)

    @cached_property
    def fine(self) -> Landscape:
        return self._information(self._sharp, 5000, bins=12, zoned=True)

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
        weakness = 1 / max(score, 0.1) ** 2
        count = int(min(max(_LAST_POINTS * weakness, 20_000), 60_000))
        landscapes = (
            self._information(self._sharp, count, bins=48),
            self._information(self._sharp, count, bins=28, zoned=True),
            self._edges(count // 10),
        )
        step = max(0.02 * self.body.radius, self.voxel / 4)
        # The search has all but reached a strong relation's sharp peak, and a weak one's flat top needs no fine steps.
        first_step, settled = step * min(max(weakness / 4, 0.25), 1), self.voxel / 50 * min(max(weakness, 1), 9) ** 0.5
        fits = [landscape.fit(pose, first_step, step, 20, settled) for landscape in landscapes]
        edges = 2 * (fits[-1].agreement / _CLEAR_EDGES).clip(0.55, 1) ** 2
        poses, weights = joined(*(fit.poses for fit in fits)), np.concatenate([_INFORMATION_WEIGHTS, edges])
        pose = self.body.blended(poses, weights)
        spread = (weights * self.body.distances(pose, poses)[0] ** 2).sum() / weights.sum()
        return pose, _SHARED_BIAS * float(spread)

    @cached_property
    def _sharp(self) -> Level:
        return self._level(self.sampled.probe, self.probed.probe)

    @cached_property
    def _judges(self) -> tuple[Landscape, Landscape]:
        return self._information(self._sharp, 5000, bins=20), self._edges(800)

    def _information(self, level: Level, count: int, bins: int, zoned: bool = False) -> Landscape:
        """Mutual information at `count` points."""
        points = self.sampled.points(count, self._random)
        values = level.sampled.at(points)
        known = np.flatnonzero(np.isfinite(values))
        points = points.T.take(known, axis=1).T
        zones = (zones_of(points), 2**self.dimension) if zoned else (0, 1)
        measure = MutualInformation(self.xp, values.take(known), level.scale, bins, *zones)
        return Landscape(points, self.body, level.probed, measure)

    def _edges(self, count: int) -> Landscape:
        """Agreement in patches at `count` of the sampled scan's stronger edges."""
        centres, values = self._known_patches(self.sampled, 3 * count)
        strongest = np.sort(np.argsort(-values.var(axis=0))[:count])
        points = self._patches(centres.T.take(strongest, axis=1).T).reshape(-1, self.dimension)
        measure = EdgeAgreement(self.xp, values.take(strongest, axis=1), self._noise)
        return Landscape(points, self.body, self.probed.probe, measure)

    @cached_property
    def _middle_images(self) -> list[Image]:
        return [shrunk_to(scan.fine, _MIDDLE_VOXEL * self.body.radius) for scan in (self.sampled, self.probed)]

    @cached_property
    def _stencil(self) -> Array:
        corners = np.array(list(itertools.product((-1, 1), repeat=self.dimension)), float)
        if self.dimension == 2:
            corners = np.concatenate([corners, math.sqrt(2) * np.eye(2), -math.sqrt(2) * np.eye(2)])
        # A patch must fit in a thin slab, whose thickness is the root of 12 times its least variance.
        thickness = min(math.sqrt(12 * np.linalg.eigvalsh(body.spread)[0]) for body in (self.body, self.target))
        reach = min(max(0.8 * self.voxel, _PATCH * self.body.radius), thickness / 6)
        return corners.T[:, :, None] * reach

    @cached_property
    def _noise(self) -> float:
        variances = self._known_patches(self.probed, 600)[1].var(axis=0)
        return float(np.median(variances) / 2 + 0.005 * variances.mean()) or 1.0

    def _level(self, sampled: Probe, probed: Probe) -> Level:
        return Level(sampled, probed, GreyScale(probed.at(self.probed.points(3000, self._random))))

    def _known_patches(self, scan: Scan, count: int) -> tuple[Array, Array]:
        """The centres and values of those among `count` patches that lie wholly in known voxels."""
        centres = scan.points(count, self._random)
        values = scan.probe.at(self._patches(centres))
        known = np.flatnonzero(np.isfinite(values).all(axis=0))
        if not len(known):
            raise InputError("the part that can be compared is too thin or scattered; widen its mask", scan.fine.name)
        return centres.T.take(known, axis=1).T, values.take(known, axis=1)

    def _patches(self, centres: Array) -> Array:
        """The stencil's points round each centre, (points in a patch, patches, d)."""
        return (centres.T[:, None] + self._stencil).transpose(1, 2, 0)
