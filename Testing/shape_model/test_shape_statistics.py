import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA

from anatomykit.errors import InputError
from anatomykit.geometry.archive import Archive
from anatomykit.shape_model.alternation import solve_deviations
from anatomykit.shape_model.freeform import spline_basis
from anatomykit.shape_model.model import ShapeModel
from anatomykit.shape_model.statistics import align_shapes, principal_components

FACES = np.arange(30).reshape(10, 3)
seeds = st.integers(0, 10_000)


def random_shapes(seed, count=8):
    random = np.random.default_rng(seed)
    return (
        20 * random.normal(size=(30, 3)) + random.normal(size=(count, 30, 3)) * 0.6 ** np.arange(count)[:, None, None]
    )


@given(seeds, st.floats(20, 99.9))
def test_modes_variances_and_their_cut_agree_with_scikit_learn(seed, percent):
    shapes = random_shapes(seed)
    model, oracle = principal_components(shapes, FACES), PCA(7).fit(shapes.reshape(8, -1))
    assert_allclose(model.variances, oracle.explained_variance_)
    assert_allclose(np.abs(oracle.components_ @ model.modes.reshape(90, 7)), np.eye(7), atol=1e-8)
    assert model.modes_holding(percent) == PCA(percent / 100).fit(shapes.reshape(8, -1)).n_components_


@given(seeds, st.integers(2, 8))
def test_the_scores_give_back_every_training_shape(seed, count):
    shapes = random_shapes(seed, count)
    model = principal_components(shapes, FACES)
    assert model.modes_holding(100) == count - 1
    assert_allclose([model.instance(scores).vertices for scores in model.scores], shapes, atol=1e-9)


@given(seeds)
def test_alignment_undoes_any_pose(seed):
    shapes = random_shapes(seed)
    posed = shapes @ Rotation.random(8, random_state=seed).as_matrix() + 100 * np.arange(8)[:, None, None]
    assert_allclose(align_shapes(posed, shapes[0]), align_shapes(shapes, shapes[0]), atol=1e-8)


@given(seeds, st.floats(0, 1))
def test_the_linear_solve_minimises_the_papers_cost(seed, mu):
    random = np.random.default_rng(seed)
    modes, offsets = random.normal(size=(9, 3, 4)), random.normal(size=(9, 3))
    oracle = least_squares(lambda b: np.append(mu**0.5 * (offsets - modes @ b), (1 - mu) ** 0.5 * b), np.ones(4))
    assert_allclose(solve_deviations(modes, offsets, mu), oracle.x, atol=1e-5)


@given(seeds, st.floats(2, 50))
def test_spline_weights_sum_to_one_and_reproduce_an_affine_map(seed, spacing):
    random = np.random.default_rng(seed)
    points = random.uniform(0, 2 * spacing, (200, 3))
    basis, mapped = spline_basis(points, spacing).toarray(), points @ random.normal(size=(3, 3))
    assert basis.min() > -1e-12
    assert_allclose(basis.sum(axis=1), 1)
    assert_allclose(basis @ np.linalg.lstsq(basis, mapped)[0], mapped, atol=1e-6)


def test_a_stored_model_is_the_same_model():
    model = principal_components(random_shapes(0), FACES)
    loaded = ShapeModel.from_archive(Archive.from_bytes(model.to_archive().to_bytes(), "model.npz"))
    assert_allclose(loaded.instance(loaded.scores[2]).vertices, random_shapes(0)[2], atol=1e-5)
    assert_allclose(loaded.variances, model.variances)


@pytest.mark.parametrize(
    "damage",
    [
        {"faces": FACES + 1},
        {"faces": FACES.astype(float)},
        {"variances": np.zeros(7)},
        {"variances": np.ones(3)},
        {"mean": np.ones(90)},
        {"scores": np.array("text")},
    ],
)
def test_a_damaged_model_is_refused_by_name(damage):
    sound = principal_components(random_shapes(0), FACES).to_archive()
    with pytest.raises(InputError, match=r"model\.npz: this shape model is damaged"):
        ShapeModel.from_archive(Archive(sound.kind, 1, {**sound.arrays, **damage}, "model.npz"))
