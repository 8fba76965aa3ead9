"""Align CT, MR and PET rigidly, affinely or deformably, from any starting pose, and apply the result."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "anatomykit" / "__init__.py").is_file() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

import numpy as np
import slicer

from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.registration.apply_settings import ApplySettings
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.report import Report
from anatomykit.scene.alignments import (
    add_handles,
    add_jacobian,
    add_motion,
    jacobian_on,
    read_content,
    read_region,
    replace_motion,
    show_overlay,
)
from anatomykit.scene.applying import carrier_of, motion_of, volume_carrier
from anatomykit.scene.display import show_in_slices
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, name_of, node_of, scene_of
from anatomykit.scene.transforms import read_transform
from anatomykit.scene.volumes import add_volume, holds_labels, read_image, view_image
from anatomykit.ui.samples import offer_example


class KMeansRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "K-Means Registration"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = ["Markups", "Transforms", "Volumes"]
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = (
            "Aligns CT, MR and PET volumes, single slices, label maps, segments or models from any starting pose: "
            "rigidly, with an estimate of the error, or affinely or deformably. Applies a transform to other nodes."
        )
        parent.acknowledgementText = (
            "The published method follows Chen Yuan, Hou Zan, Liu Junhua and Lei Chaoyang, "
            '"Medical image registration using improved k-means clustering" (in Chinese). '
            "The default is a multi-start search on mutual information or point-to-plane ICP, in which the paper's "
            "k-means poses are a few of the starts."
        )
        offer_example(self, "Head MR and rotated CT")


class KMeansRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.batch.study import CohortStudy
        from anatomykit.ui.registration import registration_panel

        self.panel = registration_panel(self.layout, KMeansRegistrationLogic())
        self.panel.offer_cohorts(CohortStudy(KMeansRegistrationLogic), ("register",), ("register", "apply"))

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class RegistrationOutputs(Report):
    """`transform` holds the motion in world RAS, and already carries the moving node.

    `repeat` holds the arguments that `register` was given, and `earlier` the transform that the moving node lay under.
    """

    transform: Node
    repeat: Mapping[str, Any] = field(repr=False)
    earlier: Node | None = field(repr=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class AppliedOutputs(Report):
    """`copy` is a new node of the source's kind, under no transform."""

    copy: Node


