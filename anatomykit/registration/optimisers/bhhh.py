"""Maximising an image metric from many poses at once. Sums over points are the device's, and steps the host's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import dot, unit
from anatomykit.registration import thresholds
from anatomykit.registration.metrics import ImageMetric
from anatomykit.registration.metrics.interpolator import LinearInterpolator
from anatomykit.registration.optimisers.parametrisation import PoseParametrisation
from anatomykit.registration.poses import PointMoments, ScoredPoses, pose_scores
from anatomykit.registration.thresholds import OptimiserSchedule

#: Points in one pass on the CPU, so that its arrays stay in the cache.
_POINTS_AT_ONCE = 40_000
_DAMPING = 0.01
_FITTED_POINTS = 2000


class MetricOptimiser:
    """Maximises a metric at the source's host `points`, (n, d), over the poses that take them into the target image.

    The direction is Newton's, with the outer products of the points' gradients as the Hessian (BHHH: Berndt, Hall,
    Hall and Hausman, 1974). The step's length shrinks when the direction reverses and grows while it holds.
    """

    def __init__(self, points: Array, source: PointMoments, target: LinearInterpolator, metric: ImageMetric) -> None:
        self._points, self._source, self._target, self._metric = points, source, target, metric
        self._best_score = 0.0
        offsets = np.vstack([(points - source.centre).T, np.ones(len(points))]).astype(np.float32, order="C")
        # The Hessian only steers, so a few of the points give it well enough.
        self._stride = round(math.sqrt(len(points)) / 10) or 1
        self._offsets, self._few_offsets = upload_together([offsets, offsets[:, :: self._stride].copy()], target.xp)

    def score_poses(self, poses: Rigid) -> ScoredPoses:
        matrices = self._source.to_matrices(self._target.to_index @ poses)
        return ScoredPoses(poses, *self._add_up(self._score_points, matrices)[:2])

    def optimise(self, poses: Rigid, schedule: OptimiserSchedule, protected: int = 0) -> ScoredPoses:
        """The poses' optima, scored before the last step.

        A pose that cannot catch up with the best so far is abandoned, unless it is among the first `protected`.
        """
        motion = PoseParametrisation(len(self._source.centre), self._source.radius, rotating=schedule.rotating)
        return self._ascend_metric(poses, motion, schedule.step, schedule, protected)

    def hessian(self, pose: Rigid) -> Array:
        """How firmly the metric holds one pose, (p, p), up to a factor."""
        matrices = self._source.to_matrices(self._target.to_index @ pose)
        jacobian = self._source.parametrisation.jacobians(matrices)[0]
        return jacobian @ self._evaluate_metric(matrices)[3][0] @ jacobian.T

    def optimise_with_scale(self, pose: Rigid, first_step: float, schedule: OptimiserSchedule) -> ScoredPoses:
        """Optimise one pose with an isotropic scale too, and give the rigid pose nearest to that over the overlap.

        One outline often lies inside the other. Where only one end of it is in view, a rigid fit slides to meet it.
        """
        similarity = PoseParametrisation(len(self._source.centre), self._source.radius, scaling=True)
        optimum = self._ascend_metric(pose, similarity, first_step, schedule, protected=1)
        points = self._points[:: len(self._points) // _FITTED_POINTS | 1]
        moved = optimum.poses.apply(points)[0]
        overlapping = np.isfinite(self._target.values_at(moved)) + 1e-9
        return ScoredPoses(fit_rigid(points, moved, overlapping)[None], optimum.similarity, optimum.overlap)

    def _ascend_metric(
        self, poses: Rigid, motion: PoseParametrisation, first_step: float, schedule: OptimiserSchedule, protected: int
    ) -> ScoredPoses:
        """Poses are held as matrices into the interpolator's indices."""
        matrices, radius = self._source.to_matrices(self._target.to_index @ poses), self._source.radius
        similarity, overlap = np.zeros((2, len(matrices)))
        active, lengths, previous = np.arange(len(matrices)), np.full(len(matrices), first_step * radius), None
        for remaining in range(schedule.iterations, 0, -1):
            here = matrices[active]
            similarity[active], overlap[active], gradients, hessians = self._evaluate_metric(here)
            with host_stage("pose steps"):
                directions, rates = _newton_directions(motion.jacobians(here), gradients, hessians)
                if previous is not None:
                    lengths = np.minimum(lengths * (0.82 + 0.48 * dot(directions, previous)), schedule.step * radius)
                matrices[active] = here @ motion.step_matrices(directions * lengths[:, None])
                scores = pose_scores(similarity[active], overlap[active])
                self._best_score = max(self._best_score, scores.max())
                gains = remaining * lengths * rates / (overlap[active] * len(self._points))
                promising = gains >= thresholds.MIN_CATCH_UP * (self._best_score - scores)
                keep = (lengths > schedule.tolerance * radius) & (promising | (active < protected))
                active, lengths, previous = active[keep], lengths[keep], directions[keep]
            if not len(active):
                break
        return ScoredPoses(self._target.to_world @ self._source.to_poses(matrices), similarity, overlap)

    def _evaluate_metric(self, matrices: Array) -> tuple[Array, Array, Array, Array]:
        """On the host: each pose's similarity and overlap, and the gradient and Hessian in its matrix's entries."""
        size, (similarity, overlap, sums) = matrices[0].size, self._add_up(self._sum_over_points, matrices)
        return similarity, overlap, sums[:, :size], sums[:, size:].reshape(-1, size, size)

    def _add_up(self, over_points: Callable[[Array], Array], matrices: Array) -> tuple[Array, Array, Array]:
        """On the host: each pose's similarity and overlap, and the further sums that `over_points` gives."""
        xp = self._target.xp
        batch = max(_POINTS_AT_ONCE // len(self._points), 1) if xp is np else len(matrices)
        batches = (matrices[start : start + batch].swapaxes(0, 1) for start in range(0, len(matrices), batch))
        uploaded = (xp.asarray(part.astype(np.float32, order="C")) for part in batches)
        rows = map_on_cores(over_points, uploaded, self._offsets)
        with host_stage("pose steps"):
            sums = np.concatenate(download(rows), dtype=float)
        known = sums[:, 1] + 1e-3
        return sums[:, 0] / known, known / len(self._points), sums[:, 2:]

    def _indices(self, matrices: Array) -> Array:
        return (matrices.reshape(-1, matrices.shape[2]) @ self._offsets).reshape(len(matrices), -1)

    def _score_points(self, matrices: Array) -> Array:
        values = self._target.values(self._indices(matrices)).reshape(matrices.shape[1], -1)
        return self._target.xp.concatenate([part.reshape(len(values), -1) for part in self._metric(values)[:2]], axis=1)

    def _sum_over_points(self, matrices: Array) -> Array:
        """One row for each of `matrices`, (d, k, d + 1), so that one download brings all."""
        xp, (dimension, count, _) = self._target.xp, matrices.shape
        values, *image_gradients = (part.reshape(count, -1) for part in self._target(self._indices(matrices)))
        similarity, known, derivatives = self._metric(values)
        point_gradients = _chain_rule(xp.stack(image_gradients, axis=1), derivatives[:, None])
        gradients = point_gradients.reshape(count * dimension, -1) @ self._offsets.T
        terms = point_gradients[:, :, None, :: self._stride] * self._few_offsets
        terms = terms.reshape(count, -1, terms.shape[-1])
        hessians = terms @ terms.swapaxes(1, 2)
        return xp.concatenate([part.reshape(count, -1) for part in (similarity, known, gradients, hessians)], axis=1)


def _newton_directions(jacobians: Array, gradients: Array, hessians: Array) -> tuple[Array, Array]:
    """The damped Newton steps' unit directions, (k, p), and the metric's derivative along each."""
    gradients, hessians = jacobians @ gradients[..., None], jacobians @ hessians @ jacobians.swapaxes(1, 2)
    count = hessians.shape[1]
    damping = (hessians.trace(axis1=1, axis2=2)[:, None, None] + 1e-30) * (_DAMPING / count) * np.eye(count)
    directions = unit(np.linalg.solve(hessians + damping, gradients)[..., 0])
    return directions, dot(gradients[..., 0], directions)


@fused
def _chain_rule(xp: Any, image_gradients: Array, derivatives: Array) -> Array:
    """`fmax` makes an unknown gradient finite, so that its derivative of zero cancels it."""
    return xp.fmax(image_gradients, -1e30) * derivatives
