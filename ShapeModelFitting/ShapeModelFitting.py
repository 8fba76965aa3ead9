"""Slicer module: build a statistical shape model of a bone, and fit it to probe points."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).resolve().parents[1]
if (_ROOT / "anatomykit" / "__init__.py").is_file() and str(_ROOT) not in sys.path:
    sys.path.append(str(_ROOT))

from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.report import Report
from anatomykit.scene import archives, markups, models
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, name_of, scene_of
from anatomykit.shape_model.settings import BuildSettings, FitSettings
from anatomykit.ui.samples import offer_example

#: The reference from a built model's node to the model node that shows its mean.
MEAN_REFERENCE = "AnatomyKit.Mean"
_GPU_FROM_VERTICES = 500_000


class ShapeModelFitting(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Shape Model Fitting"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = []
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = "Learn a bone's shape from examples, then reconstruct a whole bone from a few probe points."
        parent.acknowledgementText = (
            "Follows the paper on the 3D model fitting method based on a point distribution model (3DMFB-PDM)."
        )
        offer_example(self, "Femur model and probe points")


class ShapeModelFittingWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.ui.shape_model import shape_model_panel

        self.panel = shape_model_panel(self.layout, ShapeModelFittingLogic())

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class BuildOutputs(Report):
    """`model` is the text node that holds the shape model, and `mean` a model node of its mean shape."""

    model: Node
    mean: Node


@dataclass(frozen=True, kw_only=True, eq=False)
class FitOutputs(Report):
    """`surface` is a model node of the whole fitted shape, in world coordinates."""

    surface: Node


class ShapeModelFittingLogic(ScriptedLoadableModuleLogic, JobLogic):
    def build(self, meshes: Sequence[Source], **settings: Any) -> BuildOutputs:
        """A shape model from models, segments, label maps or files of one bone, in any pose."""
        chosen = BuildSettings.of(settings)
        if not isinstance(meshes, Sequence) or isinstance(meshes, str):
            raise InputError("a shape model is built from a list of meshes")
        return self._build([models.read_mesh(mesh, chosen.label) for mesh in meshes], chosen, scene_of(*meshes))

    def fit(self, model: Source, points: Source, **settings: Any) -> FitOutputs:
        """The whole shape that passes through markups, or through the points of a model, segment or label map."""
        from anatomykit.shape_model.fit import fit_model
        from anatomykit.shape_model.model import ShapeModel

        chosen = FitSettings.of(settings)
        inputs = (
            ShapeModel.from_archive(archives.read_archive(model)),
            models.read_polymesh(points, chosen.label).cloud(),
        )
        # A fit takes a bounded sample of the points, so it is never large.
        result = self.compute(fit_model, inputs, chosen, gainsFromGpu=False)
        scene = scene_of(points, model)
        with all_or_nothing(scene):
            surface = models.add_model(scene, PolyMesh.of_mesh(result.surface), f"{name_of(points)} fitted")
        return FitOutputs(surface=surface, **result.summary())

    def loadExample(self, scene: Scene = None) -> dict[str, Source]:
        """A small model of phantom femurs, and probe points on one that it has not seen."""
        from anatomykit.phantoms import bones

        scene = scene_of() if scene is None else scene
        family, points = self.runner(lambda _: (bones.example_family(), bones.example_probing()[1]))
        with all_or_nothing(scene):
            built = self._build(family, BuildSettings(vertices=2500, device="cpu"), scene)
            return {"model": built.model, "points": markups.add_markups(scene, PolyMesh(points), "Probe points")}

    def demonstrate(self, scene: Scene = None, **settings: Any) -> Demonstration:
        from anatomykit.geometry.distances import mean_surface_distance
        from anatomykit.phantoms import bones

        inputs = self.loadExample(scene)
        model: Node = inputs["model"]
        outputs = self.fit(**inputs, **settings)
        error = mean_surface_distance(models.read_mesh(outputs.surface), bones.example_probing()[0])
        return Demonstration(
            errors={"surface_distance_mm": error},
            report=outputs,
            before=Shot(nodes=(model.GetNodeReference(MEAN_REFERENCE), inputs["points"])),
            after=Shot(nodes=(outputs.surface, inputs["points"])),
        )

    def _build(self, meshes: Sequence[Mesh], settings: BuildSettings, scene: Scene) -> BuildOutputs:
        from anatomykit.scene.decimation import decimated
        from anatomykit.shape_model.build import build_model
        from anatomykit.shape_model.template import choose_template

        template = self.runner(lambda _: decimated(choose_template(meshes), settings.vertices))
        isLarge = len(meshes) * len(template.vertices) >= _GPU_FROM_VERTICES
        result = self.compute(build_model, (meshes, template), settings, gainsFromGpu=isLarge)
        with all_or_nothing(scene):
            model = archives.add_archive(scene, result.model.to_archive(), "Shape model")
            mean = models.add_model(scene, PolyMesh.of_mesh(result.model.mean), f"{model.GetName()} mean")
            model.SetNodeReferenceID(MEAN_REFERENCE, mean.GetID())
        return BuildOutputs(model=model, mean=mean, **result.summary())


class ShapeModelFittingTest(ScriptedLoadableModuleTest):
    def test_anUnseenFemurIsRecoveredFromProbePoints(self) -> None:
        demonstration = ShapeModelFittingLogic().demonstrate()
        self.assertLess(demonstration.errors["surface_distance_mm"], 1.5)
        self.assertEqual(demonstration.report.warnings, ())
