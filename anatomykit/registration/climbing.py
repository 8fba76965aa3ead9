"""Climbing a measure of agreement from many poses at once."""

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import dot, unit
from anatomykit.registration.poses import Body, Peaks
from anatomykit.registration.probes import Probe
from anatomykit.registration.similarity import Measure
from anatomykit.registration.steps import Steps, moments

#: Points in one pass on the CPU, so that its arrays stay in the cache.
_POINTS_AT_ONCE = 40_000
_DAMPING = 0.01
_FITTED_POINTS = 2000


class Landscape:
    """A measure at `points`, (n, d), of the `body`, as a function of the pose that takes them into a probed image."""

    def __init__(self, points: Array, body: Body, probe: Probe, measure: Measure) -> None:
        xp = namespace(points)
        self.points, self.body, self._probe, self._measure = points, body, probe, measure
        self._offsets = body.offsets(points).astype(xp.float32, order="C")

    def peaks(self, poses: Rigid) -> Peaks:
        return self._peaks(self.body.matrices(self._probe.to_index @ poses))

    def climb(self, poses: Rigid, step: float, rounds: int, settled: float = 0.0) -> Peaks:
        """Go uphill by at most `step` a round, until the rounds are spent or every step is shorter than `settled`."""
        count = len(poses.rotation)
        batch = count if on_device(self.points) else max(_POINTS_AT_ONCE // len(self.points), 1)
        first, *others = map_on_cores(
            lambda start: self._climb(poses[start : start + batch], self.body.steps, step, rounds, settled),
            range(0, count, batch),
            self.points,
        )
        return sum(others, first)

    def fit(self, pose: Rigid, step: float, rounds: int, settled: float) -> Peaks:
        """Climb from one pose with the body's size free too, and give the rigid pose nearest to that over the overlap.

        One outline often lies inside the other. Where only one end of it is in view, a rigid climb slides to meet it.
        """
        peak = self._climb(pose, Steps(self.body.centre, self.body.radius, growing=True), step, rounds, settled)
        points = self.points[:: len(self.points) // _FITTED_POINTS | 1]
        moved = peak.poses.apply(points)[0]
        overlap = namespace(points).isfinite(self._probe.at(moved)) + 1e-9
        return Peaks(fit_rigid(points, moved, overlap)[None], peak.agreement, peak.overlap)

    def _climb(self, poses: Rigid, steps: Steps, step: float, rounds: int, settled: float) -> Peaks:
        """The poses are held as matrices into the probe's indices, which saves a conversion in each round."""
        xp, matrices = namespace(self.points), self.body.matrices(self._probe.to_index @ poses)
        lengths, before = xp.full((len(matrices), 1), step), None
        damping = xp.eye(steps.count) * (_DAMPING / steps.count)
        for done in range(rounds):
            heading = self._uphill(matrices.astype(xp.float32), steps, damping)
            if before is not None:
                # A turn back means that the top was passed, and a straight run that it is still far.
                lengths = xp.minimum(lengths * (0.82 + 0.48 * dot(heading, before)[:, None]), step)
                if settled and done % 2 and float(lengths.max()) < settled:
                    break
            matrices, before = matrices @ steps.matrices(heading * lengths), heading
        return self._peaks(matrices)

    def _peaks(self, matrices: Array) -> Peaks:
        values = self._probe(matrices.astype(self._offsets.dtype) @ self._offsets)[0]
        return Peaks(self._probe.to_world @ self.body.poses(matrices), *self._measure.agreement(values))

    def _uphill(self, matrices: Array, steps: Steps, damping: Array) -> Array:
        """A Newton step's direction, with the pulls' scatter for the curvature (Berndt, Hall, Hall and Hausman)."""
        xp, levers = namespace(matrices), steps.levers(matrices)
        values, forces = self._probe(matrices @ self._offsets)
        forces *= self._measure.slopes(values)[:, None]
        pulls = levers @ moments(forces, self._offsets)
        scatter = pulls @ pulls.swapaxes(1, 2)
        damped = scatter + (scatter.trace(axis1=1, axis2=2)[:, None, None] + 1e-30) * damping
        return unit(xp.linalg.solve(damped, pulls.sum(axis=2, keepdims=True))[..., 0])
