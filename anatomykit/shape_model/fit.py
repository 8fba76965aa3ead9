"""Fitting a shape model to points in any pose."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.compute.threads import single_blas_thread
from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, principal_axes
from anatomykit.report import Report
from anatomykit.shape_model.alternation import Estimate, Sites, alternate
from anatomykit.shape_model.model import ShapeModel
from anatomykit.shape_model.poses import best_poses, starts_anywhere
from anatomykit.shape_model.settings import FitSettings

_FEWEST_POINTS = 6
#: More points than this no longer change a fit of a few dozen unknowns.
_MOST_POINTS = 5000
_TRIAL_SITES, _TRIAL_POINTS, _TRIAL_ROUNDS = 2000, 200, 20
_FINAL_SITES = 12_000
#: The points' extent, as a share of the model's, outside which they cannot be on the same bone in the same units.
_SMALLEST_EXTENT, _LARGEST_EXTENT = 0.02, 3
#: Points that stray from one line by less than this share of their extent leave the turn about it open.
_COLLINEAR = 1e-4
#: An RMS residual above this share of the model's size is more than an unseen bone explains.
_POOR_RESIDUAL = 0.015
_UNLIKELY_DEVIATIONS = 4
#: Points whose extent is under this share of the model's fit it about equally well in several places.
_PARTIAL_EXTENT = 0.7


@dataclass(frozen=True, kw_only=True, eq=False)
class FitResult(Report):
    """`surface` lies on the points. It is the model's instance with these `coefficients`, moved by `pose`."""

    surface: Mesh
    pose: Rigid
    coefficients: Array


def fit_model(model: ShapeModel, cloud: PointCloud, settings: FitSettings, progress: Progress = SILENT) -> FitResult:
    """The model's shape and pose that best explain the points, which are in the model's units."""
    model = model.truncated(model.modes_holding(settings.variance))
    points = _usable_points(cloud)
    coverage = _checked_coverage(points, model.mean, cloud.name)
    with single_blas_thread():
        start = _best_start(model, points, settings, progress.part(0, 0.6))
        estimate = alternate(Sites.of(model, _FINAL_SITES), points, start, settings, progress.part(0.6, 0.95))
    progress("Measuring the residuals", 0.95)
    coefficients, pose = estimate.deviations * model.variances**0.5, estimate.pose.inverse()
    surface = Mesh(pose.apply(model.instance(coefficients).vertices), model.mean.faces)
    residuals = SurfaceIndex(surface.vertices, surface.faces).closest(points).distances
    rms, deviations = float((residuals**2).mean()) ** 0.5, download(estimate.deviations).tolist()
    figures = {
        "mean_residual_mm": float(residuals.mean()),
        "rms_residual_mm": rms,
        "maximum_residual_mm": float(residuals.max()),
        "points_used": len(points),
        "modes_used": len(deviations),
        "iterations": estimate.rounds,
        "standard_deviations": deviations,
    }
    warnings = _doubts(rms / model.mean.size, max(map(abs, deviations)), coverage)
    return FitResult(surface=surface, pose=pose, coefficients=coefficients, figures=figures, warnings=warnings)


def _usable_points(cloud: PointCloud) -> Array:
    """The finite points, or a sample of them, in random order so that any leading few are a sample too."""
    xp = namespace(cloud.points)
    points = cloud.points[xp.isfinite(cloud.points).all(axis=1)]
    if len(points) < _FEWEST_POINTS:
        raise InputError(f"a fit needs at least {_FEWEST_POINTS} points, and it has {len(points)}", cloud.name)
    chosen = np.random.default_rng(0).choice(len(points), min(len(points), _MOST_POINTS), replace=False)
    return points[xp.asarray(chosen)].astype(np.float64)


def _checked_coverage(points: Array, mean: Mesh, name: str) -> float:
    """The points' extent as a share of the model's, along the axis where it is least."""
    spans, model_spans = _extents(points), _extents(mean.vertices)
    extent, breadth, model_extent = spans[0], spans[1], model_spans[0]
    if breadth <= _COLLINEAR * extent:
        raise InputError("its points lie on one line, which does not settle a pose", name)
    if not _SMALLEST_EXTENT < extent / model_extent < _LARGEST_EXTENT:
        cause = f"its points span {extent:.3g} mm and the model {model_extent:.3g} mm; are they in the same units?"
        raise InputError(cause, name)
    return min(span / whole for span, whole in zip(spans, model_spans, strict=True) if whole > 0)


def _extents(points: Array) -> list[float]:
    aligned = points @ principal_axes(points)
    return download(aligned.max(axis=0) - aligned.min(axis=0)).tolist()


def _best_start(model: ShapeModel, points: Array, settings: FitSettings, progress: Progress) -> Estimate:
    """The rigid search sees only the mean shape, so its best poses are compared after a short fit from each."""
    progress("Searching for the pose", 0)
    sites, few = Sites.of(model, _TRIAL_SITES), points[:_TRIAL_POINTS]
    poses = best_poses(few, sites.mean, starts_anywhere(few, sites.mean))
    average = namespace(points).zeros(len(model.variances))
    brief, count = dataclasses.replace(settings, iterations=_TRIAL_ROUNDS, threshold=0), len(poses.rotation)
    trials = []
    for number in range(count):
        progress("Comparing poses", (1 + number / count) / 2)
        trials.append(alternate(sites, few, Estimate(poses[number], average), brief, SILENT))
    return min(trials, key=lambda trial: trial.cost)


def _doubts(relative_residual: float, deviations: float, coverage: float) -> tuple[str, ...]:
    doubts = []
    if relative_residual > _POOR_RESIDUAL:
        doubts.append("The points lie far from the fitted surface; look for stray points, or another bone or side.")
    if deviations > _UNLIKELY_DEVIATIONS:
        doubts.append(f"The shape is {deviations:.1f} standard deviations from the mean, unlike any in the model.")
    if coverage < _PARTIAL_EXTENT:
        doubts.append(f"The points span only {coverage:.0%} of the model, so the pose and the rest may be wrong.")
    return tuple(doubts)
