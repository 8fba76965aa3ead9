"""Block averaging, Gaussian blur and linear interpolation between parallel grids.

The last two are one matrix product for each axis, which on small images is several times faster than a filter.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from anatomykit.compute.arrays import Array, namespace, upload_together
from anatomykit.compute.batches import each_batch
from anatomykit.geometry.image import Image

#: An affine and a shape.
Grid: TypeAlias = tuple[Array, tuple[int, ...]]


def block_average(image: Image, factors: Sequence[int]) -> Image:
    """The float32 means of blocks with so many voxels along each array axis.

    Voxels left over are dropped from the same end in the world, however the image is stored.
    """
    xp, voxels = namespace(image.voxels), image.voxels
    if math.prod(factors) == 1 and voxels.dtype == np.float32 and voxels.flags.c_contiguous:
        return image
    shape, spare = np.divmod(voxels.shape, factors)
    starts = spare * [max(direction, key=abs) < 0 for direction in image.affine[:-1, :-1].T]
    voxels = voxels[tuple(map(slice, starts.tolist(), (starts + shape * factors).tolist()))]
    means = xp.empty(shape.tolist(), np.float32)

    def fill_planes(planes: slice) -> None:
        sums = voxels[planes.start * factors[0] : planes.stop * factors[0]]
        # Adding strided views is several times faster than a mean over a short axis.
        for axis, factor in enumerate(factors):
            sums, *layers = (sums[*[slice(None)] * axis, start::factor] for start in range(factor))
            for index, layer in enumerate(layers):
                sums = xp.add(sums, layer, out=sums if index else None, dtype=np.float32)
        xp.multiply(sums, 1 / math.prod(factors), out=means[planes], dtype=np.float32)

    each_batch(fill_planes, means, image.voxels.size // len(means) // 4)
    to_source = np.diag([*factors, 1.0])
    to_source[:-1, -1] = starts + (np.array(factors) - 1) / 2
    return Image(means, image.affine @ to_source, image.name)


def blur_image(image: Image, sigma: float) -> Image:
    """A float32 image under a Gaussian of `sigma` world units. NaN stays NaN, and has no weight in its neighbours."""
    xp = namespace(image.voxels)
    known = xp.isfinite(image.voxels)
    layers = xp.stack([xp.where(known, image.voxels, 0), known]).astype(np.float32, copy=False)
    total, weight = gaussian_blur(layers, sigma / image.spacing)
    return image.with_voxels(total / xp.where(known, weight, xp.float32(math.nan)))


def gaussian_blur(values: Array, sigmas: Array) -> Array:
    """Float32 values under a Gaussian whose widths, in voxels, are given for the last axes."""
    return gaussian_filters(values, sigmas[None])[0](values)


def gaussian_filters(values: Array, sigmas: Array) -> list[Callable[[Array], Array]]:
    """A `gaussian_blur` for each row of `sigmas`, for arrays like `values`. At the edges the kernel is renormalised.

    Widths are rounded to a tenth of a voxel, so that the matrices can be reused.
    """
    rows = [dict(enumerate(row, values.ndim - len(row))) for row in np.round(sigmas, 1).tolist()]
    rows = [{axis: _gaussian(values.shape[axis], sigma) for axis, sigma in row.items() if sigma > 0.3} for row in rows]
    matrices = iter(upload_together([matrix for row in rows for matrix in row.values()], namespace(values)))
    return [functools.partial(multiply_axes, matrices={axis: next(matrices) for axis in row}) for row in rows]


def grid_around(image: Image, points: Array, margin: float, spacing: Array) -> Grid:
    """A parallel grid over the part of the image within `margin` of the box round world points, (n, d)."""
    indices, last, ratios = image.to_index(points), np.array(image.voxels.shape) - 1, spacing / image.spacing
    low = np.clip(np.rint(indices.min(axis=0) - margin / image.spacing), 0, last)
    high = np.clip(np.rint(indices.max(axis=0) + margin / image.spacing), 0, last)
    steps = np.rint((high - low) / ratios)
    to_source = np.diag([*ratios, 1.0])
    to_source[:-1, -1] = (low + high - steps * ratios) / 2
    return image.affine @ to_source, tuple(int(count) + 1 for count in steps)


def resample_parallel(image: Image, affine: Array, shape: tuple[int, ...]) -> Image:
    """Float32 values on a grid whose axes run as the image's do: interpolated if it is finer, averaged if coarser."""
    to_source, voxels, matrices = np.linalg.solve(image.affine, affine), image.voxels, {}
    for axis, (count, side) in enumerate(zip(shape, voxels.shape, strict=True)):
        ratio = to_source[axis, axis]
        read, weights = linear_weights(to_source[axis, -1] + ratio * np.arange(count), side, ratio)
        if weights.shape != (count, count) or np.trace(weights) < 0.9999 * count:
            matrices[axis] = weights
        voxels = voxels[(slice(None),) * axis + (read,)]
    xp = namespace(voxels)
    uploaded = zip(matrices, upload_together(list(matrices.values()), xp), strict=True)
    return Image(multiply_axes(xp.ascontiguousarray(voxels, np.float32), dict(uploaded)), affine, image.name)


def resample_like(image: Image, grid: Image) -> Array:
    """The image's values on another's parallel grid."""
    return resample_parallel(image, grid.affine, grid.voxels.shape).voxels


def resample_to_spacing(image: Image, spacing: Array) -> Image:
    return resample_parallel(image, *grid_around(image, image.affine[None, :-1, -1], np.inf, spacing))


def linear_weights(positions: Array, side: int, ratio: float = 1) -> tuple[slice, Array]:
    """Which of a row's voxels are read at `positions`, (..., n), about `ratio` voxels apart, and with which weights."""
    positions, radius = np.minimum(np.maximum(positions, 0), side - 1), max(1.0, 0.8 * ratio)
    first, stop = max(int(positions.min() - radius + 1.001), 0), min(int(positions.max() + radius + 0.999), side)
    distances = np.abs(positions[..., None] - np.arange(first, stop))
    return slice(first, stop), _unit_rows(np.maximum(radius - distances, 0))


def multiply_axes(values: Array, matrices: Mapping[int, Array]) -> Array:
    """A separable linear map: each matrix, (new side, side), is applied along its axis.

    A stack of matrices has one for each row of the values' first axis.
    """
    for axis, matrix in matrices.items():
        before, side, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
        if after:
            each = matrix.reshape(len(matrix), *[1] * (axis - 1), -1, side) if matrix.ndim == 3 else matrix
            values = each @ values.reshape(*before, side, -1)
        else:
            values = values.reshape(*matrix.shape[:-2], -1, side) @ matrix.swapaxes(-1, -2)
        values = values.reshape(*before, matrix.shape[-2], *after)
    return values


@functools.lru_cache(1024)
def _gaussian(side: int, sigma: float) -> Array:
    offsets = (np.arange(side)[:, None] - np.arange(side)) / sigma
    return _unit_rows(np.exp(-(offsets**2) / 2) * (np.abs(offsets) < 4))


def _unit_rows(weights: Array) -> Array:
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
