"""The box that a warp fills, its grids, and moving values between them.

A position is given in millimetres along the box's axes, in array order, from its corner. Voxels tile the box. A warp's
nodes reach the outermost voxels, so that interpolating between them reproduces an affine map at every voxel.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace, upload_together
from anatomykit.compute.bands import BandMatrix
from anatomykit.compute.batches import batches_of
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.image import Image
from anatomykit.geometry.masks import box_corners
from anatomykit.geometry.resampling import gaussian_blur
from anatomykit.geometry.vectors import apply_affine
from anatomykit.registration.deformable.thresholds import NODE_SPACING

#: The positions of a grid's planes along each axis, on the host.
Axes = tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Box:
    """`to_world` takes a position to the world. No grid is finer than `spacing`, so thick slices stay whole."""

    to_world: Array
    extent: Array
    spacing: Array

    @classmethod
    def of(cls, image: Image) -> "Box":
        to_index = np.diag([*1 / image.spacing, 1])
        to_index[:-1, -1] = -0.5
        return cls(image.affine @ to_index, image.spacing * image.voxels.shape, image.spacing)

    def corners(self) -> Array:
        """In the world, (2^d, d)."""
        return apply_affine(self.to_world, box_corners(0 * self.extent, self.extent))

    def voxels(self, side: float) -> Axes:
        counts = np.maximum(np.rint(self.extent / np.maximum(self.spacing, side)), 2)
        return tuple((np.arange(n) + 0.5) * (length / n) for length, n in zip(self.extent, counts, strict=True))

    def nodes(self, side: float) -> Axes:
        """Those of the level whose voxels have this side."""
        pairs = zip(self.voxels(side), self.voxels(NODE_SPACING * side), strict=True)
        return tuple(np.linspace(fine[0], fine[-1], len(coarse)) for fine, coarse in pairs)


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple(map(len, axes))


def spacing_of(axes: Axes) -> Array:
    return np.array([axis[1] - axis[0] for axis in axes])


def to_position(axes: Axes) -> Array:
    """The homogeneous matrix from an index into the grid to a position."""
    matrix = np.diag([*spacing_of(axes), 1])
    matrix[:-1, -1] = [axis[0] for axis in axes]
    return matrix


def positions_of(axes: Axes, xp: Any) -> Array:
    """Float32, (d, *shape)."""
    return xp.stack(xp.meshgrid(*upload_together([axis.astype(np.float32) for axis in axes], xp), indexing="ij"))


def slabs_of(rows: Array, width: int) -> list[slice]:
    """`batches_of`, for rows so wide that some batches would be empty."""
    return [slab for slab in batches_of(rows, width) if slab.stop > slab.start]


def per_axis(values: Array, like: Array) -> Array:
    """Host numbers, (d,), ready to combine with vectors `like`, (d, ...)."""
    return namespace(like).asarray(values.astype(np.float32).reshape(-1, *[1] * (like.ndim - 1)))


class Regrid:
    """A Gaussian blur of `sigma` millimetres, then linear interpolation at another grid: one matrix for each axis.

    Values are (channels, *shape). A large grid is worked on in slabs of its first axis, which stay in the cache.
    """

    def __init__(self, source: Axes, target: Axes, sigma: float, xp: Any) -> None:
        self._matrices = [BandMatrix(_weights(*axes, sigma), xp) for axes in zip(source, target, strict=True)]

    def __call__(self, values: Array) -> Array:
        slabs = slabs_of(self._matrices[0].matrix, values[:, 0].size)
        if len(slabs) == 1:
            return self.to_slab(values, slabs[0])
        parts = map_on_cores(lambda rows: self.to_slab(values, rows), slabs, values)
        return namespace(values).concatenate(parts, axis=1)

    def to_slab(self, values: Array, rows: slice) -> Array:
        values = self._matrices[0].times(values, 1, rows)
        for axis, matrix in enumerate(self._matrices[1:], 2):
            values = matrix.times(values, axis)
        return values

    def from_slab(self, values: Array) -> Array:
        """All axes but the first, which `join_slabs` does."""
        for axis, matrix in enumerate(self._matrices[1:], 2):
            values = matrix.times(values, axis)
        return values

    def join_slabs(self, slabs: list[Array]) -> Array:
        joined = namespace(slabs[0]).concatenate(slabs, axis=1) if len(slabs) > 1 else slabs[0]
        return self._matrices[0].times(joined, 1)


def _weights(source: Array, target: Array, sigma: float) -> Array:
    step = source[1] - source[0]
    linear = np.maximum(1 - np.abs(target.clip(source[0], source[-1])[:, None] - source) / step, 0)
    # Rounding leaves specks, whose products would be slow denormal numbers.
    linear = np.where(linear > 1e-6, linear, 0).astype(np.float32)
    return linear @ gaussian_blur(np.eye(len(source), dtype=np.float32), np.array([sigma / step])).T
