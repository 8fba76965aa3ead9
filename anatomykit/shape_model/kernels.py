"""Pairwise distances, Gaussian kernels and the other pieces that covariances on a surface are made of."""

import math
from collections.abc import Iterator
from typing import Any

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import batches_of
from anatomykit.compute.fusion import fused
from anatomykit.compute.sparse import SparseMatrix, sparse_matrix
from anatomykit.geometry.vectors import cross, dot
from anatomykit.shape_model import thresholds

#: Smaller kernel values would be subnormal once multiplied, which is many times slower.
_LEAST_EXPONENT = -30
#: Prior standard deviations of a rotation, in radians, and of a translation that leave the pose practically free.
ROTATION_SD, TRANSLATION_SD = 0.3, 0.1


def squared_distances(first: Array, second: Array) -> Array:
    """(..., n, m), for points (..., n, d) and (..., m, d) near the origin. Rounding can leave a zero below 0."""
    left, right = _distance_factors(first, second)
    return left @ right


def squared_distance_blocks(first: Array, second: Array) -> Iterator[tuple[slice, Array]]:
    """`squared_distances`, for a few rows of `first` at a time, with each block's rows."""
    left, right = _distance_factors(first, second)
    for rows in batches_of(first, math.prod(second.shape[:-1]), axis=-2, is_serial=True):
        yield rows, left[..., rows, :] @ right


def gaussian_kernel(squared: Array, length_scale: float) -> Array:
    return _bounded_exponential(squared, -0.5 / length_scale**2)


def deformation_kernel(squared: Array) -> Array:
    """The covariance of a smooth warp from one subject to another, before any model of them exists."""
    first, *others = (sd**2 * gaussian_kernel(squared, scale) for sd, scale in thresholds.DEFORMATION_KERNELS)
    return sum(others, first)


def pose_jacobian(arms: Array, directions: Array) -> Array:
    """How far points at `arms` from a pivot move along `directions`, (..., 6), per standard deviation of the pose."""
    xp = namespace(arms)
    return xp.concatenate([ROTATION_SD * cross(arms, directions), TRANSLATION_SD * directions], axis=-1)


def leading_modes(basis: Array, count: int) -> Array:
    """The displacement fields, (n, 3, count), that hold most of the covariance of these independent ones, (n, 3, c)."""
    rows = basis.reshape(-1, basis.shape[2])
    eigenvectors = namespace(basis).linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :count].copy()
    return (rows @ eigenvectors).reshape(len(basis), 3, -1)


def spread_along_x(sets: Array, gap: Array) -> Array:
    """Sets of points, (sets, ..., d), each `gap` beyond the last, so that one search index can serve them all."""
    xp, moved = namespace(sets), sets.copy()
    moved.reshape(len(sets), -1, sets.shape[-1])[:, :, 0] += gap * xp.arange(len(sets), dtype=sets.dtype)[:, None]
    return moved


def diagonal_matrix(values: Array) -> SparseMatrix:
    rows = namespace(values).arange(len(values))
    return sparse_matrix(values, rows, rows, (len(values), len(values)))


def rms_radius(points: Array) -> float:
    offsets = points - points.mean(axis=0)
    return float(dot(offsets, offsets).mean()) ** 0.5


def _distance_factors(first: Array, second: Array) -> tuple[Array, Array]:
    xp = namespace(first)
    left = xp.concatenate([first, dot(first, first)[..., None], xp.ones_like(first[..., :1])], axis=-1)
    right = xp.concatenate([-2 * second, xp.ones_like(second[..., :1]), dot(second, second)[..., None]], axis=-1)
    return left, right.swapaxes(-1, -2)


@fused
def _bounded_exponential(xp: Any, values: Array, rate: float) -> Array:
    return xp.exp(xp.clip(values * rate, _LEAST_EXPONENT, 1))
