"""Climbing a measure of agreement from many poses at once. Sums over points are the device's, and steps the host's."""

import math
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import dot, unit
from anatomykit.registration.poses import Body, Peaks, score_of
from anatomykit.registration.probes import Probe
from anatomykit.registration.similarity import Measure
from anatomykit.registration.steps import Steps, moments

#: Points in one pass on the CPU, so that its arrays stay in the cache.
_POINTS_AT_ONCE = 40_000
_DAMPING = 0.01
_FITTED_POINTS = 2000
#: Stands in for the gradient where the value is unknown, so that a slope of zero cancels it.
_ANY_FINITE = -1e30
#: A pose is given up when, at its present rate, it would not make up this share of its gap to the highest score.
_LEAST_HOPE = 0.5


class Landscape:
    """A measure at host `points`, (n, d), of the `body`, as a function of the pose that takes them into an image."""

    def __init__(self, points: Array, body: Body, probe: Probe, measure: Measure) -> None:
        self.points, self.body, self._probe, self._measure = points, body, probe, measure
        self._highest = 0.0
        # The curvature only steers, so a few of the points give it well enough.
        offsets, self._stride = body.offsets(points, np.float32), round(math.sqrt(len(points)) / 10) or 1
        self._offsets, self._few, self._finite = upload_together(
            [offsets, offsets[:, :: self._stride].copy(), np.full(len(points), _ANY_FINITE, np.float32)], probe.xp
        )

    def peaks(self, poses: Rigid) -> Peaks:
        return Peaks(poses, *self._surveyed(self.body.matrices(self._probe.to_index @ poses))[:2])

    def climb(self, poses: Rigid, step: float, rounds: int, settled: float = 0.0, kept: int = 0) -> Peaks:
        """Go uphill by at most `step` a round. The scores are from before the last step.

        A pose stops after a step shorter than `settled`, or when it cannot catch up with any that has climbed here.
        The first `kept` poses are never given up.
        """
        return self._climb(poses, self.body.steps, (step, step), rounds, settled, kept)

    def fit(self, pose: Rigid, first_step: float, step: float, rounds: int, settled: float) -> Peaks:
        """Climb from one pose with the body's size free too, and give the rigid pose nearest to that over the overlap.

        One outline often lies inside the other. Where only one end of it is in view, a rigid climb slides to meet it.
        """
        steps = Steps(self.body.centre, self.body.radius, growing=True)
        peak = self._climb(pose, steps, (first_step, step), rounds, settled, kept=1)
        points = self.points[:: len(self.points) // _FITTED_POINTS | 1]
        moved = peak.poses.apply(points)[0]
        overlap = np.isfinite(self._probe.at(moved)) + 1e-9
        return Peaks(fit_rigid(points, moved, overlap)[None], peak.agreement, peak.overlap)

    def _climb(
        self, poses: Rigid, steps: Steps, reach: tuple[float, float], rounds: int, settled: float, kept: int
    ) -> Peaks:
        """`reach` is the first step's length and the longest. Poses are held as matrices into the probe's indices."""
        matrices = self.body.matrices(self._probe.to_index @ poses)
        agreement, overlap = np.zeros((2, len(matrices)))
        going, lengths, before = np.arange(len(matrices)), np.full(len(matrices), reach[0]), None
        for left in range(rounds, 0, -1):
            here = matrices[going]
            agreement[going], overlap[going], totals, scatter = self._surveyed(here)
            with host_stage("pose steps"):
                heading, rise = _uphill(steps.levers(here), totals, scatter)
                if before is not None:
                    # A turn back means that the top was passed, and a straight run that it is still far.
                    lengths = np.minimum(lengths * (0.82 + 0.48 * dot(heading, before)), reach[1])
                matrices[going] = here @ steps.matrices(heading * lengths[:, None])
                scores = score_of(agreement[going], overlap[going])
                self._highest = max(self._highest, scores.max())
                hope = left * lengths * rise / (overlap[going] * len(self.points))
                hopeful = hope >= _LEAST_HOPE * (self._highest - scores)
                on = (lengths > settled) & (hopeful | (going < kept))
                going, lengths, before = going[on], lengths[on], heading[on]
            if not len(going):
                break
        return Peaks(self._probe.to_world @ self.body.poses(matrices), agreement, overlap)

    def _surveyed(self, matrices: Array) -> tuple[Array, Array, Array, Array]:
        """On the host, for each pose: the agreement, the overlap, and the total and scatter of the forces' moments."""
        xp, size = self._probe.xp, matrices[0].size
        batch = max(_POINTS_AT_ONCE // len(self.points), 1) if xp is np else len(matrices)
        batches = (matrices[start : start + batch].swapaxes(0, 1) for start in range(0, len(matrices), batch))
        rows = [self._sums(xp.asarray(part.astype(np.float32, order="C"))) for part in batches]
        with host_stage("pose steps"):
            sums = np.concatenate(download(rows), dtype=float)
        known, totals, scatter = sums[:, 1] + 1e-3, sums[:, 2 : 2 + size], sums[:, 2 + size :]
        return sums[:, 0] / known, known / len(self.points), totals, scatter.reshape(-1, size, size)

    def _sums(self, matrices: Array) -> Array:
        """One row for each of `matrices`, (d, k, d + 1), so that one download brings all."""
        xp, (dimension, count, _) = self._probe.xp, matrices.shape
        indices = (matrices.reshape(dimension * count, -1) @ self._offsets).reshape(dimension, -1)
        values, *gradients = (part.reshape(count, -1) for part in self._probe(indices))
        agreement, known, slopes = self._measure(values)
        forces = _forces(xp.stack(gradients, axis=1), slopes[:, None], self._finite)
        totals = forces.reshape(count * dimension, -1) @ self._offsets.T
        pulls = moments(forces[..., :: self._stride].copy(), self._few)
        scatter = pulls @ pulls.copy().swapaxes(1, 2)  # NumPy's product of an array with itself is slower.
        return xp.concatenate([part.reshape(count, -1) for part in (agreement, known, totals, scatter)], axis=1)


def _uphill(levers: Array, totals: Array, scatter: Array) -> tuple[Array, Array]:
    """A Newton step's direction and slope. The pulls' scatter is the curvature (Berndt, Hall, Hall and Hausman)."""
    slope, scatter = levers @ totals[..., None], levers @ scatter @ levers.swapaxes(1, 2)
    count = scatter.shape[1]
    damping = (scatter.trace(axis1=1, axis2=2)[:, None, None] + 1e-30) * (_DAMPING / count) * np.eye(count)
    heading = unit(np.linalg.solve(scatter + damping, slope)[..., 0])
    return heading, dot(slope[..., 0], heading)


@fused
def _forces(xp: Any, gradients: Array, slopes: Array, finite: Array) -> Array:
    """NumPy's `fmax` is several times faster against an array than against a number."""
    return xp.fmax(gradients, finite) * slopes
