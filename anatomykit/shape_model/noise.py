"""How noisy the points are and which are strays, from how well each is predicted by the others.

A point's `pull` is its weight in the solution, and its `precision` the diagonal of the inverse covariance. `floor` is
the variance of a true point's height above a perfect fit, and `spread` the variance that is expected of its miss.
"""

from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.fusion import fused
from anatomykit.geometry.vectors import dot

#: A tracked probe's noise is assumed until the points show otherwise, within these shares of the size.
_USUAL_NOISE_MM, _USUAL_NOISE_LIMITS, _NOISE_GUESS_WEIGHT = 0.5, (0.001, 0.007), 4
#: The share of stray points that is assumed at first, how many points that guess is worth, and how far they lie.
_USUAL_STRAYS, _STRAY_GUESS_WEIGHT, _STRAY_RANGE = 0.02, 20, 0.12
#: The degrees of freedom of Student's t, which true points follow, as bones have spurs and pits, and its peak density.
_TAIL, _PEAK = 6, 0.383
#: The least weight of a stray.
_LEAST_TRUST = 1e-3


def usual_noise(size: float) -> float:
    """The standard deviation that is assumed at first, as a share of this size in millimetres."""
    return float(np.clip(_USUAL_NOISE_MM / size, *_USUAL_NOISE_LIMITS))


def noise_variance(pulls: Array, precisions: Array, floor: Array, before: Array, usual: float) -> Array:
    """The next estimate, (..., 1), after the one `before`, which was part of `floor`."""
    sums = dot(pulls, pulls)[..., None], precisions.sum(axis=-1, keepdims=True)
    return _noise_variance(*sums, floor, before, _NOISE_GUESS_WEIGHT * usual**2)


def trust_in(squared_misses: Array, spread: Array, before: Array) -> Array:
    """The chance that each point is on the bone. The chances `before` give the share of strays."""
    trusted, count = before.sum(axis=-1, keepdims=True), before.shape[-1]
    most_strays = count + _STRAY_GUESS_WEIGHT * _USUAL_STRAYS
    return _trust(squared_misses, spread, trusted, most_strays, float(count + _STRAY_GUESS_WEIGHT))


@fused
def row_variances(xp: Any, floor: Array, trust: Array, spread: Array) -> Array:
    """The variance that each point is solved with, which grows as it is trusted less."""
    return floor + (1 / xp.maximum(trust, _LEAST_TRUST) - 1) * spread


@fused
def left_out(
    xp: Any, pulls: Array, precisions: Array, variances: Array, floor: Array, beside: Array
) -> tuple[Array, Array]:
    """Each point's squared miss and its spread under the fit to all others, so a supple surface cannot hide a stray."""
    misses = pulls / precisions
    return misses * misses + beside, xp.maximum(1 / precisions - variances, 0) + floor


@fused
def _trust(xp: Any, squared_misses: Array, spread: Array, trusted: Array, most_strays: float, count: float) -> Array:
    share = (most_strays - trusted) / count
    on_bone = (1 - share) * _PEAK / xp.sqrt(spread) * (1 + squared_misses / (_TAIL * spread)) ** (-(_TAIL + 1) / 2)
    return on_bone / (on_bone + share / _STRAY_RANGE)


@fused
def _noise_variance(
    xp: Any, squared_pulls: Array, precision: Array, floor: Array, before: Array, guessed: float
) -> Array:
    """The squared residuals over their degrees of freedom, less the part of `floor` that is not noise."""
    freedom = floor * precision
    scatter = xp.maximum(floor * floor * squared_pulls - (floor - before) * freedom, 0)
    return (scatter + guessed) / (freedom + _NOISE_GUESS_WEIGHT)
