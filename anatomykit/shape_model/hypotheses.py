"""Choosing among the poses, sides and scales that a search offers, by the evidence of a short fit from each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import Progress
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model.estimates import Estimate, Probing
from anatomykit.shape_model.posterior import LANDMARK_ERROR, Fitter
from anatomykit.shape_model.search import SAME_POSE, Candidates

TRIAL_POINTS = 128
_TRIAL_SLACKS = (0.008, 0.004, 0.002)
#: At most so many candidates are tried, and none whose cost in the search is this far above the best.
_MOST_TRIALS, _HOPELESS = 8, 20
#: After its first rounds, a trial that is this far behind is dropped.
_BEHIND = 12
#: Added to the cost of the other side, so that a toss-up goes to the side that most training bones had.
_OTHER_SIDE = 1.0
#: A best trial may hide a better pose if it needs this much local change, trusts so few points, or leads by so little.
_SUSPECT_NOVELTY, _SUSPECT_TRUST, _SUSPECT_LEAD, _MORE_EFFORT = 1.5, 0.8, 6, 4
#: Fewer points have close rivals by nature, and a harder search finds no truer pose.
_TELLING_POINTS = 25
#: Names are wrong if heeding them costs this much in the search, and this much more for each.
_MISNAMED = (15, 3)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`cost` is the negative logarithm of the evidence, for the first `TRIAL_POINTS` points."""

    estimate: Estimate
    cost: float
    is_mirrored: bool


class Weighed(NamedTuple):
    """`hypotheses` are the distinct ways in which the points can lie on the bone, likeliest first."""

    hypotheses: list[Hypothesis]
    is_misnamed: bool


def weigh(fitter: Fitter, probing: Probing, sides: tuple[int, ...], progress: Progress) -> Weighed:
    """Names that contradict the points, such as a list's automatic ones, are ignored."""
    progress("Searching for the pose", 0)
    few = probing.first(TRIAL_POINTS)
    candidates = _candidates(fitter, few, sides)
    heeded = _heeding_names(fitter, few, sides, candidates)
    is_misnamed = few.named is not None and bool(
        heeded.costs.min() - candidates.costs.min() > _MISNAMED[0] + _MISNAMED[1] * len(few.named)
    )
    if is_misnamed:
        few, heeded = few.unnamed(), candidates
    trials = _distinct(_tried(fitter, few, heeded, _MOST_TRIALS), few.points)
    if _may_hide_a_better_pose(trials):
        progress("Searching harder for the pose", 0.3)
        candidates = _candidates(fitter, few, sides, _MORE_EFFORT)
        trials += _tried(fitter, few, _heeding_names(fitter, few, sides, candidates), _MOST_TRIALS)
        trials = _distinct(sorted(trials, key=lambda trial: trial.cost), few.points)
    return Weighed(trials, is_misnamed)


def quick_cost(fitter: Fitter, probing: Probing, sides: tuple[int, ...]) -> float:
    """About the cost of the best hypothesis, per point, whatever the points are called."""
    few = probing.first(TRIAL_POINTS).unnamed()
    return _tried(fitter, few, _candidates(fitter, few, sides), 2)[0].cost / len(few.points)


def _may_hide_a_better_pose(trials: list[Hypothesis]) -> bool:
    best, *others = trials
    assert best.estimate.trust is not None
    if others and len(best.estimate.trust) >= _TELLING_POINTS and others[0].cost < best.cost + _SUSPECT_LEAD:
        return True
    return bool((best.estimate.novelty[0] > _SUSPECT_NOVELTY) | (best.estimate.trust.mean() < _SUSPECT_TRUST))


def _tried(fitter: Fitter, few: Probing, candidates: Candidates, most: int) -> list[Hypothesis]:
    """Likeliest first."""
    xp = namespace(few.points)
    candidates = candidates[xp.argsort(candidates.costs)[:most]]
    costs, is_mirrored = download((candidates.costs, candidates.is_mirrored))
    hopeful = slice(int((costs < costs[0] + _HOPELESS).sum()))
    candidates, is_mirrored = candidates[hopeful], is_mirrored[hopeful]
    estimates = fitter.start(candidates.poses, fitter.search.displacements(few.points, candidates))
    for done, slack in enumerate(_TRIAL_SLACKS):
        estimates = fitter.refine(few, estimates, slack)
        assert estimates.cost is not None
        if done:
            costs = download(estimates.cost) + _OTHER_SIDE * is_mirrored
            if len(kept := np.flatnonzero(costs < costs.min() + _BEHIND)) < len(costs):
                estimates, costs, is_mirrored = estimates[xp.asarray(kept)], costs[kept], is_mirrored[kept]
    return [Hypothesis(estimates[at], float(costs[at]), bool(is_mirrored[at])) for at in np.argsort(costs).tolist()]


def _candidates(fitter: Fitter, probing: Probing, sides: tuple[int, ...], effort: int = 1) -> Candidates:
    found = fitter.search.anywhere(probing.points, sides, effort)
    resized = fitter.search.resized(probing.points, sides)
    return found if resized is None else found.joined(resized)


def _heeding_names(fitter: Fitter, probing: Probing, sides: tuple[int, ...], found: Candidates) -> Candidates:
    if probing.named is None or probing.landmarks is None:
        return found
    xp, named, aims = namespace(probing.points), probing.named, probing.landmarks.blend(fitter.shape.vertices)
    flips = xp.asarray(np.array([np.diag([1, 1, side]) for side in sides], np.float32))
    fitted = fit_rigid(named @ flips, aims)
    starts = Rigid(fitted.rotation @ flips, fitted.translation)
    # One or two landmarks, or several in a row, leave a turn open, and then only choose among the search's poses.
    found = found.joined(fitter.search.from_poses(probing.points, starts))
    misses = found.poses.apply(named) - aims
    penalties = dot(misses, misses).sum(axis=1) / (2 * (3 * LANDMARK_ERROR) ** 2)
    return Candidates(found.poses, found.deviations, found.costs + penalties)


def _distinct(trials: list[Hypothesis], points: Array) -> list[Hypothesis]:
    if len(trials) == 1:
        return trials
    places = namespace(points).stack([trial.estimate.pose.apply(points) - trial.estimate.shifts for trial in trials])
    gaps = places[:, None] - places
    is_near = download(dot(gaps, gaps).mean(axis=2) < SAME_POSE**2)
    is_near &= np.equal.outer(*[[trial.is_mirrored for trial in trials]] * 2)
    return [trial for number, trial in enumerate(trials) if is_near[number].argmax() == number]
