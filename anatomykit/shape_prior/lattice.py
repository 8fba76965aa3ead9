"""Grids along a scan's own axes. Moving between them and smoothing on them are one matrix product for each axis."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from anatomykit.compute.arrays import Array, namespace, upload_together
from anatomykit.geometry.image import Image
from anatomykit.geometry.masks import occupied_range

#: An affine and a shape.
Grid: TypeAlias = tuple[Array, tuple[int, ...]]


def corners_of(low: Array, high: Array) -> Array:
    return np.array(list(itertools.product(*zip(low, high, strict=True))), float)


def extent_of(mask: Image) -> Array:
    """The world corners of that box."""
    return mask.to_world(corners_of(*occupied_range(mask.voxels)))


def grid_around(scan: Image, points: Array, margin: float, steps: Array) -> Grid:
    """The part of the scan within `margin` of the box round the points, with voxels `steps` apart."""
    indices, last, ratios = scan.to_index(points), np.array(scan.voxels.shape) - 1, steps / scan.spacing
    low = np.clip(np.rint(indices.min(axis=0) - margin / scan.spacing), 0, last)
    high = np.clip(np.rint(indices.max(axis=0) + margin / scan.spacing), 0, last)
    gaps = np.rint((high - low) / ratios)
    placing = np.diag([*ratios, 1.0])
    placing[:-1, -1] = (low + high - gaps * ratios) / 2
    return scan.affine @ placing, tuple(int(count) + 1 for count in gaps)


def window(scan: Image, points: Array, margin: float, steps: Array) -> Image:
    return regridded(scan, *grid_around(scan, points, margin, steps))


def whole(scan: Image, steps: Array) -> Image:
    return window(scan, scan.affine[None, :-1, -1], np.inf, steps)


def regridded(image: Image, affine: Array, shape: tuple[int, ...]) -> Image:
    """Float32 values on a parallel grid: interpolated if it is finer, and averaged if it is coarser."""
    placing, voxels, matrices = np.linalg.solve(image.affine, affine), image.voxels, {}
    for axis, (count, side) in enumerate(zip(shape, voxels.shape, strict=True)):
        ratio = placing[axis, axis]
        read, weights = tents(placing[axis, -1] + ratio * np.arange(count), side, ratio)
        if weights.shape != (count, count) or np.trace(weights) < 0.9999 * count:
            matrices[axis] = weights
        voxels = voxels[(slice(None),) * axis + (read,)]
    xp = namespace(voxels)
    uploaded = zip(matrices, upload_together(list(matrices.values()), xp), strict=True)
    return Image(along_axes(xp.ascontiguousarray(voxels, np.float32), dict(uploaded)), affine, image.name)


def tents(places: Array, side: int, ratio: float = 1) -> tuple[slice, Array]:
    """Which of a row's voxels are read at rising `places`, about `ratio` voxels apart, and with which weights."""
    places, reach = np.minimum(np.maximum(places, 0), side - 1), max(1.0, 0.8 * ratio)
    first, stop = max(int(places[0] - reach + 1.001), 0), min(int(places[-1] + reach + 0.999), side)
    return slice(first, stop), _unit_rows(np.maximum(reach - np.abs(places[:, None] - np.arange(first, stop)), 0))


def like(image: Image, grid: Image) -> Array:
    return regridded(image, grid.affine, grid.voxels.shape).voxels


def smoothed(values: Array, sigmas: Array) -> Array:
    """Float32 values under a Gaussian whose widths, in voxels, are given for the last axes."""
    return blurs(values, sigmas[None])[0](values)


def blurs(values: Array, sigmas: Array) -> list[Callable[[Array], Array]]:
    """For each row of `sigmas`, a function like `smoothed`, for arrays of the shape of `values`."""
    rows = [dict(enumerate(row, values.ndim - len(row))) for row in np.round(sigmas, 1).tolist()]
    rows = [{axis: _gaussian(values.shape[axis], sigma) for axis, sigma in row.items() if sigma > 0.3} for row in rows]
    matrices = iter(upload_together([matrix for row in rows for matrix in row.values()], namespace(values)))
    return [functools.partial(along_axes, matrices={axis: next(matrices) for axis in row}) for row in rows]


def along_axes(values: Array, matrices: Mapping[int, Array]) -> Array:
    for axis, matrix in matrices.items():
        before, side, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
        values = matrix @ values.reshape(*before, side, -1) if after else values.reshape(-1, side) @ matrix.T
        values = values.reshape(*before, len(matrix), *after)
    return values


@functools.lru_cache(1024)
def _gaussian(side: int, sigma: float) -> Array:
    gaps = (np.arange(side)[:, None] - np.arange(side)) / sigma
    return _unit_rows(np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4))


def _unit_rows(weights: Array) -> Array:
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
