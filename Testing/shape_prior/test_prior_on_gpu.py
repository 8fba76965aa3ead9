import pytest
from numpy.testing import assert_allclose

from anatomykit.compute.devices import run_method
from anatomykit.geometry.distances import dice
from anatomykit.phantoms.organ import damaged, organ_scan
from anatomykit.shape_prior.segmentation import segment
from anatomykit.shape_prior.settings import SegmentSettings, TrainSettings
from anatomykit.shape_prior.training import train
from support.device import gpu_variants
from support.organs import organ_prior, scan, segmented, training_masks


@gpu_variants
@pytest.mark.parametrize("dimension", [2, 3])
def test_training_on_the_gpu_agrees_with_the_cpu(gpu, dimension):
    inputs = training_masks(dimension), [scan(seed, dimension).image for seed in range(8)]
    expected = organ_prior(dimension)
    with gpu(host_stages=set()):
        found = run_method(train, inputs, TrainSettings(device="gpu"))
    assert found.device == "gpu"
    assert dice(found.prior.shapes < 0, expected.shapes < 0) > 0.995
    assert_allclose(found.prior.sizes, expected.sizes)


@gpu_variants
@pytest.mark.parametrize(
    ("dimension", "kernel", "drawn"), [(2, "polynomial", True), (3, "gaussian", False), (3, "linear", True)]
)
def test_segmenting_on_the_gpu_agrees_with_the_cpu(gpu, dimension, kernel, drawn):
    image = damaged(organ_scan(30, 2, 0.7) if dimension == 2 else scan(30, 3), "fence")
    prior, init = organ_prior(dimension), scan(1, dimension).truth if drawn else None
    expected = segmented(image, dimension, init, kernel=kernel)
    with gpu(host_stages={"kernel PCA"}):
        found = run_method(segment, (prior, image, init), SegmentSettings(device="gpu", kernel=kernel))
    assert found.device == "gpu"
    assert dice(found.mask.voxels, expected.mask.voxels) > 0.99
