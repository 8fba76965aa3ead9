"""The panel of Mesh Mean Shift."""

from typing import Any

from anatomykit.parts.settings import SplitSettings
from anatomykit.scene.examples import Shot
from anatomykit.ui.jobs import LABELS, MARKUPS, MODELS, Input, Job
from anatomykit.ui.panel import Panel

_SPLIT = Job(
    verb="split",
    title="Split into parts",
    inputs=(
        Input("mesh", "Surface", "A model, a segment or a label map.", MODELS + LABELS),
        Input("seeds", "Seeds", "A point on each part wanted. Its label names the part.", MARKUPS, optional=True),
    ),
    settings=SplitSettings,
    shot=lambda result, _: Shot(nodes=(result.model,)),
    covers=("mesh",),
)


def parts_panel(layout: Any, logic: Any) -> Panel:
    return Panel(layout, logic, [_SPLIT])
