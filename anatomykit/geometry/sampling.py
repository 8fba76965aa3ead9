"""Choosing points. Random numbers are drawn on the host, so that both devices choose the same."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot


def sample_surface(mesh: Mesh, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Points spread at random, evenly by area, and the face of each."""
    xp = namespace(mesh.vertices)
    covered = xp.cumsum(mesh.face_areas, dtype=xp.float64)
    faces = xp.searchsorted(covered, xp.asarray(random.random(count)) * covered[-1])
    weights = xp.asarray(random.dirichlet(np.ones(3), count).astype(mesh.vertices.dtype))
    corners = xp.take(mesh.vertices, xp.take(mesh.faces, faces, axis=0), axis=0)
    return xp.einsum("nc,ncd->nd", weights, corners), faces


def farthest_points(points: Array, count: int, spacing: float = 0) -> Array:
    """Indices of evenly spread points: the farthest from the centre, then each the farthest from all before it.

    With `spacing`, it may stop short of `count` once every point is that near to a chosen one.
    """
    xp = namespace(points)
    offsets = points - points.mean(axis=0)
    chosen = [dot(offsets, offsets).argmax(axis=0, keepdims=True)]
    gaps = xp.full(len(points), xp.inf, dtype=points.dtype)
    for done in range(min(count, len(points)) - 1):
        offsets = points - points[chosen[-1]]
        gaps = xp.minimum(gaps, dot(offsets, offsets))
        gaps[chosen[-1]] = -1  # Once only duplicates are left, a chosen point would tie with them.
        if spacing and done % 8 == 7 and gaps.max() < spacing**2:
            break
        chosen.append(gaps.argmax(axis=0, keepdims=True))
    return xp.concatenate(chosen)
