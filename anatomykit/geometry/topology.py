"""How a welded mesh is joined: its edges, boundaries, holes and cavities. All of it runs on either device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import count_by, sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.sparse import SparseMatrix, sparse_matrix
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot, length

#: A shell is enclosed if this fraction of its area lies behind the nearest face of another.
_ENCLOSED_FRACTION = 0.85


def half_edges(faces: Array) -> tuple[Array, Array]:
    """The tail and head vertices, each (3m,). Half-edge 3f + c runs from corner c of face f to the next corner."""
    return faces.ravel(), namespace(faces).roll(faces, -1, axis=1).ravel()


def boundary_edges(mesh: Mesh) -> tuple[Array, Array]:
    """The tails and heads of the half-edges that only one face has."""
    xp = namespace(mesh.faces)
    tails, heads = half_edges(mesh.faces)
    keys = xp.minimum(tails, heads).astype(np.int64) * len(mesh.vertices) + xp.maximum(tails, heads)
    order = xp.argsort(keys)
    differs = xp.pad(xp.diff(keys[order]) != 0, 1, constant_values=True)
    alone = order[differs[:-1] & differs[1:]]
    return tails[alone], heads[alone]


def boundary_loops(tails: Array, heads: Array) -> tuple[int, Array]:
    """The number of loops that these edges, at least one, make, and each edge's loop. Loops that touch are one."""
    xp = namespace(tails)
    vertices, ends = xp.unique(xp.concatenate([tails, heads]), return_inverse=True)
    count, loops = connected_components(len(vertices), ends[: len(tails)], ends[len(tails) :])
    return count, loops[ends[: len(tails)]]


class HoleFans(NamedTuple):
    """Triangles that close holes: a new vertex in `centres`, (loops, 3), for each, and a face for each boundary edge.

    `faces`, (e, 3), are (centre, head, tail), with the centres numbered after the mesh's own vertices.
    """

    centres: Array
    faces: Array
    loops: Array


def hole_fans(vertices: Array, tails: Array, heads: Array, labels: Array | None = None) -> HoleFans:
    """Close each loop of these boundary half-edges, at least one, with a fan about its centre by length.

    Edges of different `labels`, (e,), are never in one loop, so the parts on either side of a cut each get a fan.
    """
    xp = namespace(tails)
    offsets = 0 if labels is None else labels.astype(np.int64) * len(vertices)
    count, loops = boundary_loops(tails + offsets, heads + offsets)
    starts, ends = vertices[tails], vertices[heads]
    lengths = length(ends - starts) + 1e-30
    centres = sum_by(loops, lengths[:, None] * (starts + ends) / 2, count) / sum_by(loops, lengths, count)[:, None]
    return HoleFans(centres, xp.stack([len(vertices) + loops, heads, tails], axis=1), loops)


def find_cavity_walls(
    centres: Array, normals: Array, areas: Array, shells: Array, is_inward: Array, can_enclose: Array
) -> tuple[Array, Array]:
    """Which faces belong to an inward-facing shell that lies behind the surface of the shells that `can_enclose` it.

    `centres`, `normals`, `areas` and the number of the face's shell in `shells` are per face, and the two masks per
    shell. Only the enclosing shells' normals are used, and they must point outwards.

    Returns the mask of faces, (m,), and for each of those the nearest enclosing face; for any other face, itself.
    """
    xp, count = namespace(shells), len(is_inward)
    inner, outer = xp.flatnonzero(is_inward[shells]), xp.flatnonzero(can_enclose[shells])
    owners = xp.arange(len(shells))
    if len(inner) == 0 or len(outer) == 0:
        return xp.zeros(len(shells), dtype=bool), owners
    nearest = outer[NeighbourIndex(centres[outer]).nearest(centres[inner], slack=0.2)[1]]
    is_behind = dot(centres[inner] - centres[nearest], normals[nearest]) < 0
    behind = sum_by(shells[inner], areas[inner] * is_behind, count)
    is_wall = (behind > _ENCLOSED_FRACTION * sum_by(shells, areas, count))[shells]
    owners[inner] = xp.where(is_wall[inner], nearest, inner)
    return is_wall, owners


def select_faces(mesh: Mesh, is_kept: Array) -> Mesh:
    """The faces where the mask is true, without the vertices that only the others use."""
    xp = namespace(mesh.faces)
    faces, is_used = mesh.faces[is_kept], xp.zeros(len(mesh.vertices), dtype=bool)
    is_used[faces.ravel()] = True
    return Mesh(mesh.vertices[is_used], (xp.cumsum(is_used) - 1)[faces], mesh.name)


def flip_faces(mesh: Mesh) -> Mesh:
    return Mesh(mesh.vertices, mesh.faces[:, ::-1], mesh.name)


def join_shapes(faces: Array, shapes: Array) -> Mesh:
    """One mesh of all the shapes, (s, n, 3), which each have these faces."""
    firsts = namespace(faces).arange(len(shapes)) * shapes.shape[1]
    return Mesh(shapes.reshape(-1, 3), (faces + firsts[:, None, None]).reshape(-1, 3))


def join_meshes(meshes: Sequence[Mesh]) -> tuple[Mesh, Array]:
    """One mesh, with the first's name, and the number of the mesh that each of its faces came from."""
    xp = namespace(meshes[0].faces)
    counts = np.array([(0, 0), *((len(mesh.vertices), len(mesh.faces)) for mesh in meshes)])
    first_vertices, first_faces = xp.asarray(counts.T.cumsum(axis=1).copy())
    faces = xp.concatenate([mesh.faces for mesh in meshes])
    numbers = xp.searchsorted(first_faces[1:], xp.arange(len(faces)), "right")
    faces = faces + first_vertices.take(numbers)[:, None]
    return Mesh(xp.concatenate([mesh.vertices for mesh in meshes]), faces, meshes[0].name), numbers


def neighbour_mean_matrix(mesh: Mesh) -> SparseMatrix:
    """The row-normalised adjacency matrix, which gives each vertex the mean of the other corners of its faces."""
    xp, count = namespace(mesh.faces), len(mesh.vertices)
    tails, heads = half_edges(mesh.faces)
    rows, columns = xp.concatenate([tails, heads]), xp.concatenate([heads, tails])
    return sparse_matrix((1 / count_by(rows, count)[rows]).astype(np.float32), rows, columns, (count, count))


def graph_laplacian(mesh: Mesh) -> SparseMatrix:
    """With weight 1 for an edge between two faces."""
    xp = namespace(mesh.faces)
    tails, heads = half_edges(mesh.faces)
    half = xp.full(len(tails), 0.5, dtype=np.float32)
    rows, columns = xp.concatenate([tails, heads, tails, heads]), xp.concatenate([tails, heads, heads, tails])
    return sparse_matrix(xp.concatenate([half, half, -half, -half]), rows, columns, (len(mesh.vertices),) * 2)


def one_ring_mean(mesh: Mesh, values: Array) -> Array:
    """Each vertex's value, (n,), averaged with those of its neighbours."""
    xp, count = namespace(values), len(values)
    tails, heads = half_edges(mesh.faces)
    totals = values + sum_by(tails, xp.take(values, heads), count)
    return (totals / (1 + count_by(tails, count))).astype(values.dtype)
