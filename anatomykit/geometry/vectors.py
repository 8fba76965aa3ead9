"""Row-wise vector arithmetic over the last axis."""

from typing import Any

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.fusion import fused
from anatomykit.compute.products import dot

__all__ = ["apply_affine", "cross", "cross_components", "dot", "length", "unit"]


def length(vectors: Array) -> Array:
    return namespace(vectors).sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """The vectors scaled to length 1; a zero vector stays zero."""
    xp = namespace(vectors)
    return vectors / xp.maximum(length(vectors), xp.finfo(vectors.dtype).tiny)[..., None]


def cross(first: Array, second: Array) -> Array:
    """In two launches, where CuPy's own makes a dozen."""
    parts = cross_components(*(vectors[..., axis] for vectors in (first, second) for axis in range(3)))
    return namespace(first).stack(parts, axis=-1)


@fused
def cross_components(_: Any, x: Array, y: Array, z: Array, u: Array, v: Array, w: Array) -> Any:
    return y * w - z * v, z * u - x * w, x * v - y * u


def apply_affine(affine: Array, points: Array) -> Array:
    """Points, (..., d), mapped by a homogeneous matrix, which may be on the host."""
    matrix = namespace(points).asarray(affine)
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]
