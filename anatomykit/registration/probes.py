"""An image's values and gradients at many points under many poses. Outside its known voxels, a value is NaN."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.image import Image

#: Stands in for the gradient where the value is unknown, so that a slope of zero cancels it.
_ANY_FINITE = np.float32(-1e30)


class Probe:
    """Linear interpolation with its exact gradient, which `map_coordinates` does not give."""

    def __init__(self, image: Image) -> None:
        xp = namespace(image.voxels)
        self._voxels = xp.pad(image.voxels, 1, constant_values=math.nan)
        to_index = np.linalg.inv(image.affine)[:-1]
        to_index[:, -1] += 1
        #: From the world to this probe's indices, (d, d + 1).
        self.to_index = xp.asarray(to_index)
        self._strides = [math.prod(self._voxels.shape[axis + 1 :]) for axis in range(image.ndim)]

    def __call__(self, indices: Array) -> tuple[Array, Array]:
        """Values, (k, n), and gradients per voxel, (k, d, n), at float32 `indices`, (k, d, n), which it overwrites."""
        xp = namespace(indices)
        cells, fractions = self._cells(indices)
        values, slopes = self._blend(cells, fractions, 0, 0)
        gradients = xp.stack(slopes, axis=1)
        return values, xp.fmax(gradients, _ANY_FINITE, out=gradients)

    def at(self, points: Array) -> Array:
        """The values at world points, (..., d)."""
        flat = points.reshape(-1, points.shape[-1])
        indices = (self.to_index[:, :-1] @ flat.T + self.to_index[:, -1:]).astype(np.float32, order="C")
        return self._blend(*self._cells(indices[None]), 0, 0)[0].reshape(points.shape[:-1])

    def _cells(self, indices: Array) -> tuple[Array, Array]:
        """The flat index of the voxel below each point, and the way from it."""
        xp = namespace(indices)
        for axis, side in enumerate(self._voxels.shape):
            indices[:, axis].clip(0, side - 1.01, out=indices[:, axis])
        whole = xp.floor(indices)
        indices -= whole
        # Exact, since a level has fewer than 2 ** 24 voxels.
        cells = whole[:, -1]
        for axis, stride in enumerate(self._strides[:-1]):
            cells = cells + whole[:, axis] * stride
        return cells.astype(xp.int64), indices

    def _blend(self, cells: Array, fractions: Array, axis: int, offset: int) -> tuple[Array, list[Array]]:
        if axis == len(self._strides):
            return self._voxels.ravel()[offset:].take(cells), []
        low, low_slopes = self._blend(cells, fractions, axis + 1, offset)
        high, high_slopes = self._blend(cells, fractions, axis + 1, offset + self._strides[axis])
        share = fractions[:, axis]
        # In place, since this is where a registration spends its time.
        high -= low
        low += share * high
        for first, second in zip(low_slopes, high_slopes, strict=True):
            second -= first
            second *= share
            first += second
        return low, [high, *low_slopes]
