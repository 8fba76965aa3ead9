"""The pieces that covariances between points on a surface are made of."""

import math
from typing import Any

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.fusion import fused
from anatomykit.geometry.vectors import dot

#: Smaller weights would be subnormal once multiplied, which is many times slower.
_LEAST_EXPONENT = -30
#: Standard deviations of a turn, in radians, and of a shift, in sizes, that leave the pose practically free.
POSE_FREEDOM = (0.3, 0.1)
#: Pairs worked on at once: what stays in a CPU's cache, and what keeps a GPU busy.
_HOST_PAIRS, _DEVICE_PAIRS = 1 << 16, 1 << 25


def batches(count: int, others: Array, fewest: int = 64) -> list[slice]:
    """Runs of `count` rows, each of which is to be paired with all of `others`, (..., d)."""
    pairs = _DEVICE_PAIRS if on_device(others) else _HOST_PAIRS
    step = max(pairs // math.prod(others.shape[:-1]), fewest)
    return [slice(start, start + step) for start in range(0, count, step)]


def distance_factors(first: Array, second: Array) -> tuple[Array, Array]:
    """Two matrices whose product is `squared_distances`, for a caller that needs a few rows at a time."""
    xp = namespace(first)
    left = xp.concatenate([first, dot(first, first)[..., None], xp.ones_like(first[..., :1])], axis=-1)
    right = xp.concatenate([-2 * second, xp.ones_like(second[..., :1]), dot(second, second)[..., None]], axis=-1)
    return left, right.swapaxes(-1, -2)


def squared_distances(first: Array, second: Array) -> Array:
    """(..., n, m), for points (..., n, d) and (..., m, d) near the origin. Rounding can leave a zero below 0."""
    left, right = distance_factors(first, second)
    return left @ right


def side_by_side(sets: Array, gap: Array) -> Array:
    """Sets of points, (sets, ..., d), each `gap` beyond the last, so that one search index can serve them all."""
    xp, moved = namespace(sets), sets.copy()
    moved.reshape(len(sets), -1, sets.shape[-1])[:, :, 0] += gap * xp.arange(len(sets), dtype=sets.dtype)[:, None]
    return moved


def gaussian(squared: Array, reach: float) -> Array:
    return _bounded_exponential(squared, -0.5 / reach**2)


@fused
def _bounded_exponential(xp: Any, values: Array, rate: float) -> Array:
    return xp.exp(xp.clip(values * rate, _LEAST_EXPONENT, 1))


def pose_slopes(arms: Array, directions: Array) -> Array:
    """How far points at `arms` from a pivot move along `directions`, (..., 6), per unit of `POSE_FREEDOM`."""
    xp = namespace(arms)
    return xp.concatenate([POSE_FREEDOM[0] * xp.cross(arms, directions), POSE_FREEDOM[1] * directions], axis=-1)


def leading_modes(terms: Array, most: int) -> Array:
    """The few displacements, (n, 3, most), that hold most of the covariance of these independent ones, (n, 3, c)."""
    rows = terms.reshape(-1, terms.shape[2])
    mixtures = namespace(terms).linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :most].copy()
    return (rows @ mixtures).reshape(len(terms), 3, -1)
