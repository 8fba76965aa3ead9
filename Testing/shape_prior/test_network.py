import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.plane import flatten_slice
from anatomykit.geometry.rigid import rotations_by
from anatomykit.phantoms.organ import organ_scan
from anatomykit.shape_prior.network import unet
from anatomykit.shape_prior.network.inference import Observation, label_fields
from anatomykit.shape_prior.network.optimiser import Muon
from anatomykit.shape_prior.network.patch import scan_frame, usual_axes
from anatomykit.shape_prior.preprocess.gaps import with_gaps_as_nan
from anatomykit.shape_prior.preprocess.missing import known_voxels
from anatomykit.shape_prior.train.cross_validation import assign_folds
from support.organs import scan
from support.scenes import moved, restored

SPACINGS = [(1.0, 1.0), (1.0, 1.0, 1.0), (5.0, 1.0, 1.0)]


def small_network(spacing):
    random, layers = np.random.default_rng(0), unet.plan_layers(np.array(spacing), [(3, 1, 2), (4, 2, 0)], 2, 5)
    weights = [each + random.normal(0, 0.05, each.shape) for each in unet.initial_weights(layers, random)]
    return layers, weights, random.normal(size=(2, *(4, 6, 8)[-len(spacing) :], 2))


@pytest.mark.parametrize("spacing", SPACINGS)
def test_the_first_layer_correlates_as_scipy_does(spacing):
    layers, weights, cells = small_network(spacing)
    kernels = weights[0][:-1, 0].reshape(*layers[0].kernel, 2)
    expected = sum(ndimage.correlate(cells[0, ..., c], kernels[..., c], mode="constant") for c in range(2))
    assert_allclose(unet.forward(layers, weights, cells)[1][0, ..., 0], np.maximum(expected + weights[0][-1, 0], 0))


@pytest.mark.parametrize("spacing", SPACINGS)
def test_each_layers_gradient_is_that_of_finite_differences(spacing):
    (layers, weights, cells), random = small_network(spacing), np.random.default_rng(1)
    values = unet.forward(layers, weights, cells)
    slope = random.normal(size=values[-1].shape)
    gradients = np.split(unet.backward(layers, weights, values, slope), np.cumsum([each.size for each in weights[:-1]]))
    for index, gradient in enumerate(gradients):
        step = 1e-7 * random.normal(size=weights[index].shape)
        changed = [each + step if place == index else each for place, each in enumerate(weights)]
        change = ((unet.forward(layers, changed, cells)[-1] - values[-1]) * slope).sum()
        assert change == pytest.approx(gradient @ step.ravel(), rel=1e-3)


@pytest.mark.parametrize("shape", [(40, 8), (8, 40)])
def test_muon_steps_about_equally_far_along_every_singular_direction_of_the_gradient(shape):
    random = np.random.default_rng(0)
    left, _, right = np.linalg.svd(random.normal(size=shape), full_matrices=False)
    weights = [np.zeros((shape[0] + 1, shape[1]), np.float32), np.zeros((3, 2), np.float32)]
    gradient = np.vstack([left * np.geomspace(1, 0.02, 8) @ right, np.ones(shape[1])])
    optimiser = Muon(weights, (0.9, 0.99))
    optimiser.step(np.append(gradient, np.ones(6)).astype(np.float32), 1)
    weights = optimiser.weights
    steps = -np.diag(left.T @ weights[0][:-1] @ right.T)
    assert 0 < steps.max() < 2 * steps.min()
    assert (weights[0][-1] < 0).all() and (weights[1] < 0).all()


def test_folds_keep_a_person_whole_and_put_a_rare_label_in_both():
    people, has_label = np.repeat(np.arange(6), 2), np.column_stack([np.ones(12, bool), np.arange(12) < 4])
    folds = assign_folds(people, has_label)
    assert_array_equal(folds[::2], folds[1::2])
    assert folds.sum() == 6
    assert set(folds[:4]) == {0, 1}


def test_oblique_stacks_get_one_frame_however_they_are_stored_with_the_slices_last():
    stack = Image(np.zeros((4, 9, 11)), axis_aligned(np.array([1.0, 1, 8]), np.zeros(3)))
    turns = [rotations_by(np.radians([angle, 10, 0])) for angle in (35, 42, 48, 55, 60)]
    stacks = [moved(stack, np.block([[turn, np.ones((3, 1))], [np.zeros(3), 1]])) for turn in turns]
    axes = usual_axes(stacks)
    straight = [scan_frame(each, axes) @ each.affine for each in stacks]
    assert_allclose(straight, [straight[0]] * 5, atol=1e-9)
    assert_allclose(np.abs(straight[0][:3, 0]), [0, 0, 8], atol=1e-9)
    assert_allclose(scan_frame(restored(stacks[0]), axes), scan_frame(stacks[0], axes), atol=1e-9)


@pytest.mark.parametrize("blank", [np.nan, 0, -500])
def test_a_flat_blank_is_missing_and_a_single_such_voxel_only_if_it_has_no_value(blank):
    image = flatten_slice(scan(1, 2).image)
    voxels, expected = image.voxels - 60, np.ones(image.voxels.shape, bool)
    voxels[20:26], voxels[40, 40] = blank, blank
    expected[20:26], expected[40, 40] = False, not np.isnan(blank)
    assert_array_equal(known_voxels(image.with_voxels(voxels)), expected)


@pytest.mark.parametrize("normal", [(1, 0), (0.6, 0.8), (0, 0, 1), (0.5, 0.866, 0), (0.6, 0, 0.8)])
def test_a_gap_under_noise_is_found_at_any_angle_and_a_whole_scan_is_left_alone(normal):
    image = flatten_slice(organ_scan(1, len(normal), 2.5).image).upright()
    points = image.to_world(np.moveaxis(np.indices(image.voxels.shape, float), 0, -1))
    heights, noise = np.abs(points @ normal - 4), np.random.default_rng(0).normal(0, 12, image.voxels.shape)
    whole = image.with_voxels(image.voxels + noise)
    assert with_gaps_as_nan(whole) is whole
    is_gap = np.isnan(with_gaps_as_nan(image.with_voxels(np.where(heights < 5, 120, image.voxels) + noise)).voxels)
    assert is_gap[heights < 5].mean() > 0.9
    assert is_gap[heights > 10].mean() < 0.02


def test_a_label_keeps_as_many_pieces_as_it_had_in_training_unless_a_gap_cut_it():
    logits, everywhere = np.zeros((1, 2, 9, 30), np.float32), Image(np.ones((9, 30), bool), np.eye(3))
    logits[0, 1] = -5
    logits[0, 1, 2:7, [*range(2, 12), *range(15, 22)]], logits[0, 1, 4, 27] = 5, 5
    gap = everywhere.with_voxels(np.broadcast_to(abs(np.arange(30) - 13) > 1, (9, 30)))
    for known, pieces, area in [(everywhere, 1, 50), (everywhere, 3, 85), (gap, 1, 85)]:
        [field] = label_fields(Observation(logits, everywhere, known, everywhere, 1, [pieces]))
        assert (field.voxels < 0).sum() == area
