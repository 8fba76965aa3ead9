"""How alike the fixed image and a warped one are, and how each warped value should change.

A metric takes the warped image slab by slab through `summarise`, and pools the summaries in `fit`. It then gives each
slab's `slopes`: the likeness's first derivative by each value, and the size of its second. `at_nodes` gives each
node's part of the likeness. A metric is made from the fixed image, its voxels' weights, a `window` that takes voxels to
the nodes, and a `spread` that takes nodes to the voxels.
"""

from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.fusion import fused
from anatomykit.compute.gathering import gathered
from anatomykit.compute.groups import sum_by
from anatomykit.geometry.resampling import gaussian_filters
from anatomykit.registration.deformable.grids import Regrid
from anatomykit.registration.deformable.thresholds import BIN_BLUR, LABEL_DOUBT, NOISE, OVERESTIMATE

_BINS, _BINS_PER_GREY = 64, 50


class DenseCorrelation:
    """Squared correlation in a Gaussian window round each node (Cachier and Pennec, 2000)."""

    def __init__(self, fixed: Array, weights: Array, window: Regrid, spread: Regrid) -> None:
        xp = namespace(fixed)
        self._fixed, self._weights, self._window, self._spread = fixed, weights, window, spread
        self._moments = xp.empty((3, *fixed.shape), np.float32)
        self._moments[0] = weights
        for power in 1, 2:
            xp.multiply(self._moments[power - 1], fixed, out=self._moments[power])
        seen, total, squares = window(self._moments)
        self._per_weight = 1 / (seen + 1e-6)
        self._mean = total * self._per_weight
        variance = xp.maximum(squares * self._per_weight - self._mean**2, 0)
        self._variance = variance + NOISE**2
        textured = seen * variance / (variance + 10 * NOISE**2)
        self._textured = textured / (textured.sum() + 1e-9)

    def summarise(self, warped: Array, rows: slice) -> Array:
        xp = namespace(warped)
        products = xp.empty((3, *warped.shape), np.float32)
        xp.multiply(self._moments[:2, rows], warped, out=products[:2])
        xp.multiply(products[0], warped, out=products[2])
        return self._window.from_slab(products)

    def fit(self, summaries: list[Array]) -> tuple[Array, Array | float]:
        """The mean squared correlation where the fixed image has texture, and the doubt: what that leaves to 1."""
        known = self._per_weight, self._mean, self._variance, self._textured, 0.01 * NOISE**2, NOISE**2
        *terms, self._signed, self._squared = _regression(*self._window.join_slabs(summaries), *known)
        self._terms, likeness = namespace(self._mean).stack(terms), self._squared.sum()
        return likeness, 1 - likeness

    def slopes(self, warped: Array, rows: slice) -> tuple[Array, Array]:
        return _residuals(*self._spread.to_slab(self._terms, rows), self._fixed[rows], warped, self._weights[rows])

    def at_nodes(self, _: Array) -> Array:
        return self._squared

    def inverted_share(self) -> float:
        """How much of the likeness comes from correlation of the rarer sign."""
        return float(1 - abs(self._signed.sum()) / (self._squared.sum() + 1e-9)) / 2


@fused
def _regression(
    xp: Any, total: Array, products: Array, squares: Array, per_weight: Array,
    fixed_mean: Array, fixed_variance: Array, textured: Array, tiny: float, noise: float,
) -> tuple[Array, ...]:  # fmt: skip
    """The three terms of `_residuals`, and each node's part of the squared correlation, with its sign and without."""
    mean = total * per_weight
    variance, covariance = xp.absolute(squares * per_weight - mean * mean), products * per_weight - mean * fixed_mean
    slope = covariance / ((variance + noise) * fixed_variance)
    # Without the noise floor, so that equal images feel no force.
    curvature, signed = slope * covariance / (variance + tiny), slope * xp.absolute(covariance) * textured
    return slope, curvature, curvature * mean - slope * fixed_mean, signed, xp.absolute(signed)


@fused
def _residuals(
    _: Any, slope: Array, curvature: Array, offset: Array, fixed: Array, warped: Array, weights: Array
) -> tuple[Array, Array]:
    return (slope * fixed - curvature * warped + offset) * weights, curvature * weights


class DenseInformation:
    """From a blurred joint histogram (Hermosillo, Chefd'hotel and Faugeras, 2002), with Fisher's curvature."""

    def __init__(self, fixed: Array, weights: Array, window: Regrid, spread: Regrid) -> None:
        self._rows, self._weights, self._window = _nearest_bins(fixed) * _BINS, weights, window
        (self._blur,) = gaussian_filters(namespace(fixed).empty((_BINS, _BINS)), np.full((1, 2), BIN_BLUR))

    def summarise(self, warped: Array, rows: slice) -> Array:
        return sum_by((self._rows[rows] + _nearest_bins(warped)).ravel(), self._weights[rows].ravel(), _BINS**2)

    def fit(self, summaries: list[Array]) -> tuple[Array, Array | float]:
        """The information in nats, and full doubt, since the background alone makes it large."""
        xp = namespace(self._weights)
        counts = xp.stack(summaries).sum(axis=0).reshape(_BINS, _BINS).astype(np.float32)
        joint = self._blur(counts / (counts.sum() + 1e-9)) + 0.01 / _BINS**2
        of_fixed = joint.sum(axis=1, keepdims=True)
        self._pointwise = xp.log(joint / (of_fixed * joint.sum(axis=0)))
        slopes = xp.gradient(self._pointwise, axis=1) * _BINS_PER_GREY
        self._slopes, self._curvatures = slopes.ravel(), xp.repeat((joint * slopes**2 / of_fixed).sum(axis=1), _BINS)
        return (joint * self._pointwise).sum(), 1.0

    def slopes(self, warped: Array, rows: slice) -> tuple[Array, Array]:
        places, weights = warped * _BINS_PER_GREY, self._weights[rows]
        lower = namespace(warped).floor(places)
        bins = self._rows[rows] + lower.astype(np.int32)
        below, above = gathered(self._slopes, bins), gathered(self._slopes[1:], bins)
        return (below + (places - lower) * (above - below)) * weights, gathered(self._curvatures, bins) * weights

    def at_nodes(self, warped: Array) -> Array:
        pointwise = gathered(self._pointwise.ravel(), self._rows + _nearest_bins(warped))
        return self._window((pointwise * self._weights)[None])[0]


class DenseDifference:
    """Minus the squared difference, for images whose values mean the same."""

    def __init__(self, fixed: Array, weights: Array, window: Regrid, spread: Regrid) -> None:
        self._fixed, self._weights, self._window = fixed, weights, window

    def summarise(self, warped: Array, rows: slice) -> Array:
        return ((warped - self._fixed[rows]) ** 2 * self._weights[rows]).sum()

    def fit(self, summaries: list[Array]) -> tuple[Array, Array | float]:
        return -sum(summaries[1:], summaries[0]), LABEL_DOUBT

    def slopes(self, warped: Array, rows: slice) -> tuple[Array, Array]:
        return (self._fixed[rows] - warped) * self._weights[rows], OVERESTIMATE * self._weights[rows]

    def at_nodes(self, warped: Array) -> Array:
        return -self._window(((warped - self._fixed) ** 2 * self._weights)[None])[0]


def _nearest_bins(greys: Array) -> Array:
    return (greys * _BINS_PER_GREY + 0.5).astype(np.int32)
