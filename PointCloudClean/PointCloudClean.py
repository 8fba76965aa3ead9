"""The Point Cloud Clean module: remove a scan's outliers and keep the specimen whole."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parent.parent
if (_CHECKOUT / "anatomykit" / "__init__.py").is_file() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

import slicer

from anatomykit.cleaning.polymeshes import face_links, removed_points
from anatomykit.cleaning.reasons import REASON_ARRAY, REASON_NAMES, Reason
from anatomykit.cleaning.scoring import outlier_scores
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute.arrays import Array
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.report import Report
from anatomykit.scene.display import BONE, show_categories
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.markups import add_markups
from anatomykit.scene.models import add_model, read_polymesh
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, is_a, name_of, scene_of
from anatomykit.ui.samples import offer_example

_GPU_FROM_POINTS = 500_000


class PointCloudClean(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Point Cloud Clean"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = ["Colors", "Markups", "Models"]
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = (
            "Removes stray points, detached clumps and attached background from a scan, and keeps the true patches "
            "that a gap has cut off. The removed points become a model of their own, coloured by reason."
        )
        parent.acknowledgementText = (
            "Follows a Chinese-language paper on outlier detection in point clouds reconstructed from images, by "
            "grid connectivity, boundary matching and k-means on colour."
        )
        offer_example(self, "Head scan with outliers")


class PointCloudCleanWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.ui.cleaning import clean_panel

        self.panel = clean_panel(self.layout, PointCloudCleanLogic())

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class CleanOutputs(Report):
    """`kept` and `removed` are nodes in world coordinates. `reasons` holds a `Reason` for each input point."""

    kept: Node
    removed: Node
    reasons: Array


class PointCloudCleanLogic(ScriptedLoadableModuleLogic, JobLogic):
    def clean(self, cloud: Source, **settings: Any) -> CleanOutputs:
        """Split a model or markups into its specimen and its outliers. `settings` are those of `CleanSettings`.

        Kept points stay in order with all their arrays, and a face is kept if all its corners are.
        """
        from anatomykit.cleaning.clean import clean

        checked, scan = CleanSettings.of(settings), read_polymesh(cloud)
        inputs = [scan.cloud(), face_links(scan)]
        result = self.compute(clean, inputs, checked, gainsFromGpu=len(scan.points) >= _GPU_FROM_POINTS)
        kept, removed = self.runner(lambda _: (scan.with_points(result.kept), removed_points(scan, result.reasons)))
        scene, name = scene_of(cloud), name_of(cloud)
        add = add_markups if is_a(cloud, "vtkMRMLMarkupsNode") else add_model
        with all_or_nothing(scene):
            keptNode = add(scene, kept, f"{name} clean", BONE)
            removedNode = add_model(scene, removed, f"{name} removed")
            if len(removed.points):
                show_categories(removedNode, REASON_ARRAY, REASON_NAMES, "Removed")
        return CleanOutputs(kept=keptNode, removed=removedNode, reasons=result.reasons, **result.summary())

    def loadExample(self, scene: Scene = None) -> dict[str, Source]:
        """Add a coloured head scan with outliers of every kind."""
        from anatomykit.phantoms.scan import head_scan

        cloud = head_scan().cloud
        return {"cloud": add_model(slicer.mrmlScene if scene is None else scene, PolyMesh.of_cloud(cloud), cloud.name)}

    def demonstrate(self, scene: Scene = None, **settings: Any) -> Demonstration:
        """Clean the example, and score the result against its labels."""
        from anatomykit.phantoms.scan import head_scan

        cloud = self.loadExample(scene)["cloud"]
        outputs = self.clean(cloud, **settings)
        errors = outlier_scores(outputs.reasons != Reason.KEPT, head_scan().is_outlier)
        before, after = Shot(nodes=(cloud,)), Shot(nodes=(outputs.kept,))
        return Demonstration(errors=errors, report=outputs, before=before, after=after)


class PointCloudCleanTest(ScriptedLoadableModuleTest):
    def test_theExampleLosesItsOutliersAndKeepsItsSurface(self) -> None:
        errors = PointCloudCleanLogic().demonstrate().errors
        self.assertGreater(errors["outlier_f1"], 0.98)
        self.assertLess(errors["true_points_lost_percent"], 0.1)
