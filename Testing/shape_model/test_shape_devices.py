"""Nothing as large as a mesh leaves the device before the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anatomykit.compute.devices import run_method
from anatomykit.geometry.distances import mean_surface_distance
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.phantoms.bones import probe
from anatomykit.shape_model.build.job import build_model
from anatomykit.shape_model.evaluation import evaluate_model
from anatomykit.shape_model.fit.job import fit_model
from anatomykit.shape_model.fit.specimen import Specimen
from anatomykit.shape_model.preprocess.training_set import TrainingSet
from anatomykit.shape_model.settings import BuildSettings, EvaluateSettings, FitSettings
from support.device import gpu_variants
from support.femurs import LANDMARK_NAMES, built, femur, landmarks, part


def on_both(gpu, job, inputs, kind, **settings):
    with gpu(host_stages={"small sets"} if job is build_model else ()):
        found = run_method(job, inputs, kind(device="gpu", **settings))
    assert found.device == "gpu"
    return found, run_method(job, inputs, kind(device="cpu", **settings))


@gpu_variants
@pytest.mark.parametrize(("method", "count"), [("default", 4), ("published", 2)])
def test_a_model_built_on_the_gpu_is_the_cpus(gpu, method, count):
    inputs = TrainingSet(tuple(map(femur, range(count)))), femur(0), [landmarks(1)]
    found, expected = (each.model for each in on_both(gpu, build_model, inputs, BuildSettings, method=method, levels=2))
    assert mean_surface_distance(found.mean, expected.mean) < 0.2
    assert_allclose(found.variances**0.5, expected.variances**0.5, rtol=0.1)


@gpu_variants
@pytest.mark.parametrize(
    ("method", "specimen"),
    [
        ("default", lambda: Specimen(probe(femur(20), 200, 0.5))),
        (
            "default",
            lambda: Specimen(np.concatenate([landmarks(20).points, probe(femur(20), 4, 0.5)]), labels=LANDMARK_NAMES),
        ),
        ("default", lambda: Specimen.of(PolyMesh.of_mesh(part(20, 0, 1)))),
        ("published", lambda: Specimen(probe(femur(20), 200, 0.5))),
    ],
    ids=["points", "landmarks", "surface", "published"],
)
def test_a_fit_on_the_gpu_is_the_cpus(gpu, method, specimen):
    found, expected = on_both(gpu, fit_model, (built().model, specimen()), FitSettings, method=method)
    assert mean_surface_distance(found.surface, expected.surface) < 0.1


@gpu_variants
def test_an_evaluation_on_the_gpu_is_the_cpus(gpu):
    found, expected = on_both(gpu, evaluate_model, (built().model,), EvaluateSettings)
    assert_allclose(list(found.curves.values()), list(expected.curves.values()), rtol=1e-3)
