"""How well two images agree at some points, whatever their modalities.

A measure is made with the values of one image at the points. It is given the other's under each of k poses, (k, n).
"""

from typing import Protocol

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.groups import count_by

_RANKS = np.linspace(0.002, 0.998, 65)
#: Values are first rounded to this many even steps.
_STEPS = 2048
#: Each bin of the smooth joint histogram is counted in this many parts.
_PARTS = 3
#: Imagined samples in each bin that show no relation, so that a small overlap cannot look like a good one.
_DOUBT = 0.15


class Measure(Protocol):
    def agreement(self, values: Array) -> tuple[Array, Array]:
        """The agreement, (k,), and the share of the points that are known, (k,)."""

    def slopes(self, values: Array) -> Array:
        """How the agreement rises with each value, (k, n), up to a factor for each pose."""


class GreyScale:
    """Maps values to 0..1, half by their size and half by their rank, so that neither bone nor a hot spot takes all."""

    def __init__(self, values: Array) -> None:
        xp = namespace(values)
        ordered = xp.sort(values[xp.isfinite(values)])
        knots = download(ordered[xp.asarray((_RANKS * len(ordered)).astype(int))]).astype(float)
        if knots[0] == knots[-1]:
            knots[[0, -1]] = float(ordered[0]), float(ordered[-1])
        self.low, self.width = float(knots[0]), float(knots[-1] - knots[0]) or 1.0
        sizes = (knots - self.low) / self.width
        # A run of equal values must not become a cliff.
        levels = np.cumsum([0, *(np.diff(sizes) + np.minimum(np.diff(_RANKS), 8 * np.diff(sizes)))])
        self.levels = np.interp(np.linspace(0, 1, _STEPS), sizes, levels / (levels[-1] or 1))

    def steps(self, values: Array) -> Array:
        """From 1 to `_STEPS`, and 0 for NaN."""
        xp = namespace(values)
        scaled = (values - self.low) * ((_STEPS - 1) / self.width) + 1.5
        return xp.fmax(scaled.clip(1, _STEPS, out=scaled), 0, out=scaled).astype(xp.int64)


class MutualInformation:
    """In nats, from a joint histogram that a B-spline window smooths along both axes.

    Each of the points' `zones` has a histogram of its own, so that a coil's shading cannot draw the images apart.
    """

    def __init__(self, own: Array, other: GreyScale, bins: int, zones: Array, zone_count: int) -> None:
        xp, parts, scale = namespace(own), bins * _PARTS, GreyScale(own)

        def parts_of(levels: Array) -> Array:
            return xp.asarray(np.concatenate([[0], 1 + np.minimum(levels * parts, parts - 1).astype(int)]))

        self._other, self._side, self._zone_count = other, parts + 1, zone_count
        self._rows = (zones * self._side + parts_of(scale.levels).take(scale.steps(own))) * self._side
        self._columns = parts_of(other.levels)
        steepness = np.pad(np.gradient(other.levels)[1:-1], (2, 1)) * _STEPS
        self._steepness = xp.asarray(steepness.astype(np.float32))
        gaps = (np.arange(parts)[:, None] + 0.5) / _PARTS - np.arange(-0.5, bins + 1)
        window = np.where(abs(gaps) < 0.5, 0.75 - gaps**2, np.maximum(1.5 - abs(gaps), 0) ** 2 / 2)
        slope = np.where(abs(gaps) < 0.5, -2 * gaps, -np.sign(gaps) * np.maximum(1.5 - abs(gaps), 0))
        window, slope = (np.pad(part, ((1, 0), (0, 0))) for part in (window, slope))
        self._window, self._blur, self._slope = (
            xp.asarray(part.astype(np.float32, order="C")) for part in (window, window.T, slope.T)
        )

    def agreement(self, values: Array) -> tuple[Array, Array]:
        count, size = values.shape
        joint, surprise = self._histograms(self._cells(self._other.steps(values)))
        known = joint.reshape(count, -1).sum(axis=1) + 1e-3
        return (joint * surprise).reshape(count, -1).sum(axis=1) / known, known / size

    def slopes(self, values: Array) -> Array:
        steps = self._other.steps(values)
        cells = self._cells(steps)
        slopes = (self._window @ (self._histograms(cells)[1] @ self._slope)).take(cells)
        slopes *= self._steepness.take(steps)
        return slopes

    def _cells(self, steps: Array) -> Array:
        """Each value's place in the histograms of all the poses and zones."""
        size = self._zone_count * self._side**2
        cells = self._columns.take(steps)
        cells += self._rows
        if len(cells) > 1:
            cells += namespace(cells).arange(0, len(cells) * size, size)[:, None]
        return cells

    def _histograms(self, cells: Array) -> tuple[Array, Array]:
        """The smooth joint histograms, and the logarithm of how much fuller each bin is than by chance."""
        xp, side = namespace(cells), self._side
        counts = count_by(cells.ravel(), len(cells) * self._zone_count * side**2).astype(xp.float32)
        joint = self._blur @ counts.reshape(-1, side, side) @ self._window
        rows, columns = joint.sum(axis=2, keepdims=True) + 1e-3, joint.sum(axis=1, keepdims=True) + 1e-3
        totals, doubt = rows.sum(axis=1, keepdims=True), _DOUBT * len(self._blur) ** 2
        return joint, xp.log((joint * (totals**2 / rows) / columns + doubt) / (totals + doubt))


class EdgeAgreement:
    """The mean squared correlation within small patches, which is high where the two images' edges run alike.

    `own` is (points in a patch, patches). `noise` is the variance within a patch below which the other image is flat.
    """

    def __init__(self, own: Array, noise: float) -> None:
        xp = namespace(own)
        centred = own - own.mean(axis=0)
        energy = (centred**2).sum(axis=0)
        self._own, self._noise = centred / xp.sqrt(energy + 0.04 * energy.mean()), noise * len(own)

    def agreement(self, values: Array) -> tuple[Array, Array]:
        known, _, shared, gain = self._fits(values)
        share = known.mean(axis=(1, 2))
        return (gain * shared).mean(axis=(1, 2)) / (share + 1e-3), share

    def slopes(self, values: Array) -> Array:
        _, centred, _, gain = self._fits(values)
        return (gain * (self._own - gain * centred)).reshape(values.shape)

    def _fits(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """For each patch: whether it is known, its centred values, their product with its own, and the best gain."""
        xp = namespace(values)
        patches = values.reshape(len(values), *self._own.shape)
        means = patches.mean(axis=1, keepdims=True)
        known = xp.isfinite(means)
        centred = xp.where(known, patches - means, 0)
        shared = (centred * self._own).sum(axis=1, keepdims=True)
        return known, centred, shared, shared / ((centred**2).sum(axis=1, keepdims=True) + self._noise)
