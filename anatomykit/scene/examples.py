"""What a Logic's `demonstrate` returns: a run on its phantom, for the demo and for the module's self-test."""

from collections.abc import Mapping
from dataclasses import dataclass

from anatomykit.report import Report
from anatomykit.scene.nodes import Node


@dataclass(frozen=True, kw_only=True)
class Shot:
    """One picture: the middle axial slice of `background` if there is one, and else a 3D view from the front.

    `nodes` are the models, markups and segmentations that it shows.
    """

    nodes: tuple[Node, ...] = ()
    background: Node | None = None
    foreground: Node | None = None


@dataclass(frozen=True, kw_only=True)
class Demonstration:
    """`errors` are figures measured against the phantom's truth, the headline first. `report` is the Logic's result."""

    errors: Mapping[str, float]
    report: Report
    before: Shot
    after: Shot
