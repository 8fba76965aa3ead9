"""Random points on several meshes at once. Each mesh gets the same draws, whichever others it is sampled with."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.batches import joinable_groups
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.topology import join_meshes
from anatomykit.geometry.vectors import unit


class SurfaceSamples(NamedTuple):
    """Points, (meshes, count, 3), spread evenly by area, and their faces' normals.

    `smooth_normals` are the means of the corners' normals, for the first few points.
    """

    points: Array
    normals: Array
    smooth_normals: Array


def sample_meshes(meshes: Sequence[Mesh], count: int, *, seed: int = 0, smooth: int = 0) -> SurfaceSamples:
    xp = namespace(meshes[0].faces)
    groups = (_sample_joined(group, count, seed, smooth) for group in joinable_groups(meshes, meshes[0].faces))
    points, *normals = map(xp.concatenate, zip(*groups, strict=True))
    return SurfaceSamples(points, *(unit(each).astype(np.float32) for each in normals))


def mesh_sizes(meshes: Sequence[Mesh]) -> Array:
    """The `size` of each, on the host."""
    groups = joinable_groups(meshes, meshes[0].faces)
    return np.concatenate([np.diff(download(_covered_areas(group)[2])) for group in groups]) ** 0.5


def _covered_areas(meshes: Sequence[Mesh]) -> tuple[Mesh, Array, Array]:
    """The meshes as one, the area up to the end of each face, and that up to each mesh's start and the last's end."""
    xp, mesh = namespace(meshes[0].faces), meshes[0] if len(meshes) == 1 else join_meshes(meshes)[0]
    covered = xp.cumsum(xp.pad(mesh.face_areas, (1, 0)), dtype=np.float64)
    return mesh, covered[1:], covered.take(xp.asarray(np.cumsum([0, *(len(each.faces) for each in meshes)])))


def _sample_joined(meshes: Sequence[Mesh], count: int, seed: int, smooth: int) -> tuple[Array, Array, Array]:
    xp, (mesh, covered, bounds) = namespace(meshes[0].faces), _covered_areas(meshes)
    shares, ranks, weights = map(xp.asarray, _draws(count, seed))
    faces = xp.searchsorted(covered, bounds[:-1, None] + shares * xp.diff(bounds)[:, None]).take(ranks, axis=1)
    corners = mesh.faces.take(faces, axis=0)
    points = (weights @ mesh.vertices.take(corners, axis=0))[:, :, 0]
    around = mesh.vertex_normals.take(corners[:, :smooth], axis=0).sum(axis=2) if smooth else points[:, :0]
    return points, mesh.area_vectors.take(faces, axis=0), around


@functools.lru_cache(8)
def _draws(count: int, seed: int) -> tuple[Array, Array, Array]:
    """Shares of the area in rising order, in which they are found sooner; the rank of each draw; and its weights."""
    random = np.random.default_rng(seed)
    shares = random.random(count)
    return np.sort(shares), shares.argsort().argsort(), random.dirichlet(np.ones(3), count)[:, None]
