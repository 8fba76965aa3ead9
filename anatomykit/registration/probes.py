"""An image's values and gradients at many points under many poses. Outside its known voxels, a value is NaN."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.image import Image
from anatomykit.geometry.rigid import Rigid

#: Stands in for the gradient where the value is unknown, so that a slope of zero cancels it.
_ANY_FINITE = np.float32(-1e30)


class Probe:
    """Linear interpolation with its exact gradient, which `map_coordinates` does not give."""

    def __init__(self, image: Image) -> None:
        xp = namespace(image.voxels)
        padded = xp.pad(image.voxels, 1, constant_values=math.nan)
        to_index = np.linalg.inv(image.affine)
        to_index[:-1, -1] += 1
        #: From the world to this probe's indices, and back. Neither is rigid, but they compose with poses.
        self.to_index, self.to_world = (
            Rigid(xp.asarray(matrix[:-1, :-1]), xp.asarray(matrix[:-1, -1]))
            for matrix in (to_index, np.linalg.inv(to_index))
        )
        strides = np.array([math.prod(padded.shape[axis + 1 :]) for axis in range(image.ndim)])
        corners = np.indices((2,) * image.ndim).reshape(image.ndim, -1).T
        self._voxels, self._strides = padded.ravel(), xp.asarray(strides.astype(np.float32))
        self._corners = xp.asarray((corners @ strides)[:, None])
        self._last = xp.asarray(np.array(padded.shape, np.float32)[:, None] - np.float32(1.01))
        self._slope_rows = xp.asarray(2 ** np.arange(image.ndim)[::-1])

    def __call__(self, indices: Array) -> tuple[Array, Array]:
        """Values, (k, n), and gradients per voxel, (k, d, n), at float32 `indices`, (k, d, n), which it overwrites."""
        xp, (count, dimension, size) = namespace(indices), indices.shape
        xp.minimum(xp.maximum(indices, 0, out=indices), self._last, out=indices)
        whole = xp.floor(indices)
        indices -= whole
        # Exact, since a level has fewer than 2 ** 24 voxels.
        cells = (self._strides @ whole).astype(xp.int64)
        corners = self._voxels.take(cells[:, None] + self._corners)
        for axis in range(dimension):
            # In place, each pair of corners becomes the value between them and its slope along the axis.
            pairs = corners.reshape(count, 2**axis, 2, -1, size)
            low, high = pairs[:, :, 0], pairs[:, :, 1]
            high -= low
            low += high * indices[:, axis, None, None]
        gradients = corners.take(self._slope_rows, axis=1)
        return corners[:, 0], xp.fmax(gradients, _ANY_FINITE, out=gradients)

    def at(self, points: Array) -> Array:
        """The values at world points, (..., d)."""
        indices = self.to_index.apply(points.reshape(-1, points.shape[-1])).T.astype(np.float32, order="C")
        return self(indices[None])[0].reshape(points.shape[:-1])
