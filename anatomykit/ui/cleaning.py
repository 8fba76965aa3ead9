"""The panel of Point Cloud Clean."""

from typing import Any

from anatomykit.cleaning.settings import CleanSettings
from anatomykit.scene.examples import Shot
from anatomykit.ui.jobs import LABELS, MARKUPS, MODELS, Input, Job
from anatomykit.ui.panel import Panel

_CLEAN = Job(
    verb="clean",
    title="Clean a scan",
    inputs=(Input("cloud", "Scan", "A point cloud, mesh, point list or segment.", MODELS + MARKUPS + LABELS),),
    settings=CleanSettings,
    shot=lambda result, _: Shot(nodes=(result.kept, result.removed)),
    covers=("cloud",),
)


def clean_panel(layout: Any, logic: Any) -> Panel:
    return Panel(layout, logic, [_CLEAN])
