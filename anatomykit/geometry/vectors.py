"""Row-wise vector arithmetic over the last axis."""

from anatomykit.compute.arrays import Array, namespace


def dot(first: Array, second: Array) -> Array:
    return namespace(first).einsum("...d,...d->...", first, second)


def length(vectors: Array) -> Array:
    return namespace(vectors).sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """The vectors scaled to length 1; a zero vector stays zero."""
    xp = namespace(vectors)
    return vectors / xp.maximum(length(vectors), xp.finfo(vectors.dtype).tiny)[..., None]


def apply_affine(affine: Array, points: Array) -> Array:
    """Points, (..., d), mapped by a homogeneous matrix, which may be on the host."""
    matrix = namespace(points).asarray(affine)
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]
