import numpy as np
import pytest
from numpy.testing import assert_allclose

from anatomykit.compute.arrays import download, host_stage, namespace, upload
from anatomykit.compute.devices import run_method
from anatomykit.compute.progress import SILENT
from anatomykit.geometry.distances import dice
from anatomykit.phantoms.organ import damaged, organ_scan
from anatomykit.shape_prior.network.augmentation import TrainingScans
from anatomykit.shape_prior.network.schedule import Schedule
from anatomykit.shape_prior.network.training import train_member
from anatomykit.shape_prior.network.unet import initial_weights
from anatomykit.shape_prior.segment.job import segment_image
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit.shape_prior.train.job import train_prior
from anatomykit.shape_prior.train.preparation import prepare_training
from support.device import gpu_variants
from support.organs import learnt, organ_prior, scan, segmented, training_images, training_masks


@gpu_variants
@pytest.mark.parametrize("dimension", [2, 3])
def test_training_on_the_gpu_agrees_with_the_cpu(gpu, dimension):
    inputs = training_masks(dimension), [scan(seed, dimension).image for seed in range(8)]
    expected = organ_prior(dimension).shapes[0]
    with gpu(host_stages={"kernel PCA", "pairing"}):
        found = run_method(train_prior, inputs, TrainSettings(device="gpu", method="published"))
    assert found.device == "gpu"
    assert dice(found.prior.shapes[0].shapes < 0, expected.shapes < 0) > 0.995
    assert_allclose(found.prior.shapes[0].sizes, expected.sizes)


@gpu_variants
@pytest.mark.parametrize(
    ("dimension", "kernel", "drawn"), [(2, "polynomial", True), (3, "gaussian", False), (3, "linear", True)]
)
def test_the_published_method_on_the_gpu_agrees_with_the_cpu(gpu, dimension, kernel, drawn):
    image = damaged(organ_scan(30, 2, 0.7) if dimension == 2 else scan(30, 3), "fence")
    prior, init = organ_prior(dimension), scan(1, dimension).truth if drawn else None
    expected = segmented(image, dimension, init, kernel=kernel, method="published")
    with gpu(host_stages={"kernel PCA"}):
        found = run_method(
            segment_image, (prior, image, init), SegmentSettings(device="gpu", kernel=kernel, method="published")
        )
    assert found.device == "gpu"
    assert dice(found.mask.voxels, expected.mask.voxels) > 0.99


@gpu_variants
def test_a_classifier_trained_on_the_gpu_segments_on_the_cpu(gpu):
    inputs, case = (training_masks(2, 3), training_images(2, 3)), scan(30, 2)
    with gpu(host_stages={"kernel PCA", "pairing", "landmarks"}):
        trained = run_method(train_prior, inputs, TrainSettings(device="gpu", effort=0.04))
    assert trained.figures["scans_per_step"] > 1
    found = run_method(segment_image, (trained.prior, case.image, None), SegmentSettings(device="cpu"))
    assert dice(found.mask.voxels, case.truth.voxels) > 0.95


@gpu_variants
@pytest.mark.parametrize(("dimension", "with_images"), [(2, False), (3, True), (3, False)])
def test_the_default_method_on_the_gpu_agrees_with_the_cpu(gpu, dimension, with_images):
    prior, image = (
        learnt(dimension).prior if with_images else organ_prior(dimension),
        damaged(scan(30, dimension), "fence"),
    )
    expected = run_method(segment_image, (prior, image, None), SegmentSettings(device="cpu"))
    with gpu(host_stages={"gaps", "shape posterior"} if with_images else {"kernel PCA", "gaps"}):
        found = run_method(segment_image, (prior, image, None), SegmentSettings(device="gpu"))
    assert dice(found.mask.voxels, expected.mask.voxels) > 0.99


@gpu_variants
def test_a_batched_step_on_the_gpu_moves_the_weights_as_on_the_cpu(gpu):
    def train(label_maps, images):
        inputs = label_maps, [[each] for each in images], [1], [np.eye(3)] * 3, np.arange(3), 1, SILENT
        model, cases = prepare_training(*inputs)
        random, scans = (
            np.random.default_rng(0),
            TrainingScans([each.training for each in cases], model.window.is_thick),
        )
        start = upload([initial_weights(layers, random) for layers in model.layers], namespace(images[0].voxels))
        end = train_member(model, start, scans, np.ones(3, int), Schedule(2, 5), random, SILENT)
        return [after - before for stage in zip(start, end, strict=True) for before, after in zip(*stage, strict=True)]

    cases = [organ_scan(seed, spacing=5.0) for seed in range(3)]
    inputs = [case.truth for case in cases], [case.image for case in cases]
    with gpu(host_stages={"landmarks", "result"}):
        import cupy

        found = train(*upload(inputs, cupy))
        with host_stage("result"):
            found = download(found)
    for moved, expected in zip(found, train(*inputs), strict=True):
        assert np.linalg.norm(moved - expected) < 0.1 * np.linalg.norm(expected)
