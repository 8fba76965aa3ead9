import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.metrics import mutual_info_score

from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.phantoms.head import head_slice
from anatomykit.registration.foreground import grown
from anatomykit.registration.levels import smoothed
from anatomykit.registration.poses import Body, even_rotations
from anatomykit.registration.probes import Probe
from anatomykit.registration.scans import scan_of
from anatomykit.registration.similarity import EdgeAgreement, GreyScale, MutualInformation
from anatomykit.registration.steps import Steps, moments
from support.scenes import rigid_matrix


def information(own, other, bins=16):
    return MutualInformation(np, own, GreyScale(other), bins, np.zeros(len(own), int), 1)


def test_a_probe_agrees_with_scipy_and_knows_nothing_outside():
    random = np.random.default_rng(0)
    image = Image(random.random((5, 6, 7), np.float32), rigid_matrix())
    indices = random.uniform(0.1, 0.8, (50, 3)) + random.integers(0, 4, (50, 3))
    values, *gradients = Probe(image)((indices.T + 1).astype(np.float32))

    def at(places):
        return ndimage.map_coordinates(image.voxels.astype(float), places.T, order=1)

    assert_allclose(values, at(indices), atol=1e-5)
    assert_allclose(gradients, [(at(indices + step) - at(indices)) * 10 for step in np.eye(3) / 10], atol=1e-5)
    assert np.isnan(Probe(image).at(image.to_world(np.array([[-0.1, 2, 2], [2, 2, 99]])))).all()


def test_mutual_information_agrees_with_scikit_learn_and_is_nil_without_overlap():
    own = np.random.default_rng(0).integers(0, 4, 40_000).astype(np.float32)
    other = np.where(own == 2, 9, 6).astype(np.float32)
    total, known, slopes = information(own, other)(np.stack([other, other * np.nan]))
    assert total / len(own) == pytest.approx([mutual_info_score(own, other), 0], abs=0.01)
    assert known / len(own) == pytest.approx([1, 0], abs=1e-4)
    assert not slopes[1].any()


@pytest.mark.parametrize("kind", ["information", "edges"])
def test_a_measure_rises_as_its_slopes_say(kind):
    random = np.random.default_rng(0)
    own = random.normal(size=8000).astype(np.float32)
    other = (-own + random.normal(size=8000)).astype(np.float32)
    measure = information(own, other) if kind == "information" else EdgeAgreement(np, own.reshape(8, -1), 0.1)
    slopes = measure(other[None])[2][0]
    change = 0.1 * slopes / slopes.std()
    lower, here, higher = measure(other + np.float32([[-1], [0], [1]]) * change)[0]
    assert lower < 0.95 * here and higher > 1.05 * here
    assert (higher - lower) / 2 == pytest.approx(slopes @ change, rel=0.15)


@pytest.mark.parametrize("shape", [(9, 11, 13), (2, 1, 40), (30, 3, 2)])
@pytest.mark.parametrize("steps", [(1, 0, 2), (3, 2, 1)])
def test_growing_a_mask_agrees_with_scipy(shape, steps):
    mask = np.random.default_rng(0).random(shape) < 0.02
    assert np.array_equal(grown(mask, steps), ndimage.maximum_filter(mask, np.multiply(steps, 2) + 1))


def test_smoothing_agrees_with_scipy_and_leaves_unknown_voxels_out():
    voxels = np.random.default_rng(0).random((20, 24, 28), np.float32)
    image, inner = Image(voxels, np.diag([1.0, 1.5, 2, 1])), (slice(7, -7),) * 3
    assert_allclose(smoothed(image, 2.0).voxels[inner], image.blurred(2.0).voxels[inner], atol=2e-3)
    holed = np.where(voxels < 0.3, np.nan, 5).astype(np.float32)
    assert_allclose(smoothed(image.with_voxels(holed), 2.0).voxels, holed, rtol=1e-5)


def test_padding_is_unknown_and_measured_air_is_not():
    voxels = head_slice("CT", 2.0).voxels[0]
    voxels[:40] = 0
    values = scan_of(Image(voxels, np.eye(3))).probe.at(np.array([[20.0, 64], [64, 5]]))
    assert np.isnan(values[0]) and values[1] == pytest.approx(-1000, abs=50)


def test_even_rotations_leave_smaller_gaps_than_random_ones():
    def widest_gap(rotations):
        return np.arccos(np.abs(Rotation.random(3000, 0).as_quat() @ rotations.as_quat().T).max(axis=1).min()) * 2

    assert (
        widest_gap(Rotation.from_matrix(even_rotations(64, 3))) < math.radians(62) < widest_gap(Rotation.random(64, 1))
    )


def test_the_distance_between_poses_is_that_between_the_moved_points():
    random = np.random.default_rng(0)
    points = random.normal(size=(50, 3)) * (9, 4, 1) + 20
    poses = Rigid(rotations_by(random.normal(size=(2, 3))), random.normal(size=(2, 3)))
    expected = np.sqrt((np.subtract(*poses.apply(points)) ** 2).sum(axis=1).mean())
    assert_allclose(Body.of(points).distances(poses, poses), [[0, expected], [expected, 0]], atol=1e-9)


@pytest.mark.parametrize("dimension", [2, 3])
def test_long_steps_stay_rigid_and_levers_give_the_work_along_short_ones(dimension):
    random, steps = np.random.default_rng(0), Steps(np.zeros(dimension), 7.0)
    turns = steps.matrices(random.normal(0, 9, (4, steps.count)))[:, :-1, :-1]
    assert_allclose(turns @ turns.swapaxes(1, 2), [np.eye(dimension)] * 4, atol=1e-12)
    matrices, forces = random.normal(size=(1, dimension, dimension + 1)), random.normal(size=(1, dimension, 5))
    points = np.vstack([random.normal(size=(dimension, 5)), np.ones(5)])
    moves = matrices @ steps.matrices(1e-6 * np.eye(steps.count)) @ points - matrices @ points
    work = (moves * forces).sum(axis=1) / 1e-6
    assert_allclose((steps.levers(matrices) @ moments(forces, points))[0], work, atol=1e-5)
