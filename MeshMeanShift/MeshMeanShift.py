"""The Mesh Mean Shift module: split a surface into its body and its branches."""

import dataclasses
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parent.parent
if (_CHECKOUT / "anatomykit" / "__init__.py").is_file() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

import slicer

from anatomykit.compute.arrays import Array
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.parts.polymeshes import PART_ARRAY, face_labels, part_names
from anatomykit.parts.settings import SplitSettings
from anatomykit.report import Report
from anatomykit.scene.display import show_categories
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.models import add_model, read_polymesh
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, name_of, scene_of
from anatomykit.scene.tables import add_table
from anatomykit.ui.samples import offer_example

_GPU_FROM_FACES = 500_000
_MM3_PER_ML = 1000


class MeshMeanShift(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Mesh Mean Shift"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = ["Colors", "Markups", "Models", "Segmentations", "Tables"]
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = (
            "Splits a model or a segment into parts: automatically, into a given number, or one for each point that "
            "you place. The result is a coloured copy of the surface and a table of the parts' areas and volumes."
        )
        parent.acknowledgementText = (
            "Follows Sun Xiaopeng and Rong Dan's paper on parallel mean-shift segmentation of 3D meshes (in Chinese), "
            "with the minimum cut of Katz and Tal (2003)."
        )
        offer_example(self, "Hand to split")


class MeshMeanShiftWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.ui.parts import parts_panel

        self.panel = parts_panel(self.layout, MeshMeanShiftLogic())

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class SplitOutputs(Report):
    """`model` is in world coordinates. `labels` holds each input face's part, as a row of `table`."""

    model: Node
    table: Node
    labels: Array


class MeshMeanShiftLogic(ScriptedLoadableModuleLogic, JobLogic):
    def split(self, mesh: Source, seeds: Source | None = None, **settings: Any) -> SplitOutputs:
        """Split a model, a segment or a label map. `settings` are those of `SplitSettings`.

        Each point of the markups `seeds` starts a part, which takes its label as its name.
        """
        from anatomykit.parts.split import split_mesh

        checked, surface = SplitSettings.of(settings), read_polymesh(mesh)
        placed = None if seeds is None else read_polymesh(seeds)
        triangles, polygons = self.runner(lambda _: surface.triangles())
        inputs = [triangles, polygons, None if placed is None else placed.cloud()]
        result = self.compute(split_mesh, inputs, checked, gainsFromGpu=len(polygons) >= _GPU_FROM_FACES)
        labels, names = face_labels(surface, polygons, result.labels), part_names(len(result.areas), placed)
        labelled = dataclasses.replace(surface, face_data={**surface.face_data, PART_ARRAY: labels})
        sizes = {"Area (mm2)": result.areas, "Volume (ml)": result.volumes / _MM3_PER_ML}
        scene, name = scene_of(mesh), name_of(mesh)
        with all_or_nothing(scene):
            model = add_model(scene, labelled, f"{name} parts")
            show_categories(model, PART_ARRAY, names, "Parts", on_faces=True)
            table = add_table(scene, {"Label": range(len(names)), "Name": names, **sizes}, f"{name} part sizes")
        return SplitOutputs(model=model, table=table, labels=labels, **result.summary())

    def loadExample(self, scene: Scene = None) -> dict[str, Source]:
        """Add a hand on its forearm."""
        from anatomykit.phantoms.branches import hand

        mesh = hand().mesh
        return {"mesh": add_model(slicer.mrmlScene if scene is None else scene, PolyMesh.of_mesh(mesh), mesh.name)}

    def demonstrate(self, scene: Scene = None, **settings: Any) -> Demonstration:
        """Split the example, and score the result against its true parts."""
        from anatomykit.parts.agreement import parts_found, rand_error
        from anatomykit.phantoms.branches import hand

        mesh, truth = self.loadExample(scene)["mesh"], hand()
        outputs = self.split(mesh, **settings)
        errors = {
            "rand_error": rand_error(outputs.labels, truth.labels),
            "parts_missed": len(truth.names) - parts_found(outputs.labels, truth.labels),
        }
        before, after = Shot(nodes=(mesh,)), Shot(nodes=(outputs.model,))
        return Demonstration(errors=errors, report=outputs, before=before, after=after)


class MeshMeanShiftTest(ScriptedLoadableModuleTest):
    def test_thePalmTheForearmAndEachDigitGetTheirOwnPart(self) -> None:
        errors = MeshMeanShiftLogic().demonstrate().errors
        self.assertEqual(errors["parts_missed"], 0)
        self.assertLess(errors["rand_error"], 0.06)
