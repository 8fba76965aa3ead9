"""Climbing a measure of agreement from many poses at once."""

from collections.abc import Callable

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import dot, unit
from anatomykit.registration.poses import Body, Peaks, levers
from anatomykit.registration.probes import Probe

#: Points in one pass on the CPU, so that its arrays stay in the cache.
_POINTS_AT_ONCE = 40_000
_DAMPING = 0.01
_FITTED_POINTS = 2000


class Landscape:
    """A measure at `points`, (n, d), of the `body`, as a function of the pose that takes them into a probed image."""

    def __init__(
        self, points: Array, body: Body, probe: Probe, measure: Callable[[Array], tuple[Array, Array, Array]]
    ) -> None:
        xp = namespace(points)
        self.points, self.body, self._probe, self._measure = points, body, probe, measure
        offsets = (points - body.centre).T
        self._offsets = xp.concatenate([offsets, xp.ones((1, len(points)))]).astype(xp.float32, order="C")
        self._arms = self._offsets[:-1] / body.radius

    def _pulls(self, poses: Rigid) -> tuple[Peaks, Array]:
        """The agreement, and each point's part of its slope along each of `Body.stepped`'s p steps, (k, p, n)."""
        xp, to_index = namespace(self.points), self._probe.to_index
        turns = to_index[:, :-1] @ poses.rotation
        centres = poses.apply(self.body.centre[None]) @ to_index[:, :-1].T + to_index[:, -1]
        matrices = xp.concatenate([turns, centres.swapaxes(1, 2)], axis=2).astype(xp.float32)
        indices = matrices.reshape(-1, len(self._offsets)) @ self._offsets
        values, gradients = self._probe(indices.reshape(*turns.shape[:2], -1))
        agreement, overlap, slopes = self._measure(values)
        gradients *= slopes[:, None]
        return Peaks(poses, agreement, overlap), levers(self._arms, matrices[..., :-1].swapaxes(1, 2) @ gradients)

    def peaks(self, poses: Rigid) -> Peaks:
        return self._pulls(poses)[0]

    def climb(self, poses: Rigid, step: float, rounds: int, settled: float = 0.0) -> Peaks:
        """Go uphill by at most `step` a round, until the rounds are spent or every step is shorter than `settled`."""
        count = len(poses.rotation)
        batch = count if on_device(self.points) else max(_POINTS_AT_ONCE // len(self.points), 1)
        first, *others = map_on_cores(
            lambda start: self._climb(poses[start : start + batch], step, rounds, settled),
            range(0, count, batch),
            self.points,
        )
        return sum(others, first)

    def fit(self, pose: Rigid, step: float, rounds: int, settled: float) -> Peaks:
        """Climb from one pose with the body's size free too, and give the rigid pose nearest to that over the overlap.

        One outline often lies inside the other. Where only one end of it is in view, a rigid climb slides to meet it.
        """
        peak = self._climb(pose, step, rounds, settled, resizing=True)
        points = self.points[:: len(self.points) // _FITTED_POINTS | 1]
        moved = peak.poses.apply(points)[0]
        overlap = namespace(points).isfinite(self._probe.at(moved)) + 1e-9
        return Peaks(fit_rigid(points, moved, overlap)[None], peak.agreement, peak.overlap)

    def _climb(self, poses: Rigid, step: float, rounds: int, settled: float, resizing: bool = False) -> Peaks:
        xp, body = namespace(self.points), self.body
        peaks, pulls = self._pulls(poses)
        lengths, before = xp.full(len(pulls), step), None
        for done in range(rounds):
            if resizing:
                outward = (pulls[:, -len(self._arms) :] * self._arms).sum(axis=1, keepdims=True)
                pulls = xp.concatenate([pulls, outward], axis=1)
            heading = _uphill(pulls)
            if before is not None:
                # A turn back means that the top was passed, and a straight run that it is still far.
                lengths = xp.minimum(lengths * (0.82 + 0.48 * dot(heading, before)), step)
                if settled and done % 2 and float(lengths.max()) < settled:
                    break
            steps = heading * lengths[:, None]
            poses = body.stepped(poses, steps[:, : body.freedoms])
            if resizing:
                growth = xp.eye(len(body.centre)) * (1 + steps[:, -1:, None] / body.radius)
                poses = poses @ Rigid.about(growth, body.centre, body.centre)
            peaks, pulls = self._pulls(poses)
            before = heading
        return peaks


def _uphill(pulls: Array) -> Array:
    """A Newton step's direction, with the pulls' scatter for the curvature (Berndt, Hall, Hall and Hausman)."""
    xp = namespace(pulls)
    scatter = (pulls @ pulls.swapaxes(1, 2)).astype(xp.float64)
    damping = _DAMPING * scatter.trace(axis1=1, axis2=2) / pulls.shape[1] + 1e-30
    scatter += damping[:, None, None] * xp.eye(pulls.shape[1])
    return unit(xp.linalg.solve(scatter, pulls.sum(axis=2)[..., None].astype(xp.float64))[..., 0])
