"""What the image says about each cell: the region term of the level set."""

from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.fusion import fused
from anatomykit.compute.groups import sum_by
from anatomykit.shape_prior.lattice import smoothed

_BINS = 48
_SAMPLES = 4000


def two_means(grey: Array, phi: Array) -> Array:
    """The pull of Chan and Vese's (2001) energy, in units of the contrast so that one prior weight suits every scan.

    `grey` is NaN where the image has no value. The pull runs from -1/2 to 1/2, into the organ.
    No cell pulls harder than one at either mean, or a bright neighbour would outweigh any prior.
    """
    xp = namespace(grey)
    inner, outer = _means(grey, phi < 0)
    contrast = xp.where(inner == outer, xp.inf, inner - outer).astype(grey.dtype)
    return xp.where(xp.isfinite(grey), xp.clip((grey - (inner + outer) / 2) / contrast, -0.5, 0.5), 0)


def explained_share(grey: Array, inside: Array) -> float:
    """The share of the grey values' variance that the two means account for."""
    xp, seen = namespace(grey), namespace(grey).isfinite(grey)
    fitted, values = xp.where(inside, *_means(grey, inside))[seen], grey[seen]
    explained, total = download(xp.stack([fitted.var(), values.var()])).tolist()
    return explained / total if total else 0.0


def _means(grey: Array, inside: Array) -> list[Array]:
    xp, seen = namespace(grey), namespace(grey).isfinite(grey)
    parts = (seen & inside, seen & ~inside)
    return [(xp.where(part, grey, 0).sum() / xp.maximum(part.sum(), 1)).astype(grey.dtype) for part in parts]


@fused
def probability(xp: Any, odds: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * odds)


def squashed(grey: Array, inside: Array, wide: Array) -> Array:
    """Greys from -1 to 1 and 0 at the organ's median, so that gain cancels and air and bone do not drown soft tissue.

    `inside` is each voxel's probability, and `wide` a blur of it that says which voxels are near.
    """
    inner = sorted_sample(grey, inside > 0.7 * inside.max())
    median = inner[len(inner) // 2]
    around = namespace(grey).sort(abs(_sample(grey, _is_around(inside, wide)) - median))
    return _squash(grey, median, around[len(around) // 4 : len(around) * 4 // 5 + 1].mean(), around.mean())


@fused
def _is_around(_: Any, inside: Array, wide: Array) -> Array:
    return (inside < 0.3) & (wide > 0.01)


@fused
def _squash(xp: Any, grey: Array, median: Array, usual_gap: Array, mean_gap: Array) -> Array:
    gaps = grey - median
    return gaps / (xp.abs(gaps) + (1.5 * (usual_gap + 0.05 * mean_gap) + 1e-20))


def histogram_odds(grey: Array, inside: Array, wide: Array) -> Array:
    """The log-odds of each `squashed` grey, from the image's own histograms inside the contour and just outside it."""
    xp, bins = namespace(grey), _bins(grey)
    stride = 1 + 2 * (bins.size // 60_000)
    some, shares, near = (values.ravel()[::stride] for values in (bins, inside, wide))
    counts = xp.stack([sum_by(some, weights, _BINS) for weights in _votes(shares, near)])
    counts = smoothed(counts.astype(xp.float32), np.array([0.8]))
    return _log_ratio(*counts, *counts.sum(axis=1)).take(bins)


@fused
def _bins(_: Any, grey: Array) -> Array:
    return ((grey + 1) * (_BINS / 2 - 0.001)).astype(np.intp)


@fused
def _votes(_: Any, shares: Array, near: Array) -> tuple[Array, Array]:
    return shares * shares, (1 - shares) * (1 - shares) * (near > 0.03)


@fused
def _log_ratio(xp: Any, inner: Array, outer: Array, inner_sum: Array, outer_sum: Array) -> Array:
    return xp.log((inner / (inner_sum + 1e-9) + 1e-3) / (outer / (outer_sum + 1e-9) + 1e-3))


def sorted_sample(grey: Array, part: Array) -> Array:
    return namespace(grey).sort(_sample(grey, part))


def _sample(grey: Array, part: Array) -> Array:
    values = grey[part]
    values = values if len(values) else grey.ravel()
    return values[:: 1 + len(values) // _SAMPLES]
