"""Running the learnt region term on a scan."""

import functools
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import namespace
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.distances import dice
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import rotations_by
from anatomykit.shape_prior.cascade import STAGES, Belief, classified, features_at
from anatomykit.shape_prior.features import REACH
from anatomykit.shape_prior.grids import preview_of
from anatomykit.shape_prior.lattice import extent_of, like
from anatomykit.shape_prior.locating import Candidate, by_appearance
from anatomykit.shape_prior.network import Network
from anatomykit.shape_prior.pose import Pose
from anatomykit.shape_prior.prior import Look, Prior

_STAGE = "Classifying the voxels"
#: Candidates within this much of the best score are shown to the classifier, whose log-odds then count this much.
_CLOSE_SCORE, _PRESENCE_WORTH = 0.2, 0.02
_MOST_RIVALS = 4
#: Each chain reads the scan turned a little differently, by about this many radians, so that their errors differ.
_WOBBLE = 0.08


@dataclass(frozen=True, eq=False)
class Recognition:
    """`presence` is the log-odds that this is the organ, and `agreement` the chains' mean Dice with their consensus."""

    belief: Belief
    correlation: float
    presence: float
    agreement: float


def recognise(prior: Prior, look: Look, scan: Image, guide: Pose | None, progress: Progress) -> Recognition:
    """The chains' mean log-odds for the likeliest candidate, on the finest grid of an upright scan."""

    def step(start: Pose | Belief, stage: int, network: Network) -> tuple[Belief, float]:
        belief, presence = classified(features_at(scan, start, stage, prior.scales, prior.mean_shape), network)
        return prior.scales.followed(belief), presence

    def first_look(candidate: Candidate) -> tuple[float, Candidate, Pose]:
        features = features_at(scan, candidate.pose, 0, prior.scales, prior.mean_shape)
        beliefs, presences = zip(*(classified(features, chain[0]) for chain in look.chains), strict=True)
        pose = prior.scales.followed(_mean_of(list(beliefs), beliefs[0].odds)).pose
        return candidate.score + _PRESENCE_WORTH * float(np.mean(presences)), candidate, pose

    candidates = by_appearance(prior, look, scan, guide, progress.part(0, 0.3))
    rivals = [each for each in candidates[:_MOST_RIVALS] if each.score > candidates[0].score - _CLOSE_SCORE]
    progress(_STAGE, 0.3)
    _, chosen, pose = max(map_on_cores(first_look, rivals, scan.voxels), key=lambda found: found[0])
    wobbles = np.random.default_rng(0).normal(0, _WOBBLE, (len(look.chains), 1 if scan.ndim == 2 else 3))
    starts: list[Pose | Belief] = [
        pose.turned(pose.rotation @ turn) for turn in rotations_by(wobbles - wobbles.mean(axis=0))
    ]
    presences: list[float] = []
    for stage in range(STAGES):
        progress(_STAGE, 0.4 + 0.6 * stage / STAGES)
        work = [(start, stage, chain[stage]) for start, chain in zip(starts, look.chains, strict=True)]
        beliefs, answers = zip(*map_on_cores(lambda item: step(*item), work, scan.voxels), strict=True)
        starts, presences = list(beliefs), presences or list(answers)
        progress.preview(functools.partial(preview_of, beliefs[0].mask))
    cell, extents = prior.scales.cell(-1, pose.size), np.vstack([extent_of(belief.mask) for belief in beliefs])
    grid = prior.scales.window(scan, extents, cell, (REACH - 4) * cell)
    mean = _mean_of(list(beliefs), grid)
    agreement = float(np.mean([dice(like(belief.odds, grid) > 0, mean.mask.voxels) for belief in beliefs]))
    mean = Belief(pose, mean.odds.with_voxels(mean.odds.voxels + look.bias))
    return Recognition(prior.scales.followed(mean), chosen.correlation, float(np.mean(presences)), agreement)


def _mean_of(beliefs: list[Belief], grid: Image) -> Belief:
    odds = namespace(grid.voxels).stack([like(belief.odds, grid) for belief in beliefs]).mean(axis=0)
    return Belief(beliefs[0].pose, grid.with_voxels(odds))
