import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import identity
from scipy.sparse.linalg import spsolve
from scipy.spatial import cKDTree

from anatomykit.compute.progress import SILENT
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.topology import neighbour_mean_matrix
from anatomykit.geometry.vertex_grid import VertexGrid
from anatomykit.phantoms.bones import probe
from anatomykit.shape_model.build.membrane import MembraneSmoother
from anatomykit.shape_model.build.nonrigid_icp import NonRigidIcp
from anatomykit.shape_model.build.rigid_alignment import align_bones
from anatomykit.shape_model.fit.gp_regression import GaussianProcessFitter
from anatomykit.shape_model.fit.state import ProbePoints
from anatomykit.shape_model.fit.uncertainty import estimate_uncertainty, vertex_variances
from anatomykit.shape_model.pose.whole import ReferenceBone
from support.femurs import built, femur, mirrored, part


@pytest.fixture(scope="module")
def fitter():
    return GaussianProcessFitter(built().model.prior, built().model.mean.faces)


def search_poses(fitter, count):
    """Points on an unseen femur, and the search's best three poses."""
    probed = ProbePoints(probe(femur(20), count, 0.5)).to_sizes(fitter.frame.size)
    return probed, fitter.search.search_partial(probed.points, (1, -1))[:3]


def tangled():
    """With fins on some edges, repeated and collapsed faces, and a vertex that no face has."""
    vertices, faces = femur(0).vertices, femur(0).faces
    some = faces[::40]
    fins = np.column_stack([some[:, :2], len(vertices) + np.arange(len(some))])
    tips = vertices[np.append(some[:, 2], 0)] + 1
    return Mesh(np.concatenate([vertices, tips]), np.concatenate([faces, fins, some, some[:, [0, 0, 1]]]))


@pytest.mark.parametrize("stiffness", [0.12, 0.8, 4.0])
@pytest.mark.parametrize(
    "mesh", [lambda: femur(0), lambda: part(0, 0, 0.4).welded(), tangled], ids=["closed", "open", "tangled"]
)
def test_the_smoother_solves_its_system(mesh, stiffness):
    mesh = mesh()
    moves = np.random.default_rng(0).normal(1, 1, (2, len(mesh.vertices), 3)).astype(np.float32)
    stretching = 6 * (identity(len(mesh.vertices)) - neighbour_mean_matrix(mesh))
    system = identity(len(mesh.vertices)) + stiffness * (stretching + 0.1 * stretching @ stretching)
    assert_allclose(
        MembraneSmoother(mesh)(moves, stiffness), [spsolve(system.tocsc(), each) for each in moves], atol=0.03
    )


def test_the_grid_names_a_vertex_that_is_about_the_nearest(fitter):
    vertices, grid = fitter.shape.vertices, VertexGrid(fitter.shape.vertices)
    points = np.random.default_rng(0).uniform(vertices.min(axis=0), vertices.max(axis=0), (2000, 3)).astype(np.float32)
    found = np.linalg.norm(vertices[grid.nearest_vertices(points.T)] - points, axis=1)
    assert (found < cKDTree(vertices).query(points)[0] + 2 * 3**0.5 * grid.cell).all()
    assert vertices[grid.nearest_vertices(np.array([[99], [0], [0]], np.float32))][0, 0] > 0.9 * vertices[:, 0].max()


def test_a_batch_of_trials_gives_what_each_gives_alone(fitter):
    probed, candidates = search_poses(fitter, 20)
    states = fitter.first_iteration(probed, candidates, 0.008)
    together = fitter.iterate(probed, states, 0.004)
    assert len(together.cost) == 3
    for number in range(3):
        alone = fitter.iterate(probed, states[number], 0.004)
        assert together.cost[number] == pytest.approx(alone.cost, abs=0.01)
        assert_allclose(together.displacements[number], alone.displacements, atol=1e-4)


def test_deviations_spread_from_some_vertices_are_about_those_of_all(fitter):
    state = fitter.first_iteration(*search_poses(fitter, 100), 0.002)[0]
    surface = fitter.shape.moved(fitter.shape.vertices + fitter.mean_displacements(state.posterior))
    exact = vertex_variances(fitter, state.posterior, slice(None), surface.vertices, surface.vertex_normals).variances
    ratios = estimate_uncertainty(fitter, state, surface)[0] / exact**0.5
    assert 0.97 < np.median(ratios) < 1.03
    assert 0 < np.abs(np.log(ratios)).mean() < 0.2


def test_bones_that_are_deformed_together_do_not_affect_each_other():
    reference = ReferenceBone(femur(0))
    aligned = align_bones(reference, [femur(1), mirrored(femur(2)), femur(3)], SILENT)[0]
    assert [bone.is_mirrored for bone in aligned] == [False, True, False]
    icp = NonRigidIcp(reference.shape)
    together = icp.deform_template(icp.sample_targets(aligned), SILENT)
    for bone, shape in zip(aligned, together, strict=True):
        [alone] = icp.deform_template(icp.sample_targets([bone]), SILENT)
        assert np.linalg.norm(shape - alone, axis=1).mean() < 0.001
