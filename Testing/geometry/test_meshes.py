import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from anatomykit.errors import InputError
from anatomykit.geometry.distances import mean_surface_distance
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import PolyMesh
from anatomykit.geometry.sampling import farthest_points, sample_surface
from anatomykit.geometry.vectors import unit

randoms = st.integers(0, 2**32).map(np.random.default_rng)


def hull_mesh(points):
    hull = ConvexHull(points)
    inward = (Mesh(points, hull.simplices).area_vectors * hull.equations[:, :3]).sum(axis=1) < 0
    return Mesh(points, np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)), hull


@given(randoms)
def test_area_volume_and_normals_are_qhulls(random):
    mesh, hull = hull_mesh(random.normal(size=(40, 3)) + 1e5)
    assert_allclose([mesh.size**2, mesh.vertex_areas.sum(), mesh.volume], [hull.area, hull.area, hull.volume])
    assert_allclose(mesh.face_normals, hull.equations[:, :3], atol=1e-8)
    assert Mesh(mesh.vertices, mesh.faces[:, ::-1]).volume == pytest.approx(-hull.volume)


def test_a_sphere_has_radial_normals_and_lies_its_growth_from_a_larger_one():
    sphere, _ = hull_mesh(unit(np.random.default_rng(0).normal(size=(2000, 3))))
    assert (sphere.vertex_normals * sphere.vertices).sum(axis=1).min() > 0.99
    assert mean_surface_distance(sphere, sphere.moved(1.5 * sphere.vertices)) == pytest.approx(0.5, abs=0.002)


def test_a_face_with_no_area_and_an_unused_vertex_have_zero_normals():
    mesh = Mesh(np.eye(3), np.array([[0, 1, 1]]))
    assert not mesh.face_normals.any()
    assert not mesh.vertex_normals.any()


@given(randoms)
def test_welding_a_soup_gives_back_the_mesh(random):
    mesh, hull = hull_mesh(random.normal(size=(30, 3)).round(1))
    corners = mesh.vertices[mesh.faces]
    soup = np.vstack([corners.reshape(-1, 3), [[9, 9, 9]]])
    soup[soup == 0] *= random.choice([-1, 1], (soup == 0).sum())
    welded = Mesh(soup, np.arange(mesh.faces.size).reshape(-1, 3)).welded()
    assert len(welded.vertices) == len(hull.vertices)
    assert_array_equal(welded.vertices[welded.faces], corners)


def test_samples_cover_the_surface_evenly_by_area():
    vertices = np.array([[0.0, 0, 0], [1, 0, 0], [0, 2, 0], [-3, 0, 0]])
    mesh = Mesh(vertices, np.array([[0, 0, 1], [0, 1, 2], [0, 2, 3]]))
    points, faces = sample_surface(mesh, 20_000, np.random.default_rng(0))
    assert_allclose(np.bincount(faces) / 20_000, [0, 0.25, 0.75], atol=0.01)
    assert_array_equal(points[:, 0] > 0, faces == 1)
    assert_allclose(mesh.centroid, [-2 / 3, 2 / 3, 0])
    assert_allclose(points.mean(axis=0), mesh.centroid, atol=0.02)
    assert (points[:, 1] > 1).mean() == pytest.approx(0.25, abs=0.01)


@given(randoms, st.integers(1, 40), st.integers(1, 3))
def test_each_farthest_point_is_new_and_the_farthest_from_those_before(random, count, copies):
    points = np.tile(random.normal(size=(12, 3)), (copies, 1))
    chosen = farthest_points(points, count)
    assert len(set(chosen)) == min(count, len(points))
    for step in range(1, len(chosen)):
        gaps = cdist(points, points[chosen[:step]]).min(axis=1)
        assert gaps[chosen[step]] == gaps.max()


def polygons():
    """A pentagon, a line and a triangle."""
    points, corners = np.arange(21.0).reshape(7, 3), np.array([0, 1, 2, 3, 4, 4, 5, 4, 5, 6])
    colours = np.arange(28, dtype=np.uint8).reshape(7, 4)
    return PolyMesh(points, corners, np.array([0, 5, 7, 10]), {"RGBA": colours}, {"part": np.array([7, 8, 9])}, "shape")


def test_polygons_are_fanned_into_triangles_that_remember_their_face():
    mesh, source = polygons().triangles()
    assert mesh.faces.tolist() == [[0, 1, 2], [0, 2, 3], [0, 3, 4], [4, 5, 6]]
    assert source.tolist() == [0, 0, 0, 2]
    assert_array_equal(PolyMesh.of_mesh(mesh).triangles()[0].faces, mesh.faces)


def test_dropping_a_point_drops_its_faces_and_keeps_every_array_in_step():
    kept = polygons().with_points(np.arange(7) != 1)
    assert (kept.corners.tolist(), kept.offsets.tolist()) == ([3, 4, 3, 4, 5], [0, 2, 5])
    assert kept.face_data["part"].tolist() == [8, 9]
    assert kept.cloud().colours[1].tolist() == [8, 9, 10]
    assert PolyMesh.of_cloud(kept.cloud()).with_points(np.arange(6) == 1).points.tolist() == [[6, 7, 8]]


@pytest.mark.parametrize(
    ("points", "corners", "cause"),
    [(np.eye(3), [0, 1, 3], "outside the 3"), (np.eye(3), [0, 1], "no faces"), (np.eye(3) * np.nan, [0, 1, 2], "NaN")],
)
def test_what_is_no_surface_is_refused_by_name(points, corners, cause):
    with pytest.raises(InputError, match=f"scan.ply: .*{cause}"):
        PolyMesh(points, np.array(corners), np.array([0, len(corners)]), name="scan.ply").triangles()


def test_farthest_points_stop_early_once_they_cover_all_at_a_spacing():
    points = np.random.default_rng(0).random((500, 2))
    chosen = farthest_points(points, 200, spacing=0.2)
    assert len(chosen) < 40
    assert np.linalg.norm(points[:, None] - points[chosen], axis=2).min(axis=1).max() < 0.2
