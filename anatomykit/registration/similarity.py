"""How well two images agree at some points, whatever their modalities.

A measure is made on the host with one image's values at the points. It is given the other's under k poses, (k, n).
"""

import functools
from typing import Any, Protocol

import numpy as np

from anatomykit.compute.arrays import Array, namespace, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.compute.gathering import gathered
from anatomykit.compute.groups import count_by

_RANKS = np.linspace(0.002, 0.998, 65)
#: Values are first rounded to this many even steps.
_STEPS = 2048
#: Each bin of the smooth joint histogram is counted in this many parts.
_PARTS = 3
#: Imagined samples in each bin that show no relation, so that a small overlap cannot look like a good one.
_DOUBT = 0.15


class Measure(Protocol):
    def __call__(self, values: Array) -> tuple[Array, Array, Array]:
        """The agreement summed over the known points, (k,); their number, (k,); and its rise with each value, (k, n).

        The rise is zero where the value is unknown.
        """


class GreyScale:
    """Maps values to 0..1, half by their size and half by their rank, so that neither bone nor a hot spot takes all."""

    def __init__(self, values: Array) -> None:
        ordered = np.sort(values[np.isfinite(values)])
        knots = ordered[(_RANKS * len(ordered)).astype(int)].astype(float)
        if knots[0] == knots[-1]:
            knots[[0, -1]] = ordered[[0, -1]]
        self.low, self.width = float(knots[0]), float(knots[-1] - knots[0]) or 1.0
        sizes = (knots - self.low) / self.width
        # A run of equal values must not become a cliff.
        levels = np.cumsum([0, *(np.diff(sizes) + np.minimum(np.diff(_RANKS), 8 * np.diff(sizes)))])
        self.levels = np.interp(np.linspace(0, 1, _STEPS), sizes, levels / (levels[-1] or 1))

    def steps(self, values: Array) -> Array:
        """From 1 to `_STEPS`, and 0 for NaN."""
        return _steps(values, self.low, (_STEPS - 1) / self.width)

    def parts(self, count: int) -> Array:
        """For each step, which of `count` even parts of the scale it lies in, from 1; and 0 for step 0."""
        return np.concatenate([[0], 1 + np.minimum(self.levels * count, count - 1).astype(int)])


class MutualInformation:
    """In nats, from a joint histogram that a B-spline window smooths along both axes.

    Each of the points' `zones` has a histogram of its own, so that a coil's shading cannot draw the images apart.
    """

    def __init__(self, xp: Any, own: Array, other: GreyScale, bins: int, zones: Array | int, zone_count: int) -> None:
        parts, scale = bins * _PARTS, GreyScale(own)
        self._other, self._side, self._zone_count = other, parts + 1, zone_count
        rows = (zones * self._side + scale.parts(parts).take(scale.steps(own))) * self._side
        rises = np.concatenate([[0, 0], other.levels[2:] - other.levels[:-2], [0]]) / 2
        steepness = rises * (_STEPS * bins / other.width)
        window, slope = _spline_window(bins)
        self._rows, self._columns = upload_together([rows, other.parts(parts)], xp)
        tables = [table.astype(np.float32, order="C") for table in (steepness, window, window.T, slope.T)]
        self._steepness, self._window, self._blur, self._slope = upload_together(tables, xp)

    def __call__(self, values: Array) -> tuple[Array, Array, Array]:
        xp, count, side = namespace(values), len(values), self._side
        steps, size = self._other.steps(values), self._zone_count * side**2
        cells = gathered(self._columns, steps)
        cells += self._rows
        if count > 1:
            cells += xp.arange(0, count * size, size)[:, None]
        counts = count_by(cells.ravel(), count * size).astype(xp.float32)
        joint = self._blur @ (counts.reshape(-1, side) @ self._window).reshape(-1, side, len(self._blur))
        rows, columns = joint.sum(axis=2, keepdims=True), joint.sum(axis=1, keepdims=True)
        totals = rows.sum(axis=1, keepdims=True)
        surprise, information = _surprise(joint, rows, columns, totals, _DOUBT * len(self._blur) ** 2)
        slopes = gathered(((self._window @ surprise).reshape(-1, len(self._blur)) @ self._slope).ravel(), cells)
        slopes *= gathered(self._steepness, steps)
        return information.reshape(count, -1).sum(axis=1), totals.reshape(count, -1).sum(axis=1), slopes


class EdgeAgreement:
    """The squared correlation within small patches, which is high where the two images' edges run alike.

    `own` is (points in a patch, patches). `noise` is the variance within a patch below which the other image is flat.
    """

    def __init__(self, xp: Any, own: Array, noise: float) -> None:
        centred = own - own.mean(axis=0)
        energy = (centred**2).sum(axis=0)
        self._own, self._noise = xp.asarray(centred / np.sqrt(energy + 0.04 * energy.mean())), noise * len(own)

    def __call__(self, values: Array) -> tuple[Array, Array, Array]:
        xp, size = namespace(values), len(self._own)
        patches = values.reshape(len(values), *self._own.shape)
        means = patches.mean(axis=1, keepdims=True)
        known = xp.isfinite(means)
        centred = xp.where(known, patches - means, 0)
        shared = (centred * self._own).sum(axis=1, keepdims=True)
        gain = shared / ((centred * centred).sum(axis=1, keepdims=True) + self._noise)
        slopes = _towards(self._own, centred, gain, 2 * size).reshape(values.shape)
        return (gain * shared).sum(axis=(1, 2)) * size, known.sum(axis=(1, 2), dtype=xp.float32) * size, slopes


@functools.cache
def _spline_window(bins: int) -> tuple[Array, Array]:
    """Each part's share in each bin, and its slope. Part 0 holds the unknown values, and has none."""
    gaps = (np.arange(bins * _PARTS)[:, None] + 0.5) / _PARTS - np.arange(-0.5, bins + 1)
    window = np.where(abs(gaps) < 0.5, 0.75 - gaps**2, np.maximum(1.5 - abs(gaps), 0) ** 2 / 2)
    slope = np.where(abs(gaps) < 0.5, -2 * gaps, -np.sign(gaps) * np.maximum(1.5 - abs(gaps), 0))
    return np.pad(window, ((1, 0), (0, 0))), np.pad(slope, ((1, 0), (0, 0)))


@fused
def _steps(xp: Any, values: Array, low: float, scale: float) -> Array:
    return xp.fmax(xp.clip((values - low) * scale + 1.5, 1.0, float(_STEPS)), 0).astype(xp.int64)


@fused
def _surprise(xp: Any, joint: Array, rows: Array, columns: Array, totals: Array, doubt: float) -> tuple[Array, Array]:
    """The logarithm of how much fuller each bin is than by chance, and that times the bin's count."""
    weight = totals + doubt
    surprise = xp.log(joint * (totals * totals / weight / (rows + 1e-3)) / (columns + 1e-3) + doubt / weight)
    return surprise, surprise * joint


@fused
def _towards(_: Any, own: Array, centred: Array, gain: Array, factor: int) -> Array:
    return factor * gain * (own - gain * centred)
