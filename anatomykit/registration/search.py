"""Finding the peaks that are worth refining: many starts on few points, then fewer on more."""

import math
from typing import Protocol, Self

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.progress import Progress
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration.poses import Body, Peaks, joined
from anatomykit.registration.starts import clustered_starts, look_alikes, shaken, shifted, spread_starts

#: Poses nearer than this share of the radius are on their way to one peak.
_MERGING = 0.15
#: Rotations in a search of the least effort.
_ROTATIONS = 64
#: Half turns of the best pose that join them in a wider search, and their random shift as a share of the radius.
_TURNS, _TURN_SHIFT = 20, 0.4
_MOST_EFFORT = 20
#: Starts between two chances to cancel.
_STARTS_AT_ONCE = 320


class Climber(Protocol):
    def climb(self, poses: Rigid, step: float, rounds: int, settled: float = 0.0, kept: int = 0) -> Peaks:
        """It may give up poses that lag, short of their peaks, but not the first `kept`."""


class Pairing(Protocol):
    """Two images or two surfaces. A pose takes the one that is `body` onto the one that is `target`."""

    @property
    def body(self) -> Body: ...
    @property
    def target(self) -> Body: ...
    @property
    def outlines(self) -> tuple[Array, Array]:
        """About `TILT_POINTS` points on the host that fill or cover each of the two evenly."""

    @property
    def coarse(self) -> Climber: ...
    @property
    def middle(self) -> Climber: ...
    @property
    def fine(self) -> Climber: ...
    def swapped(self) -> Self: ...
    def rescored(self, peaks: Peaks) -> Peaks:
        """The peaks of `fine`, scored for the final choice."""

    def refined(self, pose: Rigid, score: float, progress: Progress) -> tuple[Rigid, float]:
        """The last fit from a peak of this score, and the mean squared distance between fits to different evidence."""


class Search:
    """Every batch that it returns is scored on the same points, so that batches can be compared."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing, self._body, self._random = pairing, pairing.body, np.random.default_rng(0)

    def first(self, likely: Rigid, progress: Progress) -> Peaks:
        """From the `likely` poses, the k-means poses and an even grid of rotations. The likely ones' peaks lead."""
        # A slice has so few freedoms that it can afford shifts at once, and so little evidence that it needs them.
        effort, scatter, finalists = (3, 0.5, 6) if len(self._body.centre) == 2 else (1, 0, 3)
        starts = joined(likely, clustered_starts(*self._pairing.outlines), self._spread(effort, scatter))
        groups = (likely, len(likely.rotation)), (self._promising(starts, finalists, progress), finalists)
        # The likely poses go on as they are too, since smoothing could lead them astray.
        # A low peak can win for lying near them, so they may not be given up on a slope.
        return self._from_close(joined(likely, self._finalists(*groups)), kept=2 * len(likely.rotation))

    def wider(self, effort: int, scatter: float, progress: Progress, best: Rigid | None = None) -> Peaks:
        """From `effort` times as many rotations, with shifts, and more for a part, which could lie in many places.

        The `best` pose may be the true one turned over, but a cropped anatomy does not show about which point.
        """
        effort = min(round(effort * self._room), _MOST_EFFORT)
        starts, finalists = self._spread(effort, scatter), 3 + effort // 4
        if best is not None:
            reach = _TURN_SHIFT * self._body.radius
            starts = joined(shifted(self._half_turns(best), effort * _TURNS, reach, self._random), starts)
        return self._from_close(self._finalists((self._promising(starts, finalists, progress), finalists)))

    def swapped(self, effort: int, scatter: float, progress: Progress) -> Peaks:
        """The same with the two changing roles, which changes the landscape."""
        return self._from_close(Search(self._pairing.swapped()).wider(effort, scatter, progress).poses.inverse())

    def near(self, pose: Rigid, *, opposite: bool, around: bool) -> Peaks:
        """From a pose's half turns, or from round about it: a head in a slab can slide and nod with little to show."""
        groups = [self._half_turns(pose)] if opposite else []
        if around:
            groups.append(self._shaken(pose, 0.3))
        return self._from_close(self._finalists(*((group, 2) for group in groups)))

    def beside(self, pose: Rigid) -> Peaks:
        """Close to one pose, on the sharp images alone: smoothing shifts the peak of two that have little in common."""
        return self._from_close(self._shaken(pose, 0.15))

    @property
    def _room(self) -> float:
        """How many times the body would fit into the target, and at least once."""
        own, other = (abs(np.linalg.det(body.spread)) for body in (self._body, self._pairing.target))
        return math.sqrt(other / max(own, other / _MOST_EFFORT**2)) if other > own else 1.0

    def _promising(self, starts: Rigid, finalists: int, progress: Progress) -> Rigid:
        """A few of the best poses on the coarse level for each finalist."""
        batches, count, step = [], len(starts.rotation), 0.15 * self._body.radius
        for done in range(0, count, _STARTS_AT_ONCE):
            progress("Searching for the pose", 0.7 * done / count)
            batches.append(self._pairing.coarse.climb(starts[done : done + _STARTS_AT_ONCE], step, rounds=9))
        progress("Searching for the pose", 0.7)
        peaks = sum(batches[1:], batches[0])
        return self._best(peaks.poses, peaks.scores, 5 * finalists)

    def _finalists(self, *groups: tuple[Rigid, int]) -> Rigid:
        """So many of the best from each group of starts, which climb the middle level in one batch."""
        peaks = self._pairing.middle.climb(joined(*(starts for starts, _ in groups)), 0.08 * self._body.radius, 11)
        scores, best, done = peaks.scores, [], 0
        for starts, count in groups:
            rows = slice(done, done := done + len(starts.rotation))
            best.append(self._best(peaks.poses[rows], scores[rows], count))
        return joined(*best)

    def _from_close(self, starts: Rigid, kept: int = 0) -> Peaks:
        radius = self._body.radius
        return self._pairing.rescored(self._pairing.fine.climb(starts, 0.04 * radius, 14, 0.006 * radius, kept))

    def _half_turns(self, pose: Rigid) -> Rigid:
        """About the main axes of both, since either may be the more complete."""
        return joined(look_alikes(self._body, pose), look_alikes(self._pairing.target, pose.inverse()).inverse())

    def _shaken(self, pose: Rigid, reach: float) -> Rigid:
        return shaken(self._body, pose, 2 * self._body.steps.count, reach, self._random)

    def _spread(self, effort: int, scatter: float) -> Rigid:
        count = effort * _ROTATIONS
        return spread_starts(self._body, self._pairing.target, count, scatter, self._random)

    def _best(self, poses: Rigid, scores: Array, count: int) -> Rigid:
        return poses[self._body.best_apart(poses, scores, count, _MERGING * self._body.radius)]
