"""The Mesh Mean Shift module: split anatomy into named parts, or learn the user's own."""

import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parent.parent
if (_CHECKOUT / "anatomykit" / "__init__.py").is_file() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

import slicer

from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.parts.examples.settings import LearnSettings
from anatomykit.parts.polymeshes import drop_non_finite
from anatomykit.parts.settings import SplitSettings
from anatomykit.report import Report
from anatomykit.scene import split_parts
from anatomykit.scene.archives import add_archive, read_archive
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.models import add_model, mask_polymesh, read_polymesh
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, is_a, name_of, node_of, scene_of
from anatomykit.scene.seed_marks import read_seeds
from anatomykit.scene.split_outputs import SplitInputs, SplitOutputs
from anatomykit.scene.tables import add_table
from anatomykit.scene.volumes import read_mask
from anatomykit.ui.samples import offer_example


class MeshMeanShift(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Mesh Mean Shift"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = ["Colors", "Markups", "Models", "Segmentations", "Tables"]
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = (
            "Splits a model or a segment into parts: automatically, into a given number, from points and curves that "
            "you place, or like your own labelled examples. The result is a coloured copy of the surface, its "
            "boundaries coloured by confidence, and a table of the parts' areas and volumes. You can correct it in "
            "place, and make a closed model or a segment of each part."
        )
        parent.acknowledgementText = (
            "The published method is Sun Xiaopeng and Rong Dan's parallel mean-shift segmentation of 3D meshes (in "
            "Chinese). The default rates boundaries with networks fitted to generated anatomy and to the Princeton "
            "Segmentation Benchmark (Chen, Golovinskiy and Funkhouser, 2009). Both end with the minimum cut of Katz "
            "and Tal (2003)."
        )
        offer_example(self, "Hand to split")


class MeshMeanShiftWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.batch.study import CohortStudy
        from anatomykit.ui.parts import parts_panel

        self.panel = parts_panel(self.layout, MeshMeanShiftLogic())
        self.panel.offer_cohorts(CohortStudy(MeshMeanShiftLogic), ("split",))

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class LearnOutputs(Report):
    """`parts` holds what was learnt, and `table` each part's left-out score."""

    parts: Node
    table: Node


class MeshMeanShiftLogic(ScriptedLoadableModuleLogic, JobLogic):
    def split(
        self,
        mesh: Source,
        seeds: Source | None = None,
        like: Source | None = None,
        curves: Sequence[Source] | None = None,
        **settings: Any,
    ) -> SplitOutputs:
        """Split a model, a segment or a label map. `settings` are those of `SplitSettings`.

        The points of `seeds` that share a label make one part of that name, and each of `curves` counts as seeds
        under its own name. With `like`, the parts are those that `learn` found in examples, and seeds correct them.
        """
        from anatomykit.parts.corrections import SplitState
        from anatomykit.parts.examples.job import split_like
        from anatomykit.parts.examples.learnt_parts import LearntParts
        from anatomykit.parts.job import split_mask, split_mesh

        checked = SplitSettings.of(settings)
        learnt = None if like is None else LearntParts.from_archive(read_archive(like))
        mask = read_mask(mesh, checked.label) if _hasVoxels(mesh) else None
        if mask is None or is_a(mesh, "vtkMRMLSegmentationNode"):
            shape = read_polymesh(mesh, checked.label)
        else:
            shape = mask_polymesh(mask, name_of(mesh))
        (surface, isFinite), (placed, names) = drop_non_finite(shape), read_seeds(seeds, curves)
        triangles, polygons = self.runner(lambda _: surface.triangles())
        compute = functools.partial(self.compute, settings=checked, job="parts", size=len(polygons))
        if learnt is None:
            inputs = [triangles, polygons, placed]
            result = compute(split_mesh, inputs) if mask is None else compute(split_mask, [mask, *inputs])
            state = SplitState.of(result, names)
        else:
            state = SplitState.like(compute(functools.partial(split_like, learnt), [mask, triangles, polygons]))
            if placed is not None:
                state = self.runner(lambda progress: state.reseeded(placed, names, checked, progress))
        scene = scene_of(mesh)
        with all_or_nothing(scene):
            return SplitOutputs.added(scene, SplitInputs(surface, isFinite, polygons, mask is not None, checked), state)

    def learn(
        self, examples: Sequence[Source], names: Mapping[int, str] | None = None, scene: Scene = None, **settings: Any
    ) -> LearnOutputs:
        """Learn parts from labelled models, label maps, segmentations or files. `settings` are `LearnSettings`.

        `names` are what to call the parts, by label. Segments bring their own. `scene` takes the outputs of files.
        """
        from anatomykit.parts.examples.job import learn_parts
        from anatomykit.scene.labelled_shapes import read_labelled

        checked = LearnSettings.of(settings)
        labelled = self.readEach(examples, lambda source: read_labelled(source, checked.array))
        result = self.runner(lambda progress: learn_parts(labelled, names or {}, checked, progress))
        learnt, scene = result.learnt, scene_of(*examples) if scene is None else scene
        columns: dict[str, Any] = {"Label": learnt.numbers, "Name": learnt.names, "Left-out IoU": learnt.scores}
        with all_or_nothing(scene):
            parts = add_archive(scene, learnt.to_archive(), "Learnt parts")
            return LearnOutputs(parts=parts, table=add_table(scene, columns, "Learnt part scores"), **result.summary())

    def resplit(self, outputs: SplitOutputs, parts: int | None) -> SplitOutputs:
        """Change a split to what this count would have given, in its own nodes. None is automatic."""
        settings = SplitSettings.of({**vars(outputs.inputs.settings), "parts": parts})
        return outputs.showing(self.runner(lambda progress: outputs.state.recounted(settings, progress)), settings)

    def reseed(
        self, outputs: SplitOutputs, seeds: Source | None = None, curves: Sequence[Source] | None = None
    ) -> SplitOutputs:
        """Change a split to what these seeds and curves would have given, in its own nodes."""
        placed, names = read_seeds(seeds, curves)
        settings = outputs.inputs.settings
        return outputs.showing(self.runner(lambda progress: outputs.state.reseeded(placed, names, settings, progress)))

    def merge(self, outputs: SplitOutputs, parts: Sequence[int | str] | Source) -> SplitOutputs:
        """Join the parts with these names or numbers, or under these points. The first gives its name and number."""
        state = outputs.state
        if isinstance(parts, list | tuple):
            chosen = [state.catalogue.index(part) for part in parts]
        else:
            chosen = state.parts_under(read_seeds(parts)[0])
        return outputs.showing(self.runner(lambda _: state.merged(chosen)))

    def divide(self, outputs: SplitOutputs, part: int | str | Source) -> SplitOutputs:
        """Divide the part with this name or number in two, or the part under these points.

        A single point only chooses the part. Several are seeds: the first one's piece keeps the part's name and number.
        """
        state = outputs.state
        if isinstance(part, str | Integral):
            index = state.catalogue.index(part if isinstance(part, str) else int(part))
            return outputs.showing(self.runner(lambda _: state.divided(index)))
        placed, names = read_seeds(part)
        if len(chosen := set(state.parts_under(placed))) > 1:
            raise InputError(f"its points lie on {len(chosen)} parts; put them all on the one to divide", name_of(part))
        return outputs.showing(self.runner(lambda _: state.divided(min(chosen), placed if names[1:] else None, names)))

    def repeatEdits(self, outputs: SplitOutputs, earlier: SplitOutputs) -> SplitOutputs:
        """Merge and divide a split as an earlier one of the same inputs was, such as one from a saved scene."""
        return outputs.showing(self.runner(lambda _: outputs.state.edited(earlier.edits)))

    def makeModels(self, outputs: SplitOutputs) -> list[Node]:
        """A closed model of each part."""
        solids, scene = self.closedParts(outputs), scene_of(outputs.model)
        names = [f"{outputs.inputs.surface.name} {name}" for name in outputs.names]
        with all_or_nothing(scene):
            return split_parts.add_part_models(scene, solids, names)

    def makeSegments(self, outputs: SplitOutputs) -> Node:
        """A segmentation with a segment for each part: of the input's own voxels, or else of the closed surfaces."""
        scene, name = scene_of(outputs.model), f"{outputs.inputs.surface.name} segments"
        if not outputs.inputs.has_voxels:
            solids = self.closedParts(outputs)
            with all_or_nothing(scene):
                return split_parts.add_surface_segments(scene, solids, outputs.names, name)
        labels = self.labelImage(outputs)
        with all_or_nothing(scene):
            return split_parts.add_voxel_segments(scene, labels, outputs.segment_names, name)

    def labelImage(self, outputs: SplitOutputs) -> Image:
        """The voxels of a segment or a label map that was split, labelled as in `outputs.segment_names`."""
        if not outputs.inputs.has_voxels:
            raise InputError("it has no voxels to label; a label map is needed", outputs.inputs.surface.name)
        return self.runner(lambda _: outputs.state.label_image())

    def closedParts(self, outputs: SplitOutputs) -> list[Mesh]:
        """Each part as a closed mesh, in world coordinates."""
        from anatomykit.parts.measures import closed_parts
        from anatomykit.parts.results import label_image

        split = outputs.state.split
        if outputs.inputs.has_voxels:
            return self.runner(lambda progress: split_parts.voxel_solids(label_image(split), progress))
        return self.runner(lambda _: closed_parts(split.prepared.solid, split.labels, len(outputs.names)))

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


def _hasVoxels(mesh: Source) -> bool:
    if is_a(mesh, "vtkMRMLSegmentationNode"):
        return node_of(mesh).GetSegmentation().GetSourceRepresentationName() == "Binary labelmap"
    return is_a(mesh, "vtkMRMLLabelMapVolumeNode")


class MeshMeanShiftTest(ScriptedLoadableModuleTest):
    def test_thePalmTheForearmAndEachDigitGetTheirOwnPart(self) -> None:
        errors = MeshMeanShiftLogic().demonstrate().errors
        self.assertEqual(errors["parts_missed"], 0)
        self.assertLess(errors["rand_error"], 0.06)
