"""The panel of KPCA Segmentation."""

from typing import Any

from anatomykit.scene.examples import Shot
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit.ui.jobs import ARCHIVES, LABELS, VOLUMES, Input, Job
from anatomykit.ui.panel import Panel

_SEGMENT = Job(
    verb="segment",
    title="Segment a scan",
    inputs=(
        Input("prior", "Prior", "A prior trained below, or loaded from a file.", ARCHIVES, archive_kind="shape prior"),
        Input("image", "Scan", "The volume to segment.", VOLUMES),
        Input("init", "Guide", "A rough segment of the organ.", LABELS, optional=True),
    ),
    settings=SegmentSettings,
    shot=lambda result, inputs: Shot(nodes=(result.segmentation,), background=inputs["image"]),
)
_TRAIN = Job(
    verb="train",
    title="Train a prior",
    inputs=(
        Input("labels", "Labels", "One label map or segment of the organ for each person.", LABELS, many=True),
        Input("images", "Scans", "The scans that were labelled, in the same order.", VOLUMES, many=True, optional=True),
    ),
    settings=TrainSettings,
    shot=lambda *_: Shot(nodes=()),
    collapsed=True,
)


def shape_prior_panel(layout: Any, logic: Any) -> Panel:
    return Panel(layout, logic, [_SEGMENT, _TRAIN])
