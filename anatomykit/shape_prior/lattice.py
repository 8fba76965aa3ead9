"""Grids along a scan's own axes. Moving between them and smoothing on them are one matrix product for each axis."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.geometry.image import Image


def corners_of(low: Array, high: Array) -> Array:
    return np.array(list(itertools.product(*zip(low, high, strict=True))), float)


def occupied_range(mask: Image) -> tuple[Array, Array]:
    """The first and last index, on the host, of the box round a mask's voxels, or of the whole grid if it has none."""
    xp, axes = namespace(mask.voxels), range(mask.ndim)
    occupied: list[Any] = [mask.voxels.any(axis=tuple(set(axes) - {axis})).view(np.uint8) for axis in axes]
    first, beyond = download(xp.stack([xp.stack([rows.argmax(), rows[::-1].argmax()]) for rows in occupied])).T
    return first, np.array(mask.voxels.shape) - 1 - beyond


def extent_of(mask: Image) -> Array:
    """The world corners of that box."""
    return mask.to_world(corners_of(*occupied_range(mask)))


def window(scan: Image, points: Array, margin: float, steps: Array) -> Image:
    """The part of the scan within `margin` of the box round the points, with voxels `steps` apart."""
    indices, last, ratios = scan.to_index(points), np.array(scan.voxels.shape) - 1, steps / scan.spacing
    low = np.clip(np.rint(indices.min(axis=0) - margin / scan.spacing), 0, last)
    high = np.clip(np.rint(indices.max(axis=0) + margin / scan.spacing), 0, last)
    gaps = np.rint((high - low) / ratios)
    placing = np.diag([*ratios, 1.0])
    placing[:-1, -1] = (low + high - gaps * ratios) / 2
    return regridded(scan, scan.affine @ placing, tuple(int(count) + 1 for count in gaps))


def whole(scan: Image, steps: Array) -> Image:
    return window(scan, scan.affine[None, :-1, -1], np.inf, steps)


def regridded(image: Image, affine: Array, shape: tuple[int, ...]) -> Image:
    """Float32 values on a parallel grid: interpolated if it is finer, and averaged if it is coarser."""
    placing, voxels, matrices = np.linalg.solve(image.affine, affine), image.voxels, []
    for axis, (count, side) in enumerate(zip(shape, voxels.shape, strict=True)):
        ratio = placing[axis, axis]
        places = np.clip(placing[axis, -1] + ratio * np.arange(count), 0, side - 1)
        reach = max(1.0, 0.8 * ratio)
        first, stop = max(int(places[0] - reach + 1.001), 0), min(int(places[-1] + reach + 0.999), side)
        weights = np.maximum(reach - np.abs(places[:, None] - np.arange(first, stop)), 0)
        is_copy = stop - first == count and np.trace(weights) > 0.9999 * weights.sum()
        matrices.append(None if is_copy else _unit_rows(weights))
        voxels = voxels[(slice(None),) * axis + (slice(first, stop),)]
    return Image(_along_axes(voxels.astype(np.float32, order="C"), matrices), affine, image.name)


def like(image: Image, grid: Image) -> Array:
    return regridded(image, grid.affine, grid.voxels.shape).voxels


def smoothed(values: Array, sigmas: Array) -> Array:
    """Float32 values under a Gaussian whose widths, in voxels, are given for the last axes."""
    sides = values.shape[-len(sigmas) :]
    pairs = zip(sides, np.round(sigmas, 1).tolist(), strict=True)
    return _along_axes(values, [_gaussian(side, sigma) if sigma > 0.3 else None for side, sigma in pairs])


def _along_axes(values: Array, matrices: Sequence[Array | None]) -> Array:
    xp = namespace(values)
    for axis, matrix in enumerate(matrices, values.ndim - len(matrices)):
        if matrix is not None:
            before, side, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
            if after:
                values = xp.asarray(matrix) @ values.reshape(*before, side, -1)
            else:
                values = values.reshape(-1, side) @ xp.asarray(matrix).T
            values = values.reshape(*before, len(matrix), *after)
    return values


@functools.lru_cache(512)
def _gaussian(side: int, sigma: float) -> Array:
    gaps = (np.arange(side)[:, None] - np.arange(side)) / sigma
    return _unit_rows(np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4))


def _unit_rows(weights: Array) -> Array:
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
