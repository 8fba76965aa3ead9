"""Going on from a fit of some of the points to more of them, and to more than a dense system can hold."""

import dataclasses

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.compute.sparse import sparse_matrix, sparse_solver
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot, unit
from anatomykit.shape_model.estimates import Estimate, Probing
from anatomykit.shape_model.kernels import squared_distances
from anatomykit.shape_model.noise import trust_in
from anatomykit.shape_model.posterior import Fitter
from anatomykit.shape_model.sites import Sites
from anatomykit.shape_model.topology import diagonal, identity, laplacian
from anatomykit.shape_model.uncertainty import Uncertainty

#: The precision of what a fit leaves, in units of its uncertainty: this much of each vertex's own, and of its edges'.
_OWN, _EDGES = 0.12, 0.4
#: How many vertices' worth of surface the points that inform one vertex lie on.
_POOLING = 1.5
#: A new point is first taken to have moved as the nearest of so many vertices did.
_GUIDING_VERTICES = 600


def take_in(fitter: Fitter, probing: Probing, estimate: Estimate) -> Estimate:
    """The estimate with the points that it has not seen matched to its surface, ready to be refined on them all."""
    assert estimate.solution is not None and estimate.trust is not None
    xp, solution = namespace(probing.points), estimate.solution
    placed = estimate.pose.apply(probing.points[len(estimate.shifts) :])
    places, moves = fitter.outline(solution, _GUIDING_VERTICES)
    rough = fitter.match(placed, moves[squared_distances(placed, places + moves).argmin(axis=1)], 0)
    shifts, tilts = fitter.surface_at(rough.sites, rough.faces, solution)
    shifts += probing.offset * rough.normals
    matches = fitter.match(placed, shifts, tilts)
    rows = xp.take_along_axis(matches.sites.corners, matches.sites.weights.argmax(axis=1)[:, None], axis=1)[:, 0]
    spread = Uncertainty(fitter, solution).variances(rows, placed, matches.normals)
    spread = spread + fitter.height_variance(probing, estimate)
    trust = trust_in(matches.squared_heights + matches.beside, spread, estimate.trust)
    added = {"shifts": shifts, "tilts": tilts, "trust": trust, "spread": spread}
    return dataclasses.replace(
        estimate, **{name: xp.concatenate([getattr(estimate, name), values]) for name, values in added.items()}
    )


def finish_on_all(
    fitter: Fitter, probing: Probing, estimate: Estimate, surface: Mesh, deviations: Array
) -> tuple[Mesh, Array, Array]:
    """The surface moved along its normals to suit every point, its standard deviations, and each point's trust.

    What the fit leaves is taken as a Markov field on the mesh, as large as its uncertainty, so the system is sparse.
    """
    assert estimate.trust is not None
    xp, count = namespace(deviations), len(surface.vertices)
    placed, floor = estimate.pose.apply(probing.points), fitter.height_variance(probing, estimate)
    closest = SurfaceIndex(surface.vertices, surface.faces).closest(placed, exact=False)
    sites = Sites(surface.faces[closest.faces], closest.weights)
    normals = unit(sites.blend(surface.vertex_normals))
    gaps = placed - closest.points - probing.offset * normals
    trust = trust_in(dot(gaps, gaps), sites.blend(deviations) ** 2 + floor, estimate.trust)
    corners, weights, precisions = sites.corners.ravel(), sites.weights.ravel(), trust / floor
    rows = xp.repeat(xp.arange(len(precisions)), 3)
    blending = sparse_matrix(weights, rows, corners, (len(precisions), count))
    weighted, scaling = blending.T.tocsr() @ diagonal(precisions), diagonal(1 / deviations)
    field = scaling @ (_OWN * identity(surface) + _EDGES * laplacian(surface)) @ scaling
    moves = sparse_solver(weighted @ blending + field)(weighted @ dot(gaps, normals)).astype(np.float32)
    moved = surface.moved(surface.vertices + moves[:, None] * surface.vertex_normals)
    gained = _POOLING * sum_by(corners, weights * precisions[rows], count)
    left = xp.maximum(deviations**2 - fitter.roughness**2, 0)
    return moved, xp.sqrt(left / (1 + left * gained) + fitter.roughness**2), trust
