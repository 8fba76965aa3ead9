"""Training one network."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, host_stage, namespace
from anatomykit.compute.fusion import fused
from anatomykit.compute.products import dot
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import side_by_side
from anatomykit.shape_prior import thresholds
from anatomykit.shape_prior.network.augmentation import Augmentation, TrainingScans, TrainingViews
from anatomykit.shape_prior.network.model import Member, NetworkModel
from anatomykit.shape_prior.network.optimiser import Muon
from anatomykit.shape_prior.network.schedule import Schedule
from anatomykit.shape_prior.network.unet import (
    Convolution,
    Sides,
    backward,
    forward,
    softmax,
    split_cells,
    voxel_logits,
)
from anatomykit.shape_prior.network.window import Stage, Window

#: In voxels. It keeps a label that a tile only grazes from owning the loss.
_DICE_SMOOTHING = 20


class _Lesson(NamedTuple):
    rate: float
    wholes: TrainingViews
    starts: Array
    tiles: TrainingViews


def train_member(
    model: NetworkModel,
    start: Member,
    scans: TrainingScans,
    repeats: Array,
    schedule: Schedule,
    random: np.random.Generator,
    progress: Progress,
) -> Member:
    """The weights after the schedule's steps from `start`. `repeats` says how often each case is seen in a round.

    In each step the coarse stage learns from augmented cases, and the fine one learns to correct it in a tile of each.
    """
    window, tile, xp = model.window, tile_shape(model.window.fine), namespace(model.templates.near)
    # A tile may lack a label, so the fine stage's Dice is of the last few together.
    coarse, fine = map(partial(_Learner, schedule), model.layers, start, (0, thresholds.DICE_MEMORY))
    # Drawing noise afresh would take a tenth of each step.
    count = 2 * model.channels * max(math.prod(window.coarse.shape), math.prod(tile))
    noise = xp.asarray(random.standard_normal(count, np.float32))
    (steps, batch), seen = schedule, np.repeat(np.arange(len(repeats)), repeats)
    order = np.concatenate([random.permutation(seen) for _ in range(math.ceil((steps + 1) * batch / len(seen)))])

    def draw(step: int) -> _Lesson:
        with host_stage("augmentation"):
            augmentation = Augmentation(model, scans, order[step * batch : (step + 1) * batch], noise, random)
        return _Lesson(schedule.rate(step), augmentation.coarse_views(), *augmentation.fine_views(tile))

    def teach_coarse(lesson: _Lesson) -> Array:
        views = lesson.wholes
        return coarse.learn(window.coarse_inputs(views.grey, views.known), views, 0, lesson.rate)

    def teach_fine(taught: tuple[_Lesson, Array] | None, next_step: int) -> _Lesson:
        if taught is not None:
            (rate, _, starts, views), logits = taught[0], voxel_logits(taught[1], window.coarse.pool)
            logits = split_cells(window.refined(logits, starts + _slips(window, batch, random), tile), window.fine.pool)
            fine.learn(window.fine_inputs(views.grey, views.known, logits), views, logits, rate)
        return draw(next_step)

    # The fine stage is a step behind, so that a second core can take it and the next augmentation.
    lesson, taught = draw(0), None
    for step in range(steps):
        progress("Training the networks", step / steps)
        logits, following = side_by_side(noise, partial(teach_coarse, lesson), partial(teach_fine, taught, step + 1))
        taught, lesson = (lesson, logits), following
    return tuple(coarse.weights), tuple(fine.weights)


def _slips(window: Window, count: int, random: np.random.Generator) -> Array:
    """The coarse stage errs more on a new person than on these, so its logits are moved for the fine one to correct."""
    steps, sizes = np.diag(window.to_fine)[:-1], random.uniform(0, 2, (count, 1))
    return random.normal(0, thresholds.SLIP_SIGMA * sizes * np.sqrt(np.maximum(steps**2 - 1, 0)))


def tile_shape(stage: Stage) -> Sides:
    tile, unit = np.array(stage.shape), stage.unit
    while tile.prod() > thresholds.TILE_CELLS[len(tile)] * math.prod(stage.pool):
        longest = np.argmax(tile * stage.spacing * np.where(unit > 1, 1, 2) * (tile > 2 * unit))
        tile[longest] -= unit[longest]
    return tuple(tile.tolist())


class _Learner:
    """One stage's weights, under cross-entropy plus the labels' mean soft Dice loss.

    With a `memory`, the Dice is of all views together, and its sums keep that fraction of their past with each view.
    """

    def __init__(
        self, schedule: Schedule, layers: Sequence[Convolution], start: Sequence[Array], memory: float
    ) -> None:
        self._layers, self._memory, self._optimiser = layers, memory**schedule.batch, Muon(start, schedule.momenta)
        self.weights = self._optimiser.weights
        self._sums: Array | None = None

    def learn(self, inputs: Array, views: TrainingViews, base: Array | float, rate: float) -> Array:
        """One step towards the views' targets for the output plus `base`. Returns the output before it."""
        values = forward(self._layers, self.weights, inputs)
        logits = (values[-1].reshape(views.targets.shape) + base).reshape(*views.is_labelled.shape, -1)
        slope = self._loss_gradient(logits, views.targets.reshape(logits.shape), views.is_labelled)
        self._optimiser.step(backward(self._layers, self.weights, values, slope.reshape(values[-1].shape)), rate)
        return values[-1]

    def _loss_gradient(self, logits: Array, targets: Array, is_labelled: Array) -> Array:
        """All are (views, labels, ...). A label that a case lacks may not have been drawn, so it is background."""
        xp, chances = namespace(logits), softmax(logits) * targets.sum(axis=1, keepdims=True)
        wanted, is_scored = targets, (is_labelled & (np.arange(targets.shape[1]) > 0))[..., None]
        if not is_labelled.all():
            merged = chances * xp.asarray(~is_scored)
            background = targets[:, :1] * merged / (merged.sum(axis=1, keepdims=True) + 1e-20)
            wanted = xp.where(xp.asarray(is_scored), targets, background)
        sums = xp.stack([dot(chances, targets), chances.sum(axis=2) + targets.sum(axis=2)])[..., None]
        if self._memory:
            sums = sums.mean(axis=1, keepdims=True)
        self._sums = sums if self._sums is None else sums + self._memory * (self._sums - sums)
        shared, total = self._sums[0] + _DICE_SMOOTHING, self._sums[1] + 2 * _DICE_SMOOTHING
        shares = xp.asarray((2 * is_scored / is_scored.sum(axis=1, keepdims=True)).astype(np.float32)) / total
        slope = shares * shared / total - shares * targets
        expected = dot(chances.swapaxes(1, 2), slope.swapaxes(1, 2))[:, None]
        return _through_softmax(slope, expected, chances, wanted, thresholds.CROSS_ENTROPY_WEIGHT / targets.shape[2])


@fused
def _through_softmax(_: Any, slope: Array, expected: Array, chances: Array, wanted: Array, weight: float) -> Array:
    """The Dice's `slope` in the chances becomes that in the logits, with the cross-entropy's added."""
    slope -= expected
    slope += weight
    slope *= chances
    slope -= weight * wanted
    return slope
