"""Training a prior from label maps."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.blas import single_blas_thread
from anatomykit.compute.progress import Progress
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.plane import flatten_slice
from anatomykit.report import Report
from anatomykit.shape_prior import thresholds
from anatomykit.shape_prior.confidence.calibration import ScoreCalibration
from anatomykit.shape_prior.preprocess.cases import Channels, channels_of, check_channels, label_values
from anatomykit.shape_prior.preprocess.grids import image_centre
from anatomykit.shape_prior.prior import ShapePrior
from anatomykit.shape_prior.settings import TrainSettings
from anatomykit.shape_prior.shapes.alignment import align_shapes, unlike_the_rest
from anatomykit.shape_prior.shapes.model_selection import select_kernel
from anatomykit.shape_prior.train.cross_validation import calibration_of, validation_figures, validation_warnings
from anatomykit.shape_prior.train.grouping import group_labels
from anatomykit.shape_prior.train.pairing import check_pairs
from anatomykit.shape_prior.train.pipeline import learn_networks, plan_training
from anatomykit.shape_prior.train.preparation import prepare_training
from anatomykit.shape_prior.train.reduction import scanned_spacing
from anatomykit.shape_prior.trained import Structure, TrainedPrior

_MAX_LABELS = 127


@dataclass(frozen=True, kw_only=True, eq=False)
class PriorTrainingResult(Report):
    prior: TrainedPrior


# BLAS rounds differently on more threads, and learning magnifies that. The work is shared among cores without it.
@single_blas_thread()
def train_prior(
    label_maps: Sequence[Image],
    images: Sequence[Channels] | None,
    settings: TrainSettings,
    progress: Progress,
    *,
    structures: Sequence[Structure] = (),
    groups: Sequence[Hashable] | None = None,
) -> PriorTrainingResult:
    """Learn a kernel PCA shape model for each label and, by default with images, how the labels look.

    Parameters
    ----------
    label_maps
        Whole numbers or booleans, on any grids in world RAS millimetres; all 3D, or all single slices. Every value
        but 0 is learnt, and a map may lack some of them.
    images
        For each label map, in order, its image or its aligned channels. The published method takes only their fields
        of view, for the usual position.
    structures
        The names and colours of any of the values.
    groups
        For each label map, whose it is. By default each is another person's.

    Returns
    -------
    PriorTrainingResult
        The prior and, with images, its cross-validated Dice and volume error. `figures["labels"]` has each label's
        figures, and the others are their means, or the lowest. Training is repeatable.
    """
    cases = None if images is None else list(map(channels_of, images))
    _check_inputs(label_maps, cases, groups)
    scans = None if cases is None else [channels[0] for channels in cases]
    present = list(map(label_values, label_maps))
    named = {each.value: each for each in structures}
    learnt = tuple(named.get(value, Structure(value)) for value in sorted(set().union(*present)))
    _check_labels(label_maps, present, learnt)
    share = 0.04 if cases and settings.method == "default" else 1
    warnings = list(check_pairs(label_maps, scans, progress.part(0, 0)) if scans else ())
    models = []
    for index, structure in enumerate(learnt):
        owners = [case for case, values in enumerate(present) if structure.value in values]
        masks = [label_maps[case].with_voxels(label_maps[case].voxels == structure.value) for case in owners]
        part = progress.part(share * index / len(learnt), share * (index + 1) / len(learnt))
        models.append(_learn_shape(masks, scans and [scans[case] for case in owners], owners, part))
        warnings += [_about(structure, learnt, warning) for warning in models[-1].warnings]
    rows, networks = [model.figures for model in models], []
    calibrations: dict[int, ScoreCalibration | None] = {}
    if cases and scans and settings.method == "default":
        windows = group_labels(label_maps, scans, [each.value for each in learnt], settings.effort)
        effort = settings.effort / len(windows)
        for number, window in enumerate(windows):
            part = progress.part(share, 1).part(number / len(windows), (number + 1) / len(windows))
            rotations = _shape_rotations([models[label] for label in window])
            maps, channels = [label_maps[case] for case in rotations], [cases[case] for case in rotations]
            values, people = [learnt[label].value for label in window], _number_people(groups, list(rotations))
            network, prepared = prepare_training(
                maps, channels, values, [*rotations.values()], people, effort, part.part(0, 0.02)
            )
            schedule, priors = plan_training(network, len(prepared), effort), [models[label].prior for label in window]
            network, left_out = learn_networks(network, priors, prepared, people, schedule, part.part(0.02, 1))
            networks.append(replace(network, labels=window))
            for index, label in enumerate(window):
                calibrations[label] = calibration_of(left_out, index)
                rows[label] = validation_figures(left_out, index) | rows[label] | {"prior_weight": 0.0}
                rows[label] |= {"training_steps": schedule.steps, "scans_per_step": schedule.batch}
                warnings += [_about(learnt[label], learnt, each) for each in validation_warnings(left_out, index, maps)]
        if groups is not None and len(set(groups)) == 1:
            warnings.append("All the scans are one person's, so cross-validation says nothing about other people.")
    shapes, by_label = tuple(model.prior for model in models), tuple(map(calibrations.get, sorted(calibrations)))
    prior = TrainedPrior(learnt, shapes, tuple(networks), by_label)
    labels = [{"label": each.value, **row} for each, row in zip(learnt, rows, strict=True)]
    figures = _overall_figures(rows) | {"shapes": len(label_maps), "dimension": prior.dimension, "labels": labels}
    return PriorTrainingResult(prior=prior, figures=figures, warnings=tuple(warnings))


class _LearntShape(NamedTuple):
    """`rotations` are those that aligned the shapes, by the index of their case."""

    prior: ShapePrior
    rotations: dict[int, Array]
    figures: dict[str, Any]
    warnings: list[str]


def _learn_shape(
    masks: Sequence[Image], images: Sequence[Image] | None, cases: list[int], progress: Progress
) -> _LearntShape:
    aligned = align_shapes([flatten_slice(mask) for mask in masks], progress.part(0, 0.9))
    xp, poses = namespace(aligned.shapes), aligned.poses
    offsets = [
        pose.centre - image_centre(flatten_slice(image)) for pose, image in zip(poses, images or masks, strict=True)
    ]
    sizes = np.array([pose.size for pose in poses])
    spacing = np.median([scanned_spacing(image) for image in images or masks], axis=0)
    prior = ShapePrior(aligned.grid, aligned.shapes.astype(xp.float16), sizes, np.mean(offsets, axis=0), spacing)
    if not download((prior.mean_shape.voxels < 0).any()):
        raise InputError("the labels have no shape in common, so they cannot be of one organ")
    overlaps = aligned.overlaps()
    warnings = [
        f"{mask.name} is unlike the other shapes (Dice {overlap:.2f} with their mean); check its label."
        for mask, overlap, is_unlike in zip(masks, overlaps, unlike_the_rest(overlaps), strict=True)
        if is_unlike
    ]
    if len(masks) < thresholds.MIN_SHAPES:
        warnings.append(f"{len(masks)} shapes say little about how the organ varies; a dozen is a good start.")
    width, neighbours, restored = select_kernel(prior.coarse_shapes[1], progress.part(0.9, 1))
    prior = replace(prior, kernel_width=width, neighbours=neighbours, lowest_restored_dice=float(restored.min()))
    figures = {
        "shapes": len(masks),
        "dimension": prior.dimension,
        "cell_size_mm": prior.grid.step * prior.usual_size,
        "dice_with_mean_shape": float(np.mean(overlaps)),
        "left_out_shape_dice": float(restored.mean()),
        "kernel_width": width,
        "neighbours": neighbours,
        "prior_weight": prior.weight,
    }
    rotations = {case: pose.rotation for case, pose in zip(cases, poses, strict=True)}
    return _LearntShape(prior, rotations, figures, warnings)


def _shape_rotations(models: Sequence[_LearntShape]) -> dict[int, Array]:
    """For each case that has any of the labels, in order, the rotation of its largest."""
    rotations: dict[int, Array] = {}
    for model in sorted(models, key=lambda each: each.prior.usual_size):
        rotations |= model.rotations
    return dict(sorted(rotations.items()))


def _number_people(groups: Sequence[Hashable] | None, cases: list[int]) -> Array:
    """Each of these cases' person, from 0. One person alone cannot be left out, so then each scan counts as another."""
    people = [groups[case] for case in cases] if groups else cases
    numbers = {person: number for number, person in enumerate(dict.fromkeys(people))}
    return np.array([numbers[person] for person in people]) if len(numbers) > 1 else np.arange(len(cases))


