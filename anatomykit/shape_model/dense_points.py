"""Going on from a fit of some of the points to more of them, and to more than a dense system can hold."""

import dataclasses
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.compute.sparse import sparse_matrix, sparse_solver
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot, unit
from anatomykit.shape_model.posterior import Estimate, Fitter, Probing
from anatomykit.shape_model.sites import Sites
from anatomykit.shape_model.topology import diagonal, identity, laplacian
from anatomykit.shape_model.uncertainty import Uncertainty

#: The precision of what a fit leaves, in units of its uncertainty: this much of each vertex's own, and of its edges'.
_OWN, _EDGES = 0.12, 0.4
#: How many vertices' worth of surface the points that inform one vertex lie on.
_POOLING = 1.5


class _Matches(NamedTuple):
    sites: Sites
    normals: Array
    heights: Array
    trust: Array
    spread: Array


def take_in(fitter: Fitter, probing: Probing, estimate: Estimate) -> Estimate:
    """The estimate with all these points matched to its surface, ready to be refined on them."""
    assert estimate.solution is not None
    surface = fitter.surface(estimate)
    deviations = Uncertainty(fitter, estimate.solution, surface).deviations(is_rough=True)
    sites, normals, _, trust, spread = _match(fitter, probing, estimate, surface, deviations)
    shifts = sites.blend(surface.vertices - fitter.shape.vertices) + probing.offset * normals
    tilts = normals - sites.blend(fitter.shape.vertex_normals)
    return dataclasses.replace(estimate, shifts=shifts, tilts=tilts, trust=trust, spread=spread)


def finish_on_all(
    fitter: Fitter, probing: Probing, estimate: Estimate, surface: Mesh, deviations: Array
) -> tuple[Mesh, Array, Array]:
    """The surface moved along its normals to suit every point, its standard deviations, and each point's trust.

    What the fit leaves is taken as a Markov field on the mesh, as large as its uncertainty, so the system is sparse.
    """
    xp, count = namespace(deviations), len(surface.vertices)
    matches = _match(fitter, probing, estimate, surface, deviations)
    corners, weights = (values.ravel() for values in matches.sites)
    precisions = matches.trust / fitter.height_variance(probing, estimate)
    rows = xp.repeat(xp.arange(len(precisions)), 3)
    blending = sparse_matrix(weights, rows, corners, (len(precisions), count))
    weighted, scaling = blending.T.tocsr() @ diagonal(precisions), diagonal(1 / deviations)
    field = scaling @ (_OWN * identity(surface) + _EDGES * laplacian(surface)) @ scaling
    moves = sparse_solver(weighted @ blending + field)(weighted @ matches.heights).astype(np.float32)
    moved = surface.moved(surface.vertices + moves[:, None] * surface.vertex_normals)
    gained = _POOLING * sum_by(corners, weights * precisions[rows], count)
    left = xp.maximum(deviations**2 - fitter.roughness**2, 0)
    return moved, xp.sqrt(left / (1 + left * gained) + fitter.roughness**2), matches.trust


def _match(fitter: Fitter, probing: Probing, estimate: Estimate, surface: Mesh, deviations: Array) -> _Matches:
    assert estimate.trust is not None
    placed = estimate.pose.apply(probing.points)
    closest = SurfaceIndex(surface.vertices, surface.faces).closest(placed, exact=False)
    sites = Sites(surface.faces[closest.faces], closest.weights)
    normals = unit(sites.blend(surface.vertex_normals))
    gaps = placed - closest.points - probing.offset * normals
    spread = sites.blend(deviations) ** 2 + fitter.height_variance(probing, estimate)
    return _Matches(sites, normals, dot(gaps, normals), fitter.trust(dot(gaps, gaps), spread, estimate.trust), spread)