class KMeansRegistrationLogic(ScriptedLoadableModuleLogic, JobLogic):
    def register(
        self,
        fixed: Source,
        moving: Source,
        fixedMask: Source | None = None,
        movingMask: Source | None = None,
        **settings: Any,
    ) -> RegistrationOutputs:
        """Move `moving` onto `fixed`, after any transforms that it has, and overlay the two.

        Each is a volume, label map, segment, model or point list. A mask is an ROI, segment or label map.
        """
        from anatomykit.registration import Subject, register_pair

        chosen = RegistrationSettings.of(settings)
        subjects = [
            Subject(read_content(source), holds_labels(source), None if mask is None else read_region(mask))
            for source, mask in ((fixed, fixedMask), (moving, movingMask))
        ]
        if node_of(fixed) is node_of(moving):
            raise InputError("it is both the fixed and the moving node; choose two", name_of(node_of(fixed)))
        voxels = sum(subject.content.voxels.size for subject in subjects if isinstance(subject.content, Image))
        job = "deformable" if chosen.model == "deformable" else "register"
        result = self.compute(register_pair, subjects, chosen, job=job, size=voxels)
        repeat = {"fixed": fixed, "moving": moving, "fixedMask": fixedMask, "movingMask": movingMask, **settings}
        earlier, stage = node_of(moving).GetParentTransformNode(), result.deformation or np.linalg.inv(result.matrix)
        with all_or_nothing(scene_of(moving, fixed)):
            show_overlay(fixed, moving)
            transform = add_motion(moving, stage, f"{name_of(moving)} to {name_of(fixed)}")
        return RegistrationOutputs(transform=transform, repeat=repeat, earlier=earlier, **result.summary())

    def takePose(self, result: RegistrationOutputs, pose: int) -> RegistrationOutputs:
        """Replace a result by the one from another of the `poses` in its figures, counted from 1."""
        moving = node_of(result.repeat["moving"])
        present = moving.GetParentTransformNode()
        moving.SetAndObserveTransformNodeID(result.earlier and result.earlier.GetID())
        try:
            outputs = self.register(**{**result.repeat, "pose": pose})
        except BaseException:
            moving.SetAndObserveTransformNodeID(present and present.GetID())
            raise
        replace_motion(result.transform, outputs.transform, present)
        return outputs

    def apply(
        self, source: Source, transform: Node | None = None, reference: Source | None = None, **settings: Any
    ) -> AppliedOutputs:
        """A copy of a volume, label map, segmentation, model or markups, carried by `transform`.

        An image is resampled once, onto the grid of `reference` or else onto one that holds all of it.
        """
        chosen = ApplySettings.of(settings)
        grid = None if reference is None else view_image(reference)
        work = carrier_of(source, motion_of(source, transform, chosen.inverse), grid, chosen.interpolation)
        carried = self.runner(lambda _: work())
        with all_or_nothing(scene_of(source)):
            copy = carried.add(f"{name_of(source)} " + ("moved" if reference is None else f"on {name_of(reference)}"))
        return AppliedOutputs(copy=copy, figures=carried.figures, warnings=carried.warnings)

    def mapJacobian(self, transform: Node, reference: Source) -> Node:
        """A volume on the fixed image's grid: above 1 where the moving anatomy is the larger, and below 0 at a fold."""
        work = jacobian_on(view_image(reference), transform)
        jacobian = self.runner(lambda _: work())
        with all_or_nothing(scene_of(transform)):
            return add_jacobian(scene_of(transform), jacobian, f"{name_of(transform)} Jacobian")

    def placeByHand(self, moving: Source) -> Node:
        """Put `moving` under a new transform, with handles in the views. Registering it takes the handles away."""
        with all_or_nothing(scene_of(moving)):
            return add_handles(moving)

    def resample(self, moving: Source, reference: Source) -> Node:
        """A new volume or label map of `moving`, as it lies now, on the grid of `reference`."""
        work = volume_carrier(moving, motion_of(moving, None), view_image(reference), "auto")
        carried = self.runner(lambda _: work())
        with all_or_nothing(scene_of(moving)):
            return carried.add(f"{name_of(moving)} on {name_of(reference)}")

    def loadExample(self, scene: Scene | None = None) -> dict[str, Source]:
        """A T1 MR of the head phantom, and a CT of it in another pose."""
        from anatomykit.phantoms.head import example_pair

        scene = slicer.mrmlScene if scene is None else scene
        fixed, moving = (add_volume(scene, image, image.name) for image in self.runner(lambda _: example_pair()))
        show_in_slices(fixed, moving)
        return {"fixed": fixed, "moving": moving}

    def demonstrate(self, scene: Scene | None = None, **settings: Any) -> Demonstration:
        """Register the example, and measure how far points of the brain lie from their true places."""
        from anatomykit.phantoms.head import EXAMPLE_MOTION, target_error

        inputs = self.loadExample(scene)
        fixed, moving = inputs["fixed"], inputs["moving"]
        unmoved = add_volume(scene_of(moving), read_image(moving), f"{name_of(moving)} before registration")
        outputs = self.register(fixed, moving, **settings)
        errors = {
            "target_error_mm": target_error(read_transform(outputs.transform) @ EXAMPLE_MOTION),
            "target_error_before_mm": target_error(EXAMPLE_MOTION),
        }
        before, after = (Shot(background=fixed, foreground=volume) for volume in (unmoved, moving))
        return Demonstration(errors=errors, report=outputs, before=before, after=after)


class KMeansRegistrationTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_aTurnedCtIsLaidOnTheMr(self) -> None:
        errors = KMeansRegistrationLogic().demonstrate().errors
        self.assertGreater(errors["target_error_before_mm"], 30)
        self.assertLess(errors["target_error_mm"], 1)
