"""Shapes as fields that are negative inside and near zero behave like a distance, and their surfaces."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from anatomykit.compute.arrays import Array
from anatomykit.compute.groups import mean_by
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import length

#: Points, (..., 3), to values, (...).
Field: TypeAlias = Callable[[Array], Array]


def ellipsoid(centre: ArrayLike, radii: ArrayLike) -> Field:
    return lambda points: (length((points - np.asarray(centre)) / np.asarray(radii)) - 1) * np.min(radii)


def capsule(start: ArrayLike, end: ArrayLike, start_radius: float, end_radius: float) -> Field:
    axis = np.subtract(end, start)

    def field(points: Array) -> Array:
        offsets = points - np.asarray(start)
        along = np.clip(offsets @ axis / (axis @ axis), 0, 1)
        return length(offsets - along[..., None] * axis) - start_radius - along * (end_radius - start_radius)

    return field


def blend(fields: Sequence[Field], width: float) -> Field:
    """The union, with its creases rounded over about `width`."""
    return lambda points: -width * logsumexp([field(points) / -width for field in fields], axis=0)


def isosurface(field: Field, low: ArrayLike, high: ArrayLike, step: float) -> Mesh:
    """The closed surface of a shape that lies inside the box, by surface nets: one vertex in each crossed cell."""
    origin = np.asarray(low, float)
    shape = tuple(np.ceil((np.asarray(high) - origin) / step).astype(int) + 1)
    values = field(origin + step * np.moveaxis(np.indices(shape), 0, -1))
    quads, crossings = [], []
    for axis in range(3):
        along, right, up = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        starts = np.argwhere(np.diff(values < 0, axis=axis))
        before, after = values[tuple(starts.T)], values[tuple((starts + along).T)]
        crossings.append(starts + along * (before / (before - after))[:, None])
        around = np.stack(
            [np.ravel_multi_index(tuple((starts - back).T), shape) for back in (right + up, up, 0, right)], axis=1
        )
        quads.append(np.where(before[:, None] < 0, around, around[:, ::-1]))
    cells, corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)
    vertices = origin + step * mean_by(corners, np.repeat(np.concatenate(crossings), 4, axis=0), len(cells))
    return Mesh(vertices, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
