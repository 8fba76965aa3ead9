import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from anatomykit.compute import surface
from anatomykit.compute.surface import SurfaceIndex, closest_on_triangles
from support.shared import DATA, needs_shared_data

randoms = st.integers(0, 2**32).map(np.random.default_rng)


def awkward_triangles(random, count):
    """Of very different sizes; some are points, some segments, some slivers."""
    corners = random.normal(size=(count, 3, 3)) * 10 ** random.uniform(-3, 1, (count, 1, 1))
    kind = random.integers(0, 8, count)
    corners[kind == 0] = 0
    corners[kind == 1, 1] = corners[kind == 1, 0]
    for flat, width in ((kind == 2, 0), (kind == 3, 1e-7)):
        corners[flat, 2] = 0.3 * corners[flat, 0] + 0.7 * corners[flat, 1] + width * corners[flat, 2]
    return corners[:, random.permutation(3)] + random.normal(size=(count, 1, 3))


def brute_force(corners, queries):
    return np.sqrt([closest_on_triangles(query, corners)[0].min() for query in queries])


@given(randoms)
def test_no_corner_of_a_triangle_leads_nearer_than_its_closest_point(random):
    """On a convex set, that is what makes a point the closest."""
    corners, queries = awkward_triangles(random, 200), random.normal(size=(200, 3))
    squared, weights = closest_on_triangles(queries, corners)
    points = np.einsum("nc,ncd->nd", weights, corners)
    assert weights.min() > -1e-15
    assert_allclose(weights.sum(axis=1), 1)
    assert_allclose(squared, ((queries - points) ** 2).sum(axis=1))
    assert np.einsum("nd,ncd->nc", queries - points, corners - points[:, None]).max() < 1e-5


@given(randoms, st.integers(1, 150), st.sampled_from([(np.float64, 1e-7), (np.float32, 1e-3)]))
def test_the_index_finds_what_testing_every_face_finds(random, count, precision):
    dtype, tolerance = precision
    corners = awkward_triangles(random, count).astype(dtype)
    queries = (random.normal(size=(20, 3)) * 10 ** random.uniform(-1, 1, (20, 1))).astype(dtype)
    index = SurfaceIndex(corners.reshape(-1, 3), np.arange(3 * count).reshape(-1, 3))
    found, expected = index.closest(queries), brute_force(corners.astype(float), queries.astype(float))
    assert_allclose(found.distances, expected, atol=tolerance)
    assert_allclose(np.linalg.norm(found.points - queries, axis=1), expected, atol=tolerance)
    assert (index.closest(queries, exact=False).distances >= expected - tolerance).all()


def test_small_batches_change_nothing(monkeypatch):
    random = np.random.default_rng(0)
    corners, queries = awkward_triangles(random, 300), random.normal(size=(100, 3)) * 4
    monkeypatch.setattr(surface, "_HOST_PAIRS", 24)
    index = SurfaceIndex(corners.reshape(-1, 3), np.arange(900).reshape(-1, 3))
    assert_allclose(index.closest(queries).distances, brute_force(corners, queries))


@pytest.mark.parametrize("exact", [True, False])
def test_no_queries_have_no_closest_points(exact):
    assert SurfaceIndex(np.eye(3), np.array([[0, 1, 2]])).closest(np.zeros((0, 3)), exact).points.shape == (0, 3)


@needs_shared_data
@pytest.mark.parametrize("name", ["anatomy_vertebra", "psb_353_bearing"])
def test_a_real_mesh_on_a_huge_floor_is_searched_exactly_with_few_faces_tested(name, monkeypatch):
    with np.load(DATA / "meshes" / f"{name}.npz") as stored:
        vertices, faces = stored["vertices"].astype(float), stored["faces"].astype(int)
    random, size = np.random.default_rng(0), np.ptp(vertices, axis=0).max()
    queries = random.choice(vertices, 60) + random.normal(size=(60, 3)) * size * np.repeat([0, 0.01, 0.1], 20)[:, None]
    floor = vertices.mean(axis=0) + size * np.array([[-50, -50, -1], [50, -50, -1], [0, 50, -1]])
    vertices, faces = np.vstack([vertices, floor]), np.vstack([faces, len(vertices) + np.arange(3)])
    expected, tested = brute_force(vertices[faces], queries), []

    def counted(points, corners):
        tested.append(corners.size // 9)
        return closest_on_triangles(points, corners)

    monkeypatch.setattr(surface, "closest_on_triangles", counted)
    assert_allclose(SurfaceIndex(vertices, faces).closest(queries).distances, expected, atol=1e-7 * size)
    assert sum(tested) < 40 * len(queries)
