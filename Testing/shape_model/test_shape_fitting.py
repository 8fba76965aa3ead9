import numpy as np
import pytest
from numpy.testing import assert_allclose

from anatomykit.errors import InputError
from anatomykit.geometry.cloud import PointCloud
from anatomykit.geometry.distances import mean_surface_distance
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.phantoms.bones import probe
from anatomykit.shape_model.fit import fit_model
from anatomykit.shape_model.model import ShapeModel
from anatomykit.shape_model.settings import FitSettings
from support.femurs import built, femur, mirrored


def fit(points, **settings):
    return fit_model(built().model, PointCloud(points, name="Probe"), FitSettings(**settings))


@pytest.mark.parametrize("seed", [20, 21, 22])
def test_an_unseen_femur_is_recovered_from_any_pose(seed):
    result = fit(probe(femur(seed), 100, 0.5))
    assert mean_surface_distance(result.surface, femur(seed)) < 1.5
    assert result.warnings == ()


def test_the_models_own_shape_and_pose_are_recovered():
    model, pose = built().model, Rigid(rotations_by(np.array([2.0, -1, 0.5])), np.array([300.0, -40, 900]))
    shape = model.instance(np.array([1.5, -1]) * model.variances[:2] ** 0.5)
    truth = shape.moved(pose.apply(shape.vertices))
    result = fit(probe(truth, 400, 0), mu=1)
    assert_allclose(result.figures["standard_deviations"][:2], [1.5, -1], atol=0.1)
    assert_allclose(result.pose.apply(model.instance(result.coefficients).vertices), truth.vertices, atol=1)


def test_the_mahalanobis_term_beats_mu_of_one_on_sparse_noisy_points():
    # The median, because so few points sometimes suit a wrong pose whatever mu is.
    def median_error(**settings):
        fits = {seed: fit(probe(femur(seed), 20, 2, seed), variance=100, **settings) for seed in range(20, 29)}
        return np.median([mean_surface_distance(result.surface, femur(seed)) for seed, result in fits.items()])

    assert median_error() < 0.9 * median_error(mu=1)


def test_mu_means_the_same_in_metres():
    model, points = built().model, probe(femur(20), 40, 1)
    small = ShapeModel(model.mean.moved(model.mean.vertices / 1e3), model.modes, model.variances / 1e6, model.scores)
    found = fit_model(small, PointCloud(points / 1e3), FitSettings())
    assert_allclose(found.surface.vertices * 1e3, fit(points).surface.vertices, atol=0.01)


def test_mu_of_zero_keeps_the_mean_shape():
    assert not fit(probe(femur(20), 40, 1), mu=0).coefficients.any()


def test_a_reached_threshold_ends_the_fit():
    points = probe(femur(20), 60, 0.5)
    assert fit(points, threshold=10).figures["iterations"] == 1 < fit(points).figures["iterations"]


def test_points_that_a_scanner_missed_change_nothing():
    points = probe(femur(20), 60, 0.5)
    assert np.array_equal(fit(np.insert(points, 7, np.nan, axis=0)).surface.vertices, fit(points).surface.vertices)


def test_points_on_one_end_are_placed_there_with_a_warning():
    bone = femur(0)

    end = Mesh(bone.vertices, bone.faces[np.linalg.norm(bone.face_centres, axis=1) < 130])  # Its knee is at 0.
    result = fit(probe(end, 100, 0.5))
    assert mean_surface_distance(result.surface, bone) < 6
    assert any("span only" in warning for warning in result.warnings)


def test_a_whole_bone_of_the_other_side_is_doubted():
    assert any("side" in warning for warning in fit(probe(mirrored(femur(20)), 200, 0.5)).warnings)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda points: points[:5], "at least 6 points, and it has 5"),
        (lambda points: points * np.nan, "it has 0"),
        (lambda points: points[:, :1] * [1, 2, 3], "one line"),
        (lambda points: points * 0, "one line"),
        (lambda points: points / 1000, "same units"),
        (lambda points: points * 10, "same units"),
    ],
)
def test_unusable_points_are_refused_by_name(spoil, message):
    with pytest.raises(InputError, match=f"Probe: .*{message}"):
        fit(spoil(probe(femur(20), 50, 0.5)))
