"""Each job on phantoms, as a method on arrays, with a measure of how far two of its results differ.

By default they are small, yet take the same paths as large inputs, so that they compile the same kernels.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from anatomykit import cleaning, parts, registration, shape_model, shape_prior
from anatomykit.cleaning.settings import CleanSettings
from anatomykit.compute.devices import run_method
from anatomykit.geometry.distances import dice, mean_surface_distance
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import length
from anatomykit.parts.agreement import rand_error
from anatomykit.parts.settings import SplitSettings
from anatomykit.phantoms import bones, branches, head, organ, scan
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.settings import JobSettings
from anatomykit.shape_model.settings import BuildSettings, FitSettings
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings

_SEED = 7000
ANY_POSE = Rigid(rotations_by(np.radians([70.0, -110.0, 45.0])), np.array([9.0, -14.0, 6.0]))


class SampleJob(NamedTuple):
    """`difference` measures a GPU's result against the CPU's, in `unit`, and may be at most `tolerance`."""

    method: Callable[..., Any]
    inputs: Sequence[Any]
    settings: Callable[..., JobSettings]
    difference: Callable[[Any, Any], Any]
    unit: str
    tolerance: float

    def run(self, device: str) -> Any:
        return run_method(self.method, self.inputs, self.settings(device=device))


def building(meshes: int = 4, step: float = 6.0, template_step: float = 7.0) -> SampleJob:
    def apart(first: Any, second: Any) -> float:
        return mean_surface_distance(first.model.mean, second.model.mean)

    femurs = tuple(bones.femur(_SEED + index, step=step) for index in range(meshes))
    inputs: tuple[Any, ...] = shape_model.TrainingSet(femurs), bones.femur(_SEED, step=template_step), []
    return SampleJob(shape_model.build_model, inputs, BuildSettings, apart, "mm", 0.2)


def fitting(**model: Any) -> SampleJob:
    def apart(first: Any, second: Any) -> float:
        return mean_surface_distance(first.surface, second.surface)

    points = ANY_POSE.apply(bones.probe(bones.femur(_SEED - 1), 200, 0.5, _SEED))
    inputs = building(**model).run("cpu").model, shape_model.Specimen(points)
    return SampleJob(shape_model.fit_model, inputs, FitSettings, apart, "mm", 0.1)


def training(scans: int = 5, spacing: float = 4.0, effort: float = 0.02) -> SampleJob:
    def settings(device: str) -> TrainSettings:
        return TrainSettings(device=device, effort=effort)

    def lost(found: Any, expected: Any) -> float:
        """The two devices train in different steps, so only how well their priors do can be compared."""
        unseen = organ.organ_scan(_SEED - 1, spacing=spacing)
        masks = (_segmenting(each.prior, unseen.image).run("cpu").mask.voxels > 0 for each in (found, expected))
        first, second = (dice(mask, unseen.truth.voxels > 0) for mask in masks)
        return second - first

    cases = [organ.organ_scan(_SEED + index, spacing=spacing) for index in range(scans)]
    inputs = [case.truth for case in cases], [case.image for case in cases]
    return SampleJob(shape_prior.train_prior, inputs, settings, lost, "Dice lost", 0.03)


def segmenting(image: Image | None = None, **prior: Any) -> SampleJob:
    return _segmenting(training(**prior).run("cpu").prior, image or organ.organ_scan(_SEED - 1, spacing=4.0).image)


def _segmenting(prior: Any, image: Image) -> SampleJob:
    return SampleJob(shape_prior.segment_image, (prior, image, None), SegmentSettings, _masks_apart, "1 - Dice", 0.01)


def _masks_apart(first: Any, second: Any) -> float:
    return 1 - dice(first.mask.voxels > 0, second.mask.voxels > 0)


def cleaning_a_scan(points: int = 400_000) -> SampleJob:
    def apart(first: Any, second: Any) -> float:
        return float(np.mean(first.kept != second.kept))

    inputs = scan.head_scan(points, _SEED).cloud, np.zeros((0, 2), np.int64)
    return SampleJob(cleaning.clean_cloud, inputs, CleanSettings, apart, "share of points", 0.001)


def registering(side: int = 64) -> SampleJob:
    def apart(first: Any, second: Any) -> float:
        return head.target_error(first.matrix @ np.linalg.inv(second.matrix))

    spacing = head.FIELD_OF_VIEW / side * (1 + 1e-9)
    inputs = head.head("T1", spacing, seed=_SEED), head.head("CT", spacing, ANY_POSE.matrix(), _SEED)
    return SampleJob(registration.register_pair, inputs, RegistrationSettings, apart, "mm", 0.2)


def warping(side: int = 80) -> SampleJob:
    def settings(device: str) -> RegistrationSettings:
        return RegistrationSettings(device=device, model="deformable")

    def apart(first: Any, second: Any) -> float:
        return float(length(first.deformation.to_moving(points) - second.deformation.to_moving(points)).mean())

    spacing, stretch = head.FIELD_OF_VIEW / side * (1 + 1e-9), np.diag([1.06, 0.95, 1.03, 1])
    inputs = head.head("T1", spacing, seed=_SEED), head.head("T1", spacing, ANY_POSE.matrix() @ stretch, _SEED + 1)
    few = inputs[0].voxels[:: side // 16, :: side // 16, :: side // 16]
    points = inputs[0].to_world(np.argwhere(few > few.mean()) * float(side // 16))
    return SampleJob(registration.register_pair, inputs, settings, apart, "mm", 0.3)


def splitting(faces: int = 20_000) -> SampleJob:
    def apart(first: Any, second: Any) -> float:
        return rand_error(first.labels, second.labels)

    inputs = branches.hand(_SEED, faces).mesh, None, None
    return SampleJob(parts.split_mesh, inputs, SplitSettings, apart, "1 - Rand", 0.02)


SAMPLES: dict[str, Callable[..., SampleJob]] = {
    "build": building,
    "fit": fitting,
    "train": training,
    "segment": segmenting,
    "clean": cleaning_a_scan,
    "register": registering,
    "deformable": warping,
    "parts": splitting,
}
