"""An image's values and gradients at many points. Outside its known voxels, a value is NaN."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.compute.gathering import Neighbourhoods
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid


class LinearInterpolator:
    """Linear interpolation with its exact gradient, which `map_coordinates` does not give."""

    def __init__(self, image: Image) -> None:
        self.xp, shape = namespace(image.voxels), np.add(image.voxels.shape, 2)
        padded = self.xp.full(shape.tolist(), math.nan, np.float32)
        padded[(slice(1, -1),) * image.ndim] = image.voxels
        to_index = np.linalg.inv(image.affine)
        to_index[:-1, -1] += 1
        #: From the world to the padded indices, and back, on the host. Neither is rigid, but they compose with poses.
        self.to_index, self.to_world = (
            Rigid(matrix[:-1, :-1], matrix[:-1, -1]) for matrix in (to_index, np.linalg.inv(to_index))
        )
        strides = np.array([math.prod(shape[axis + 1 :]) for axis in range(image.ndim)])
        corners = strides @ np.indices((2,) * image.ndim).reshape(image.ndim, -1)
        self._corners = Neighbourhoods(padded.ravel(), corners.tolist())
        self._strides, self._last = upload_together([*np.array([strides, shape - 1.01], np.float32)], self.xp)

    def __call__(self, indices: Array) -> tuple[Array, ...]:
        """The values, and their derivatives per voxel along each axis, each (n,), at float32 `indices`, (d, n)."""
        return _interpolate_cells(*self._cells_at(indices))

    def values(self, indices: Array) -> Array:
        """The same without the derivatives."""
        return _cell_values(*self._cells_at(indices))

    def _cells_at(self, indices: Array) -> list[Array]:
        whole, fractions = _split_indices(indices, self._last[:, None])
        # Exact, since a level has fewer than 2 ** 24 voxels.
        return [*fractions, *self._corners.at((self._strides @ whole).astype(np.int64))]

    def values_at(self, points: Array) -> Array:
        """The values at world points, (..., d), both on the host."""
        indices = self.to_index.rotation @ points.reshape(-1, points.shape[-1]).T + self.to_index.translation[:, None]
        values = self.values(self.xp.asarray(indices.astype(np.float32)))
        with host_stage("sample points"):
            return download(values).reshape(points.shape[:-1])


@fused
def _split_indices(xp: Any, indices: Array, last: Array) -> tuple[Array, Array]:
    inside = xp.clip(indices, np.float32(0), last)
    whole = xp.floor(inside)
    return whole, inside - whole


@fused
def _interpolate_cells(_: Any, *parts: Array) -> tuple[Array, ...]:
    """From a point's d fractions, and then the 2 ** d corners of its cell."""
    dimension = len(parts).bit_length() - 1
    return tuple(_interpolate_axes(parts[:dimension], parts[dimension:]))


@fused
def _cell_values(_: Any, *parts: Array) -> Array:
    dimension = len(parts).bit_length() - 1
    corners = parts[dimension:]
    for fraction in reversed(parts[:dimension]):
        corners, fars = corners[::2], corners[1::2]
        for near, far in zip(corners, fars, strict=True):
            far -= near
            far *= fraction
            near += far
    return corners[0]


def _interpolate_axes(fractions: Sequence[Array], corners: Sequence[Array]) -> list[Array]:
    """The value and its derivatives in a cell, from those on two of its opposite faces."""
    if not fractions:
        return list(corners)
    half = len(corners) // 2
    near, far = _interpolate_axes(fractions[1:], corners[:half]), _interpolate_axes(fractions[1:], corners[half:])
    difference = far[0] - near[0]
    value = difference * fractions[0]
    value += near[0]
    for low, derivative in zip(near[1:], far[1:], strict=True):  # In place, so that the arrays stay in the cache.
        derivative -= low
        derivative *= fractions[0]
        derivative += low
    return [value, difference, *far[1:]]
