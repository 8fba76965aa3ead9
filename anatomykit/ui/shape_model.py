"""The panel of Shape Model Fitting."""

from typing import Any

from anatomykit.scene.examples import Shot
from anatomykit.shape_model.settings import BuildSettings, FitSettings
from anatomykit.ui.jobs import ARCHIVES, LABELS, MARKUPS, MODELS, Input, Job
from anatomykit.ui.panel import Panel

_MODEL = Input(
    "model", "Shape model", "A model built below, or loaded from a file.", ARCHIVES, archive_kind="shape model"
)
_FIT = Job(
    verb="fit",
    title="Fit a model to points",
    inputs=(
        _MODEL,
        Input("points", "Points", "Markups, a cloud, a partial mesh or a segment.", MARKUPS + MODELS + LABELS),
    ),
    settings=FitSettings,
    shot=lambda result, _: Shot(nodes=(result.surface,)),
)
_BUILD = Job(
    verb="build",
    title="Build a model",
    inputs=(
        Input("meshes", "Bones", "One surface, label map or segment for each subject.", MODELS + LABELS, many=True),
    ),
    settings=BuildSettings,
    shot=lambda result, _: Shot(nodes=(result.mean,)),
    collapsed=True,
)


def shape_model_panel(layout: Any, logic: Any) -> Panel:
    return Panel(layout, logic, [_FIT, _BUILD])
