"""Neither job has a host stage: nothing large leaves the device before the result."""

from numpy.testing import assert_allclose

from anatomykit.compute.devices import run_method
from anatomykit.geometry.cloud import PointCloud
from anatomykit.phantoms.bones import probe
from anatomykit.shape_model.build import build_model
from anatomykit.shape_model.fit import fit_model
from anatomykit.shape_model.settings import BuildSettings, FitSettings
from support.device import gpu_variants
from support.femurs import built, femur


@gpu_variants
def test_a_model_built_on_the_gpu_is_the_cpus(gpu):
    inputs = [femur(seed) for seed in range(3)], femur(0)
    with gpu(host_stages=()):
        found = run_method(build_model, inputs, BuildSettings(levels=2, device="gpu"))
    expected = run_method(build_model, inputs, BuildSettings(levels=2, device="cpu"))
    assert found.device == "gpu"
    assert_allclose(found.model.mean.vertices, expected.model.mean.vertices, atol=0.5)
    assert_allclose(found.model.scores, expected.model.scores, atol=2)


@gpu_variants
def test_a_fit_on_the_gpu_is_the_cpus(gpu):
    inputs = built().model, PointCloud(probe(femur(20), 300, 0.5))
    with gpu(host_stages=()):
        found = run_method(fit_model, inputs, FitSettings(device="gpu"))
    expected = run_method(fit_model, inputs, FitSettings(device="cpu"))
    assert found.device == "gpu"
    assert_allclose(found.surface.vertices, expected.surface.vertices, atol=0.1)
