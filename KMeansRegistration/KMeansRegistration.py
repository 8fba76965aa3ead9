"""Align CT, MR and PET rigidly, from any starting pose."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_CHECKOUT = Path(__file__).resolve().parents[1]
if (_CHECKOUT / "anatomykit" / "__init__.py").is_file() and str(_CHECKOUT) not in sys.path:
    sys.path.append(str(_CHECKOUT))

import slicer

from anatomykit.errors import InputError
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.report import Report
from anatomykit.scene.display import show_in_slices
from anatomykit.scene.examples import Demonstration, Shot
from anatomykit.scene.host import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)
from anatomykit.scene.logic import JobLogic
from anatomykit.scene.nodes import Node, Scene, Source, all_or_nothing, is_a, name_of, scene_of, wrong_kind
from anatomykit.scene.transforms import add_transform, move_in_world, read_transform
from anatomykit.scene.volumes import add_volume, read_image

_GPU_FROM_VOXELS = 20_000_000


class KMeansRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "K-Means Registration"
        parent.categories = ["AnatomyKit"]
        parent.dependencies = []
        parent.contributors = ["AnatomyKit contributors"]
        parent.helpText = "Aligns two CT, MR or PET volumes, or two single slices, by a rotation and a shift."
        parent.acknowledgementText = (
            "After Chen Yuan, Hou Zan, Liu Junhua and Lei Chaoyang, "
            '"Medical image registration using improved k-means clustering" (in Chinese).'
        )
        from anatomykit.ui.samples import offer_example

        offer_example(self, "Head MR and turned CT")


class KMeansRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        from anatomykit.ui.registration import registration_panel

        self.panel = registration_panel(self.layout, KMeansRegistrationLogic())

    def cleanup(self) -> None:
        self.panel.close()


@dataclass(frozen=True, kw_only=True, eq=False)
class RegistrationOutputs(Report):
    """`transform` holds the motion in world RAS, and already carries the moving node."""

    transform: Node


class KMeansRegistrationLogic(ScriptedLoadableModuleLogic, JobLogic):
    def register(self, fixed: Node, moving: Node, **settings: Any) -> RegistrationOutputs:
        """Move the `moving` volume onto the `fixed` one, after any transforms that it has, and overlay the two."""
        from anatomykit.registration.register import register

        chosen = RegistrationSettings.of(settings)
        for volume in (fixed, moving):
            if not is_a(volume, "vtkMRMLVolumeNode"):
                raise wrong_kind(volume, "a volume")
        if fixed is moving:
            raise InputError("it is both the fixed and the moving volume; choose two", name_of(fixed))
        images = [read_image(fixed), read_image(moving)]
        large = sum(image.voxels.size for image in images) >= _GPU_FROM_VOXELS
        result = self.compute(register, images, chosen, gainsFromGpu=large)
        scene = scene_of(moving, fixed)
        with all_or_nothing(scene):
            transform = add_transform(scene, result.matrix, f"{name_of(moving)} to {name_of(fixed)}")
            show_in_slices(fixed, moving)
            move_in_world(moving, transform)
        return RegistrationOutputs(transform=transform, **result.summary())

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
