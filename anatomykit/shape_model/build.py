"""Building a shape model from meshes that are not in correspondence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.report import Report
from anatomykit.shape_model.freeform import FreeFormDeformation
from anatomykit.shape_model.model import ShapeModel
from anatomykit.shape_model.poses import best_poses, rms_radius, starts_on_whole
from anatomykit.shape_model.settings import PUBLISHED_VARIANCE_PERCENT, BuildSettings
from anatomykit.shape_model.statistics import align_shapes, principal_components
from anatomykit.shape_model.template import check_training_set

_SAMPLES_PER_VERTEX = 4
_FEWEST_SAMPLES = 8000
_POSE_SAMPLES = 2000
_RESIDUAL_SAMPLES = 1000
#: A mean residual above this share of a mesh's size means that the template missed a part of it.
_POOR_RESIDUAL = 0.008


@dataclass(frozen=True, kw_only=True, eq=False)
class BuildResult(Report):
    model: ShapeModel


def build_model(
    meshes: Sequence[Mesh], template: Mesh, settings: BuildSettings, progress: Progress = SILENT
) -> BuildResult:
    """The model of meshes in any pose. It has the template's faces, and lies where the template lies."""
    check_training_set(meshes)
    xp = namespace(template.vertices)
    progress("Preparing the template", 0)
    deformation = FreeFormDeformation(template, settings.levels)
    outline = _samples(template)
    finished: list[Mesh] = []

    def register(mesh: Mesh) -> tuple[Array, float]:
        # Meshes run side by side, so only those that are finished count towards the share done.
        waiting = Progress(lambda stage, _: progress(stage, 0.05 + 0.9 * len(finished) / len(meshes)))
        samples, scale = _placed_on(outline, _samples(mesh, _SAMPLES_PER_VERTEX * len(template.vertices)))
        vertices = deformation.onto(samples, waiting)
        missed = SurfaceIndex(vertices, template.faces).closest(samples[:_RESIDUAL_SAMPLES]).distances
        finished.append(mesh)
        return vertices / scale, float(missed.mean()) / scale

    shapes, residuals = zip(*map_on_cores(register, meshes, template.vertices), strict=True)
    progress("Finding the modes", 0.95)
    model = principal_components(align_shapes(xp.stack(shapes), template.vertices), template.faces)
    figures = {
        "meshes": len(meshes),
        "vertices": len(template.vertices),
        "modes": len(model.variances),
        "main_modes": model.modes_holding(PUBLISHED_VARIANCE_PERCENT),
        "mean_residual_mm": float(np.mean(residuals)),
        "residuals_mm": list(residuals),
    }
    warnings = tuple(
        f"The template fits {mesh.name or f'mesh {number}'} badly ({residual:.3g} mm); is it the same bone, and whole?"
        for number, (mesh, residual) in enumerate(zip(meshes, residuals, strict=True), 1)
        if residual > _POOR_RESIDUAL * mesh.size
    )
    return BuildResult(model=model, figures=figures, warnings=warnings)


def _samples(mesh: Mesh, count: int = 0) -> Array:
    return sample_surface(mesh, max(count, _FEWEST_SAMPLES), np.random.default_rng(0))[0]


def _placed_on(outline: Array, samples: Array) -> tuple[Array, float]:
    """The samples moved and scaled onto the template's, and the scale that was applied."""
    scale = rms_radius(outline) / rms_radius(samples)
    scaled = samples * scale
    return best_poses(scaled, outline[:_POSE_SAMPLES], starts_on_whole(scaled, outline))[0].apply(scaled), scale
