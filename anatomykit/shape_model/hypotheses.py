"""Choosing among the poses, sides and scales that a search offers, by the evidence of a short fit from each."""

import math
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import Progress
from anatomykit.geometry.rigid import Rigid, fit_rigid
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model.posterior import LANDMARK_ERROR, Estimate, Fitter, Probing
from anatomykit.shape_model.search import SAME_POSE, Candidates

TRIAL_POINTS = 128
_TRIAL_SLACKS = (0.008, 0.004, 0.002)
#: At most so many candidates are tried, and none whose cost in the search is this far above the best.
_MOST_TRIALS, _HOPELESS = 8, 20
#: After its first rounds, a trial that is this far behind is dropped.
_BEHIND = 12


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`cost` is the negative logarithm of the evidence, for the first `TRIAL_POINTS` points."""

    estimate: Estimate
    cost: float
    is_mirrored: bool


def weigh(
    fitter: Fitter, probing: Probing, sides: tuple[int, ...], progress: Progress, most: int = _MOST_TRIALS
) -> list[Hypothesis]:
    """The distinct ways in which the points can lie on the bone, likeliest first."""
    progress("Searching for the pose", 0)
    few = probing.first(TRIAL_POINTS)
    candidates = _candidates(fitter, few, sides)
    costs, is_mirrored = download((candidates.costs, candidates.is_mirrored))
    order = np.argsort(costs)
    hopeful = [number for number in order[:most].tolist() if costs[number] < costs.min() + _HOPELESS]
    trials = [
        Hypothesis(
            fitter.start(each.poses, fitter.search.displacements(few.points, each)), 0, bool(is_mirrored[number])
        )
        for number, each in ((number, candidates[number]) for number in hopeful)
    ]
    for done, slack in enumerate(_TRIAL_SLACKS):
        progress("Comparing poses", (1 + done / len(_TRIAL_SLACKS)) / 2)
        estimates = [fitter.refine(few, trial.estimate, slack) for trial in trials]
        costs = download(namespace(few.points).stack([estimate.cost for estimate in estimates]))
        trials = [
            Hypothesis(estimates[number], float(costs[number]), trials[number].is_mirrored)
            for number in np.argsort(costs).tolist()
            if done == 0 or costs[number] < costs.min() + _BEHIND
        ]
    return _distinct(trials, few.points)


def cost_in_own_units(best: Hypothesis, scale: float, count: int) -> float:
    """A cost that can be compared between scales, since shrinking the points shrinks their residuals too."""
    return best.cost - min(count, TRIAL_POINTS) * math.log(scale)


def _candidates(fitter: Fitter, probing: Probing, sides: tuple[int, ...]) -> Candidates:
    if probing.named is None or probing.landmarks is None:
        return fitter.search.anywhere(probing.points, sides)
    xp, named, aims = namespace(probing.points), probing.named, probing.landmarks.blend(fitter.shape.vertices)
    flips = xp.asarray(np.array([np.diag([1, 1, side]) for side in sides], np.float32))
    fitted = fit_rigid(named @ flips, aims)
    starts = Rigid(fitted.rotation @ flips, fitted.translation)
    # One or two landmarks, or several in a row, leave a turn open, and then only choose among the search's poses.
    found = fitter.search.from_poses(probing.points, starts).joined(fitter.search.anywhere(probing.points, sides))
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
