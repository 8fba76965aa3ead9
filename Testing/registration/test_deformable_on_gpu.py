import numpy as np
import pytest

from anatomykit.compute.arrays import download, host_stage, upload
from anatomykit.compute.devices import run_method
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.vectors import apply_affine, length
from anatomykit.phantoms.head import head, head_slice
from anatomykit.registration.deformable.evidence import Warp
from anatomykit.registration.deformable.refinement import refine_registration
from anatomykit.registration.deformable.unfolding import fade_out, unfold
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.registration.subjects import Subject
from anatomykit.report import Report
from support.device import gpu_variants

STRETCH = np.diag([1.06, 0.95, 1, 1])


def volumes():
    return Subject(head("T1", 8.0)), Subject(head("T1", 8.0, STRETCH))


def masked_slices():
    fixed, moving = head_slice("T1", 4.0), head_slice("CT", 4.0, STRETCH)
    return Subject(fixed, mask=fixed.with_voxels(np.indices(fixed.voxels.shape)[1] > 10)), Subject(moving)


def label_maps():
    slices = head_slice("CT", 4.0), head_slice("CT", 4.0, STRETCH)
    return [Subject(image.with_voxels(np.digitize(image.voxels, [-500, 300])), labels=True) for image in slices]


def surfaces():
    directions = np.random.default_rng(0).normal(size=(2, 300, 3))
    points = directions / length(directions)[..., None] * [70, 50, 30]
    return Subject(PointCloud(points[0])), Subject(PointCloud(apply_affine(STRETCH, points[1])))


def refine(fixed, moving, settings, progress):
    return refine_registration(fixed, moving, np.eye(4), Report(), settings, progress)


@gpu_variants
@pytest.mark.parametrize("pair", [volumes, masked_slices, label_maps, surfaces])
def test_a_warp_on_the_gpu_agrees_with_the_cpu(gpu, pair, monkeypatch):
    # With slack each device's tree finds other neighbours, and these few points can slide round their ellipsoid.
    monkeypatch.setattr("anatomykit.registration.deformable.surfaces._SLACK", 0)
    expected = run_method(refine, pair(), RegistrationSettings(model="deformable", device="cpu"))
    with gpu(host_stages={"thumbnails"} if pair in (volumes, masked_slices) else set()):
        found = run_method(refine, pair(), RegistrationSettings(model="deformable", device="gpu"))
    points = np.random.default_rng(0).uniform(-50, 50, (200, 3)) * [1, 1, 0]
    assert found.device == "gpu"
    assert length(found.deformation.to_moving(points) - expected.deformation.to_moving(points)).mean() < 0.3


@gpu_variants
def test_unfolding_on_the_gpu_agrees_with_the_cpu(gpu):
    shifts = np.random.default_rng(0).normal(0, 0.4, (3, 6, 6, 6)).astype(np.float32)
    faded = fade_out(Warp(np.eye(4), (np.arange(6.0),) * 3, shifts))
    with gpu(host_stages={"result"}), host_stage("result"):
        import cupy

        found = download(unfold(faded.with_shifts(upload(faded.shifts, cupy))).shifts)
    assert not np.array_equal(found, faded.shifts)
    np.testing.assert_allclose(found, unfold(faded).shifts, atol=1e-4)
