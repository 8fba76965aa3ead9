"""The pieces that covariances between points on a surface are made of."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.vectors import dot

#: Smaller weights would be subnormal once multiplied, which is many times slower.
_LEAST_EXPONENT = -30
#: Standard deviations of a turn, in radians, and of a shift, in sizes, that leave the pose practically free.
POSE_FREEDOM = (0.3, 0.1)


def squared_distances(first: Array, second: Array) -> Array:
    """(n, m), for points (n, d) and (m, d) near the origin. Rounding can leave a zero slightly negative."""
    xp = namespace(first)
    left = xp.concatenate([first, dot(first, first)[:, None], xp.ones_like(first[:, :1])], axis=1)
    right = xp.concatenate([-2 * second, xp.ones_like(second[:, :1]), dot(second, second)[:, None]], axis=1)
    return left @ right.T


def gaussian(squared: Array, reach: float) -> Array:
    xp = namespace(squared)
    exponents = squared * (-0.5 / reach**2)
    return xp.exp(xp.maximum(exponents, _LEAST_EXPONENT, out=exponents), out=exponents)


def pose_slopes(arms: Array, directions: Array) -> Array:
    """How far points at `arms` from a pivot move along `directions`, (n, 6), per unit of `POSE_FREEDOM`."""
    xp = namespace(arms)
    return xp.concatenate([POSE_FREEDOM[0] * xp.cross(arms, directions), POSE_FREEDOM[1] * directions], axis=1)


def leading_modes(terms: Array, most: int) -> Array:
    """The few displacements, (n, 3, most), that hold most of the covariance of these independent ones, (n, 3, c)."""
    rows = terms.reshape(-1, terms.shape[2])
    mixtures = namespace(terms).linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :most].copy()
    return (rows @ mixtures).reshape(len(terms), 3, -1)
