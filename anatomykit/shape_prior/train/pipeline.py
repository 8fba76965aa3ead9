"""The default method's training on images, after the shapes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from anatomykit.compute.arrays import Array, namespace, on_device, upload
from anatomykit.compute.batches import map_with_progress
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.shape_prior import thresholds
from anatomykit.shape_prior.network.augmentation import TrainingScans
from anatomykit.shape_prior.network.model import Member, NetworkModel
from anatomykit.shape_prior.network.schedule import Schedule
from anatomykit.shape_prior.network.training import train_member
from anatomykit.shape_prior.network.unet import initial_weights
from anatomykit.shape_prior.prior import ShapePrior
from anatomykit.shape_prior.train.cross_validation import LeftOutCase, assign_folds, validate_case
from anatomykit.shape_prior.train.preparation import PreparedCase

_MAX_VALIDATED_CASES, _LEAST_STEPS = 48, 10


def learn_networks(
    model: NetworkModel,
    shapes: Sequence[ShapePrior],
    cases: Sequence[PreparedCase],
    people: Array,
    schedule: Schedule,
    progress: Progress,
) -> tuple[NetworkModel, dict[int, LeftOutCase]]:
    """The model with two networks, and by index how the cases were segmented when left out.

    Each network first learns from half of the people and is tried on the others. It then goes on to learn from all,
    so validating costs hardly any of the training. `people` numbers each case's person.
    """
    like, share = cases[0].training.labels, thresholds.VALIDATION_SHARE
    folds = assign_folds(people, np.array([case.truth.volumes > 0 for case in cases]))
    scans = TrainingScans([case.training for case in cases], model.window.is_thick)
    randoms = [np.random.default_rng(fold) for fold in range(2)]
    members: list[Member] = [
        upload([initial_weights(layers, random) for layers in model.layers], namespace(like)) for random in randoms
    ]

    def train_both(repeats: Array, steps: Schedule, part: Progress) -> list[Member]:
        """`repeats`, (2, cases), says how often each network sees each case in a round."""
        done = [0.0, 0.0]

        def train(fold: int) -> Member:
            def report(stage: str, fraction: float) -> None:
                done[fold] = fraction
                part(stage, sum(done) / 2)

            return train_member(model, members[fold], scans, repeats[fold], steps, randoms[fold], Progress(report))

        return map_on_cores(train, range(2), like)

    def validate(index: int) -> LeftOutCase:
        return validate_case(dataclasses.replace(model, members=(members[folds[index]],)), shapes, cases[index])

    is_left_out, (before, after) = folds == np.arange(2)[:, None], schedule.split(share)
    members = train_both(1 - is_left_out, before, progress.part(0, share - 0.03))
    tried = range(0, len(cases), -(-len(cases) // _MAX_VALIDATED_CASES))
    results = map_with_progress(validate, tried, like, "Cross-validating", progress.part(share - 0.03, share))
    members = train_both(1 + is_left_out, after, progress.part(share, 1))
    return dataclasses.replace(model, members=tuple(members)), dict(zip(tried, results, strict=True))


def plan_training(model: NetworkModel, cases: int, effort: float) -> Schedule:
    """Each network's. More labels and channels make a step dearer, so there are fewer."""
    cost = 1 + thresholds.OUTPUT_COST * (len(model.anatomy.volumes) + 2 * model.channels - 3)
    if model.window.fine.levels == thresholds.LARGE_FINE_LEVELS:
        cost *= thresholds.LARGE_COST
    steps = thresholds.TRAINING_STEPS[len(model.axes)] * effort * min(cases / thresholds.FULL_WORK_SCANS, 1) / cost
    schedule = Schedule(_LEAST_STEPS + int(steps))
    return schedule.batched() if on_device(model.templates.near) else schedule
