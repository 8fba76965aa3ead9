"""Pairing two surfaces, by point-to-plane ICP that lets go of what only one of them shows."""

from functools import cached_property

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace, upload_together
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.geometry.rigid import Rigid
from anatomykit.geometry.vectors import dot, length
from anatomykit.registration.edges import Edges
from anatomykit.registration.poses import Body, Peaks, joined, zones_of
from anatomykit.registration.starts import TILT_POINTS
from anatomykit.registration.steps import moments

#: The pull along a surface, against that across it. It holds landmarks and flat outlines, which have no useful normal.
_ALONG = 0.02
_DAMPING = 1e-3
#: The closeness from which a point overlaps the other surface.
_MATCHED = 0.1


class SurfaceFit:
    """Lays `sampled` points on a target. A pair loses its pull beyond a distance that narrows to `reach`."""

    def __init__(self, sampled: Edges, body: Body, target: Edges, reach: float) -> None:
        self.sampled, self.body, self.target, self.reach = sampled, body, target, reach
        self.index, self._xp = NeighbourIndex(target.points), namespace(target.points)
        with host_stage("sample points"):
            self.points = download(sampled.points)
        levers = body.steps.levers(np.eye(len(body.centre) + 1)[None, :-1])[0]
        self._offsets, self._levers = upload_together([body.offsets(self.points), levers], self._xp)

    def climb(
        self, poses: Rigid, step: float, rounds: int, settled: float = 0.0, kept: int = 0, weights: Array | None = None
    ) -> Peaks:
        """`step` says how far off the poses may be. `weights`, (k, n), are the points' own under each pose.

        No pose is given up, whatever `kept` says.
        """
        for done in range(rounds):
            reach = self.reach * max(2 * step / self.reach, 1) ** max(1 - 1.5 * done / rounds, 0)
            offsets, normals, closeness = self._pairs(poses, reach)
            trust = closeness if weights is None else closeness * weights
            steps = self._steps(offsets, normals, trust)
            poses = self.body.stepped(poses, steps)
            if settled and reach == self.reach and float(length(steps).max()) < settled:
                break
        closeness = self._pairs(poses, self.reach)[2]
        with host_stage("pose steps"):
            return Peaks(poses, *download((closeness.mean(axis=1), (closeness > _MATCHED).mean(axis=1))))

    def _steps(self, offsets: Array, normals: Array, trust: Array) -> Array:
        """On the host, the least-squares step from each pose."""
        xp, count = self._xp, len(self._levers)
        slopes = self._levers @ moments(normals.swapaxes(1, 2), self._offsets)
        across = (slopes * trust[:, None]) @ slopes.swapaxes(1, 2)
        along = (_ALONG + _DAMPING) * (trust.sum(axis=1) + 1e-9)[:, None, None] * xp.eye(count)
        forces = (dot(offsets, normals)[..., None] * normals + _ALONG * offsets) * trust[..., None]
        totals = (self._offsets @ forces).swapaxes(1, 2).reshape(len(forces), -1, 1)
        with host_stage("pose steps"):
            systems = download(xp.concatenate([across + along, self._levers @ totals], axis=2))
            return np.linalg.solve(systems[..., :-1], systems[..., -1:])[..., 0]

    def _pairs(self, poses: Rigid, reach: float) -> tuple[Array, Array, Array]:
        """In the body's frame, each point's way to its match and that one's normal; and its closeness, from 0 to 1."""
        poses = Rigid(*upload_together([poses.rotation, poses.translation], self._xp))
        moved = poses.apply(self.sampled.points)
        distances, nearest = self.index.nearest(moved, slack=0.5)
        offsets, normals = (
            part @ poses.rotation for part in (self.target.points[nearest] - moved, self.target.normals[nearest])
        )
        own = self.sampled.normals
        # The sign of a normal differs between modalities and between files.
        crossing = dot(own, own) * dot(normals, normals) - dot(normals, own) ** 2
        gaps = dot(offsets, normals) ** 2 + 0.1 * distances**2
        return offsets, normals, (1 - 0.9 * crossing) ** 2 / (1 + gaps / reach**2) ** 2


class ShapePairing:
    """Its poses take the `sampled` surface onto the `probed` one."""

    def __init__(self, sampled: Edges, probed: Edges) -> None:
        self._sampled, self._probed = sampled, probed
        self.body, self.target = Body.of(sampled.points), Body.of(probed.points)
        with host_stage("sample points"):
            self.outlines = download((sampled.points[:TILT_POINTS], probed.points[:TILT_POINTS]))
        self.coarse = self._fit(100, 2500, 0.08)
        self.middle = self._fit(400, 10_000, 0.04)
        self.fine = self._fit(1500, None, 0.025)

    def swapped(self) -> "ShapePairing":
        return ShapePairing(self._probed, self._sampled)

    def rescored(self, peaks: Peaks) -> Peaks:
        return peaks

    def refined(self, pose: Rigid, score: float, progress: Progress) -> tuple[Rigid, float]:
        """The fit of all the points, and how far the fits of each half of the surface lie from it."""
        progress("Refining the pose", 0.0)
        xp, radius, fit = namespace(self._sampled.points), self.body.radius, self._last_fit
        pose = fit.climb(pose, 0.02 * radius, rounds=30, settled=2e-5 * radius).poses
        progress("Refining the pose", 0.6)
        zones = zones_of(self.fine.points)
        sides = xp.asarray(np.stack([(zones >> axis) % 2 == side for axis in range(2) for side in range(2)]))
        halves = self.fine.climb(joined(*[pose] * len(sides)), 0.02 * radius, 8, weights=sides).poses
        return pose, float((self.body.distances(pose, halves) ** 2).mean())

    @cached_property
    def _last_fit(self) -> SurfaceFit:
        return self._fit(5000, None, 0.02)

    def _fit(self, count: int, target_count: int | None, reach: float) -> SurfaceFit:
        return SurfaceFit(self._sampled[:count], self.body, self._probed[:target_count], reach * self.body.radius)
