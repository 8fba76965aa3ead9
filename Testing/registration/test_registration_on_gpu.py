import numpy as np
import pytest

from anatomykit.compute.devices import run_method
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.vectors import apply_affine
from anatomykit.phantoms.head import EXAMPLE_MOTION, head, head_slice, target_error
from anatomykit.registration.job import register_pair
from anatomykit.registration.preprocess.surfaces import label_surface
from anatomykit.registration.settings import RegistrationSettings
from anatomykit.registration.subjects import Subject
from support.device import gpu_variants

SHAPE_STAGES = {"k-means tilt", "sample points", "pose steps"}
SCAN_STAGES = {*SHAPE_STAGES, "thumbnails"}


def slices():
    quarter_turn = np.array([[0.0, -1, 0, 5], [1, 0, 0, -8], [0, 0, 1, 0], [0, 0, 0, 1]])
    padded = head_slice("CT", 2.0, quarter_turn)
    padded.voxels[0, :3], padded.voxels[0, -1] = -3024, np.nan
    return head_slice("T1", 0.5), padded


def volumes():
    return head("T1", 5.0), head("T2", 5.0, EXAMPLE_MOTION)


def masked_volumes():
    fixed, moving = volumes()
    return Subject(
        fixed, mask=Image(np.ones((2, 2, 2), bool), axis_aligned(np.full(3, 90.0), np.full(3, -45.0)))
    ), moving


def shapes():
    ct = head("CT", 5.0)
    skull = ct.with_voxels(ct.voxels > 400)
    points = apply_affine(EXAMPLE_MOTION, label_surface(skull, None).points[:3000])
    # Exact points would suit only the CPU, since a GPU chooses otherwise among a grid's equally near neighbours.
    return Subject(skull, labels=True), PointCloud(points + np.random.default_rng(0).normal(0, 0.5, points.shape))


@gpu_variants
@pytest.mark.parametrize(("pair", "method"), [(slices, "published"), (masked_volumes, "default"), (shapes, "default")])
def test_the_whole_job_runs_on_the_gpu_and_agrees_with_the_cpu(gpu, pair, method):
    images = pair()
    expected = run_method(register_pair, images, RegistrationSettings(method=method, device="cpu"))
    with gpu(host_stages=SHAPE_STAGES if pair is shapes else SCAN_STAGES):
        found = run_method(register_pair, images, RegistrationSettings(method=method, device="gpu"))
    assert found.device == "gpu"
    assert target_error(np.linalg.inv(expected.matrix) @ found.matrix) < 0.1
    assert found.figures["estimated_error_mm"] == pytest.approx(expected.figures["estimated_error_mm"], rel=0.3)
