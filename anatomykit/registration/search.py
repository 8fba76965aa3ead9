"""Finding the peaks that are worth refining: many starts on few points, then fewer on more."""

from typing import Protocol, Self

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.progress import Progress
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration.poses import Body, Peaks, joined
from anatomykit.registration.starts import clustered_starts, look_alikes, shaken, spread_starts

#: Poses nearer than this share of the radius are on their way to one peak.
_MERGING = 0.15
#: Rotations in a search of the least effort.
_ROTATIONS = 64
#: Starts between two chances to cancel.
_STARTS_AT_ONCE = 320


class Climber(Protocol):
    def climb(self, poses: Rigid, step: float, rounds: int, settled: float = 0.0) -> Peaks: ...


class Pairing(Protocol):
    """Two images or two surfaces. A pose takes the one that is `body` onto the one that is `target`."""

    @property
    def body(self) -> Body: ...
    @property
    def target(self) -> Body: ...
    @property
    def outlines(self) -> tuple[Array, Array]:
        """Points that fill or cover each of the two evenly."""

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

    def here(self, pose: Rigid) -> Peaks:
        """From one pose as it is, since smoothing could lead it astray, and by way of the middle level."""
        return self.from_close(joined(pose, self._on_middle(pose).poses))

    def first(self, current: Rigid, progress: Progress) -> Peaks:
        """From the current pose, the k-means poses and an even grid of rotations."""
        # A slice has so few freedoms that it can afford shifts at once, and so little evidence that it needs them.
        effort, scatter, finalists = (3, 0.5, 6) if len(self._body.centre) == 2 else (1, 0, 3)
        starts = joined(current, clustered_starts(*self._pairing.outlines), self._spread(effort, scatter))
        return self.from_afar(starts, finalists, progress)

    def wider(self, effort: int, scatter: float, progress: Progress) -> Peaks:
        """From `effort` times as many rotations, with shifts."""
        return self.from_afar(self._spread(effort, scatter), 3 + effort // 4, progress)

    def swapped(self, effort: int, scatter: float, progress: Progress) -> Peaks:
        """The same with the two changing roles, which changes the landscape."""
        return self.from_close(Search(self._pairing.swapped()).wider(effort, scatter, progress).poses.inverse())

    def around(self, pose: Rigid) -> Peaks:
        """Near one pose. A head in a slab can slide and nod a long way with little to show for it."""
        return self.from_near(shaken(self._body, pose, 2 * self._body.freedoms, 0.3, self._random), 2)

    def beside(self, pose: Rigid) -> Peaks:
        """Close to one pose, on the sharp images alone: smoothing shifts the peak of two that have little in common."""
        return self.from_close(shaken(self._body, pose, 2 * self._body.freedoms, 0.15, self._random))

    def opposite(self, pose: Rigid) -> Peaks:
        return self.from_near(look_alikes(self._body, pose), 2)

    def from_afar(self, starts: Rigid, finalists: int, progress: Progress) -> Peaks:
        batches, count, step = [], len(starts.rotation), 0.15 * self._body.radius
        for done in range(0, count, _STARTS_AT_ONCE):
            progress("Searching for the pose", 0.7 * done / count)
            batches.append(self._pairing.coarse.climb(starts[done : done + _STARTS_AT_ONCE], step, rounds=9))
        progress("Searching for the pose", 0.7)
        return self.from_near(self._best(sum(batches[1:], batches[0]), 5 * finalists), finalists)

    def from_near(self, starts: Rigid, finalists: int) -> Peaks:
        return self.from_close(self._best(self._on_middle(starts), finalists))

    def from_close(self, starts: Rigid) -> Peaks:
        radius = self._body.radius
        return self._pairing.rescored(self._pairing.fine.climb(starts, 0.04 * radius, 14, 0.006 * radius))

    def _on_middle(self, starts: Rigid) -> Peaks:
        return self._pairing.middle.climb(starts, 0.08 * self._body.radius, rounds=11)

    def _spread(self, effort: int, scatter: float) -> Rigid:
        count = effort * _ROTATIONS
        return spread_starts(self._body, self._pairing.target, count, scatter, self._random)

    def _best(self, peaks: Peaks, count: int) -> Rigid:
        return peaks.poses[self._body.best_apart(peaks.poses, peaks.scores, count, _MERGING * self._body.radius)]
