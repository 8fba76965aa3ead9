"""How a mesh's vertices are joined."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import count_by, sum_by
from anatomykit.compute.sparse import SparseMatrix, sparse_matrix
from anatomykit.geometry.mesh import Mesh


def directed_edges(mesh: Mesh) -> tuple[Array, Array]:
    """The start and the end of each side of each face."""
    return mesh.faces.ravel(), namespace(mesh.faces).roll(mesh.faces, -1, axis=1).ravel()


def border_edges(mesh: Mesh) -> tuple[Array, Array]:
    """The directed edges that only one face has."""
    xp = namespace(mesh.faces)
    starts, ends = directed_edges(mesh)
    keys = xp.minimum(starts, ends).astype(np.int64) * len(mesh.vertices) + xp.maximum(starts, ends)
    order = xp.argsort(keys)
    differs = xp.pad(xp.diff(keys[order]) != 0, 1, constant_values=True)
    alone = order[differs[:-1] & differs[1:]]
    return starts[alone], ends[alone]


def averaging(mesh: Mesh) -> SparseMatrix:
    """The matrix that gives each vertex the mean of the other corners of its faces."""
    xp, count = namespace(mesh.faces), len(mesh.vertices)
    starts, ends = directed_edges(mesh)
    rows, columns = xp.concatenate([starts, ends]), xp.concatenate([ends, starts])
    return sparse_matrix((1 / count_by(rows, count)[rows]).astype(np.float32), rows, columns, (count, count))


def smoothed(mesh: Mesh, values: Array) -> Array:
    """Each vertex's value averaged with those of its neighbours."""
    xp, count = namespace(values), len(values)
    starts, ends = directed_edges(mesh)
    totals = values + sum_by(starts, xp.take(values, ends), count)
    return (totals / (1 + count_by(starts, count))).astype(values.dtype)


def repeated(faces: Array, shapes: Array) -> Mesh:
    """One mesh of all the shapes, (bones, n, 3), which have these faces."""
    firsts = namespace(faces).arange(len(shapes)) * shapes.shape[1]
    return Mesh(shapes.reshape(-1, 3), (faces + firsts[:, None, None]).reshape(-1, 3))


def laplacian(mesh: Mesh) -> SparseMatrix:
    """The graph Laplacian, in which an edge between two faces weighs 1."""
    xp = namespace(mesh.faces)
    starts, ends = directed_edges(mesh)
    half = xp.full(len(starts), 0.5, dtype=np.float32)
    rows, columns = xp.concatenate([starts, ends, starts, ends]), xp.concatenate([starts, ends, ends, starts])
    return sparse_matrix(xp.concatenate([half, half, -half, -half]), rows, columns, (len(mesh.vertices),) * 2)


def diagonal(values: Array) -> SparseMatrix:
    rows = namespace(values).arange(len(values))
    return sparse_matrix(values, rows, rows, (len(values), len(values)))


def identity(mesh: Mesh) -> SparseMatrix:
    return diagonal(namespace(mesh.vertices).ones_like(mesh.vertices[:, 0]))


def with_faces(mesh: Mesh, is_kept: Array) -> Mesh:
    """The faces where the mask is true, without the vertices that only the others use."""
    xp = namespace(mesh.faces)
    faces, is_used = mesh.faces[is_kept], xp.zeros(len(mesh.vertices), dtype=bool)
    is_used[faces.ravel()] = True
    return Mesh(mesh.vertices[is_used], (xp.cumsum(is_used) - 1)[faces], mesh.name)