def _about(structure: Structure, learnt: Sequence[Structure], warning: str) -> str:
    return warning if len(learnt) == 1 else f"{structure.title}: {warning}"


def _overall_figures(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    if len(rows) == 1:
        return rows[0]
    columns = {key: [row[key] for row in rows if key in row] for each in rows for key in each}
    return {key: min(values) if key.startswith("lowest") else float(np.mean(values)) for key, values in columns.items()}


def _check_inputs(
    maps: Sequence[Image], cases: Sequence[Sequence[Image]] | None, groups: Sequence[Hashable] | None
) -> None:
    if len(maps) < 2:
        raise InputError(f"a prior needs at least 2 label maps, not {len(maps)}")
    if cases is not None and len(cases) != len(maps):
        raise InputError(f"there are {len(maps)} label maps and {len(cases)} images; give one image for each")
    if groups is not None and len(groups) != len(maps):
        raise InputError(f"there are {len(maps)} label maps and {len(groups)} groups; give one group for each")
    dimension = flatten_slice(maps[0]).ndim
    for item in itertools.chain(maps, *(cases or ())):
        if flatten_slice(item).ndim != dimension:
            raise InputError(f"it is {flatten_slice(item).ndim}D and {maps[0].name} is {dimension}D", item.name)
    if cases:
        for channels in cases:
            check_channels(channels, len(cases[0]))


def _check_labels(maps: Sequence[Image], present: Sequence[list[int]], learnt: Sequence[Structure]) -> None:
    if len(learnt) > _MAX_LABELS:
        raise InputError(f"the label maps hold {len(learnt)} values, and a prior takes {_MAX_LABELS}; are they scans?")
    for labels in (labels for labels, values in zip(maps, present, strict=True) if not values):
        raise InputError("it is empty", labels.name)
    for structure in learnt:
        owners = [labels for labels, values in zip(maps, present, strict=True) if structure.value in values]
        if len(owners) == 1:
            raise InputError(f"no other case has its {structure.title}, so that cannot be learnt", owners[0].name)
