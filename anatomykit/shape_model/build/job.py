"""Building a shape model from a prepared training set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anatomykit.compute.blas import single_blas_thread
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.report import Report
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.build.pipeline import learn_model
from anatomykit.shape_model.landmarks import Landmarks
from anatomykit.shape_model.model import ShapeModel
from anatomykit.shape_model.preprocess.training_set import TrainingSet
from anatomykit.shape_model.settings import MILLIMETRES_IN, PUBLISHED_VARIANCE_PERCENT, BuildSettings
from anatomykit.shape_model.surface_samples import mesh_sizes


@dataclass(frozen=True, kw_only=True, eq=False)
class BuildResult(Report):
    model: ShapeModel


def build_model(
    training: TrainingSet,
    template: Mesh,
    landmarks: Sequence[Landmarks],
    settings: BuildSettings,
    progress: Progress = SILENT,
) -> BuildResult:
    """Build a point distribution model (Cootes et al., 1995), with a Gaussian-process prior for the default fit.

    Correspondence is by non-rigid ICP, or with `method="published"` by the paper's B-spline free-form deformation.

    Parameters
    ----------
    training : from `prepare_training_set`: surfaces in RAS millimetres, each in any pose and of either side.
    template : `training.template()`, usually decimated. The model gets its n vertices and its faces.
    landmarks : sets of named points on some or all of the surfaces, in `settings.units`.

    Returns
    -------
    The model, in RAS millimetres. It is of the side that most of the bones are, and lies where the first of those does.
    """
    landmarks = [replace(each, points=each.points * MILLIMETRES_IN[settings.units]) for each in landmarks]
    groups = np.array(training.groups or range(len(training.meshes)))
    with single_blas_thread():
        model, mirrored, residuals, notes = learn_model(training, template, landmarks, groups, settings, progress)
    figures = model_figures(model, [*map(training.name, mirrored)], residuals) | {
        "cut": [*map(training.name, training.cut)],
        "surface": "open" if training.is_open or training.cut else "closed",
    }
    warnings = *training.warnings, *notes, *_warnings(training, model, residuals, settings)
    return BuildResult(model=model, figures=figures, warnings=warnings)


def model_figures(model: ShapeModel, mirrored: list[str], residuals: list[float]) -> dict[str, Any]:
    return {
        "meshes": len(model.scores),
        "vertices": len(model.mean.vertices),
        "modes": len(model.variances),
        "main_modes": model.modes_holding(PUBLISHED_VARIANCE_PERCENT),
        "side": model.side,
        "size": "removed" if model.is_size_removed else "kept",
        "bones": model.bone_names.tolist(),
        "mirrored": mirrored,
        "landmarks": len(model.landmarks.names),
        "mean_residual_mm": float(np.mean(residuals)),
        "residuals_mm": residuals,
    }


def number_groups(groups: Sequence[object], count: int) -> tuple[int, ...]:
    """Anonymous numbers for the people that these labels, one for each of `count` subjects, stand for."""
    if len(groups) != count:
        raise InputError(f"groups needs one label for each of the {count} subjects, and has {len(groups)}")
    numbers = {label: number for number, label in enumerate(dict.fromkeys(groups))}
    return tuple(numbers[label] for label in groups)


def _warnings(
    training: TrainingSet, model: ShapeModel, residuals: list[float], settings: BuildSettings
) -> Iterator[str]:
    relative, poor = np.array(residuals) / mesh_sizes(training.meshes), thresholds.POOR_BUILD_RESIDUAL
    limit = np.clip(thresholds.UNUSUAL_RESIDUAL_RATIO * np.median(relative), poor / 3, poor)
    for at in np.flatnonzero(relative > limit).tolist():
        yield f"The template fits {training.name(at)} badly ({residuals[at]:.3g} mm); is it the same bone, and whole?"
    if 0 < 2 * len(training.cut) <= len(residuals):
        names = ", ".join(map(training.name, training.cut))
        yield f"Only {training.kept_fraction:.0%} of the bone is modelled, because of the cut ends of {names}."
    if settings.units == "mm" and model.mean.size < thresholds.MIN_SIZE_MM:
        yield f"The bones are only about {model.mean.size:.2g} mm in size; if they are not in millimetres, set units."
    if settings.side not in ("unknown", model.side):
        yield f"The bone is symmetric, so the model has no side although {settings.side} was set."
    count = len(model.mean.vertices)
    # Decimation only comes near its target.
    if settings.vertices != BuildSettings.vertices and abs(count / settings.vertices - 1) > 0.1:
        reason = "the meshes were in correspondence" if training.is_corresponded else "that is what its template has"
        yield f"The model has {count} vertices and not {settings.vertices}, because {reason}."
