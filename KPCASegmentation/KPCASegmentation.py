"""Segment the structures whose shape and appearance were learnt from labelled scans."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "anatomykit" / "__init__.py").is_file() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

from anatomykit.report import Report
from anatomykit.scene import archives, display, guides, tables, volumes
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.label_reports import LabelReport, with_names
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, scene_of
from anatomykit.scene.uncertainty_maps import attach_uncertainty
from anatomykit.shape_prior.settings import ScoreSettings, SegmentSettings, TrainSettings
from anatomykit.ui.samples import offer_example

_EXAMPLE_SEED = 100
_EXAMPLE_SHAPES = 6
_EXAMPLE_SPACING = 3.0
_EXAMPLE_EFFORT = 0.06


class KPCASegmentation(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "KPCA Segmentation"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = ["Segmentations"]
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = "Learn organs from a dozen labelled scans, and segment them in the next one."
        parent.acknowledgementText = (
            "The published method follows Wan Xiaoping and Gu Yong, An image segmentation model based on KPCA and "
            "shape priors (in Chinese). The default uses template matching and a convolutional network. It keeps a "
            "shape model for gaps, corrections, drawn slices, and priors that are trained from labels alone."
        )
        offer_example(self, "Kidney behind a fence")


class KPCASegmentationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.batch.study import CohortStudy
        from anatomykit.ui.shape_prior import shape_prior_panel

        self.panel = shape_prior_panel(self.layout, KPCASegmentationLogic())
        self.panel.offer_cohorts(CohortStudy(KPCASegmentationLogic), ("segment",), ("segment", "score"))

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainOutputs(LabelReport):
    prior: Node


@dataclass(frozen=True, kw_only=True, eq=False)
class SegmentOutputs(LabelReport):
    segmentation: Node


@dataclass(frozen=True, kw_only=True, eq=False)
class ScoreOutputs(LabelReport):
    """`columns` are those of the table, with None where a figure has no value."""

    table: Node
    columns: dict[str, list[Any]]


class KPCASegmentationLogic(ScriptedLoadableModuleLogic, JobLogic):
    #: The 3D surface can take as long as the segment, so a script that only saves label maps may turn it off.
    makesSurface = True
    #: Whether each result also gets a volume that shows where the network was unsure, as in the panel.
    mapsUncertainty = False
    #: Where a prior or a table of scores goes, if not to the scene of its inputs. Files have none.
    outputScene: Scene = None

    def train(
        self, labels: Sequence[Source], images: Sequence[Source] | None = None, channel2: Sequence[Source] = (),
        channel3: Sequence[Source] = (), channel4: Sequence[Source] = (), groups: Sequence[object] | str = (),
        **settings: Any,
    ) -> TrainOutputs:  # fmt: skip
        """A prior of every label in the label maps or segmentations. It joins the scene as a text node.

        `images` and the further channels pair with the labels by name, or else in order. `groups` has a name for each
        label map, the same for one person's, as a list or with commas between.
        """
        from anatomykit.scene.labelled_scans import given_channels, pair_cases, read_cases
        from anatomykit.shape_prior.thresholds import FULL_WORK_SCANS
        from anatomykit.shape_prior.train.job import train_prior

        chosen = TrainSettings.of(settings)
        pairs = pair_cases(labels, given_channels(images, channel2, channel3, channel4), chosen.pair_by)
        cases = read_cases(self, pairs, groups.split(",") if groups and isinstance(groups, str) else groups, chosen)
        job = functools.partial(train_prior, structures=cases.structures, groups=cases.groups)
        percent = round(100 * chosen.effort * min(len(cases.scans or ()) / FULL_WORK_SCANS, 1))
        result = self.compute(job, (cases.label_maps, cases.scans), chosen, job="train", size=percent)
        scene = self.outputScene or scene_of(*labels)
        with all_or_nothing(scene):
            prior = archives.add_archive(scene, result.prior.to_archive(), "Shape prior")
        return TrainOutputs(prior=prior, **with_names(result, result.prior.structures, pairs.figures))

    def segment(
        self, prior: Source, image: Node, init: Source | None = None, channel2: Node = None, channel3: Node = None,
        channel4: Node = None, **settings: Any,
    ) -> SegmentOutputs:  # fmt: skip
        """A segment for each of the prior's labels, on the volume's own grid and under its parent transform.

        `init` guides the search: points in the organ, a box round it, or a rough label map or segmentation.
        """
        from anatomykit.scene.organ_segments import read_scan_to_segment
        from anatomykit.shape_prior.segment.job import segment_image

        case = read_scan_to_segment(prior, image, channel2, channel3, channel4)
        return self._segment(segment_image, case, (case.guide(init),), settings)

    def resume(
        self, prior: Source, image: Node, edited: Source, init: Source | None = None, channel2: Node = None,
        channel3: Node = None, channel4: Node = None, **settings: Any,
    ) -> SegmentOutputs:  # fmt: skip
        """New segments from `edited`, a corrected result of `segment` with these inputs. The corrections are kept."""
        from anatomykit.scene.organ_segments import read_scan_to_segment
        from anatomykit.shape_prior.segment.job import resume_segmentation

        case = read_scan_to_segment(prior, image, channel2, channel3, channel4)
        job = functools.partial(resume_segmentation, previous=case.result_behind(edited))
        return self._segment(job, case, (case.guide(init), case.correction(edited)), settings)

    def complete(
        self, prior: Source, image: Node, slices: Source, channel2: Node = None, channel3: Node = None,
        channel4: Node = None, **settings: Any,
    ) -> SegmentOutputs:  # fmt: skip
        """Whole segments from `slices`, a label map or segmentation that is drawn in only a few. Those are kept."""
        from anatomykit.scene.organ_segments import read_scan_to_segment
        from anatomykit.shape_prior.segment.job import complete_segmentation

        case = read_scan_to_segment(prior, image, channel2, channel3, channel4)
        return self._segment(complete_segmentation, case, (case.drawing(slices),), settings)

    def score(self, results: Sequence[Source], truth: Sequence[Source], **settings: Any) -> ScoreOutputs:
        """A table of Dice, surface Dice, HD95 and volume error for each result and label.

        Each of the two is a label map, a segmentation or a file, or a list of them. They pair by name.
        """
        from anatomykit.scene.scores import score_cases

        chosen = ScoreSettings.of(settings)
        results, truth = (each if type(each) in (list, tuple) else [each] for each in (results, truth))
        columns, figures = score_cases(self, results, truth, chosen)
        scene = self.outputScene or scene_of(*results, *truth)
        with all_or_nothing(scene):
            cells = {title: [float("nan") if cell is None else cell for cell in own] for title, own in columns.items()}
            table = tables.add_table(scene, cells, "Scores")
        return ScoreOutputs(table=table, columns=columns, figures=figures)

    def addToTrainingSet(
        self, folder: Path, labels: Source, image: Source, channel2: Source = None, channel3: Source = None,
        channel4: Source = None, name: str = "",
    ) -> Report:  # fmt: skip
        """Save a corrected case in the folder's `labels`, `scans`, `channel2` and so on, named as its scan."""
        from anatomykit.scene.labelled_scans import given_channels
        from anatomykit.scene.training_folders import add_case

        channels = given_channels(image, channel2, channel3, channel4)
        return Report(figures=add_case(Path(folder), labels, channels, name))

    def selectForEditing(self, segmentation: Node, image: Node) -> None:
        """Make these the nodes that Segment Editor works on."""
        guides.select_for_editing(segmentation, image)

    def loadExample(self, scene: Scene | None = None) -> dict[str, Source]:
        """A prior trained on kidney-like phantoms, and the scan of another one behind a fence."""
        from anatomykit.phantoms.organ import damaged, organ_scan
        from anatomykit.shape_prior.train.job import train_prior

        cases = self.runner(lambda _: [organ_scan(seed, spacing=_EXAMPLE_SPACING) for seed in range(_EXAMPLE_SHAPES)])
        inputs = [case.truth for case in cases], [case.image for case in cases]
        prior = self.compute(train_prior, inputs, TrainSettings(effort=_EXAMPLE_EFFORT)).prior
        scan = self.runner(lambda _: damaged(organ_scan(_EXAMPLE_SEED, spacing=_EXAMPLE_SPACING), "fence"))
        scene = scene_of() if scene is None else scene
        with all_or_nothing(scene):
            image = volumes.add_volume(scene, scan, "Example scan")
            display.show_in_slices(image)
            return {"prior": archives.add_archive(scene, prior.to_archive(), "Example prior"), "image": image}

    def demonstrate(self, scene: Scene | None = None, **settings: Any) -> Demonstration:
        from anatomykit.geometry.distances import dice
        from anatomykit.phantoms.organ import organ_scan

        example = self.loadExample(scene)
        outputs = self.segment(**example, **settings)
        found, truth = (
            volumes.read_mask(outputs.segmentation).voxels,
            organ_scan(_EXAMPLE_SEED, spacing=_EXAMPLE_SPACING).truth.voxels,
        )
        return Demonstration(
            errors={"dice": dice(found, truth), "volume_error_percent": 100 * float(found.sum() / truth.sum() - 1)},
            report=outputs,
            before=Shot(background=example["image"]),
            after=Shot(nodes=(outputs.segmentation,), background=example["image"]),
        )

    def _segment(self, job: Any, case: Any, more: tuple[Any, ...], settings: dict[str, Any]) -> SegmentOutputs:
        inputs, size = (case.prior, case.channels, *more), case.channels[0].voxels.size
        result = self.compute(job, inputs, SegmentSettings.of(settings), job="segment", size=size)
        segmentation = case.add_segments(result, surface=self.makesSurface)
        if self.mapsUncertainty and result.uncertainty is not None:
            attach_uncertainty(segmentation, result.uncertainty)
        return SegmentOutputs(segmentation=segmentation, **with_names(result, case.prior.structures))


class KPCASegmentationTest(ScriptedLoadableModuleTest):
    def test_theOrganIsFoundBehindTheFence(self) -> None:
        self.assertGreater(KPCASegmentationLogic().demonstrate().errors["dice"], 0.9)
