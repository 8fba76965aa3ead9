"""What the image says about each cell: the region term of the level set."""

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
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


def probability(odds: Array) -> Array:
    return 0.5 + 0.5 * namespace(odds).tanh(odds / 2)


def squashed(grey: Array, inside: Array, wide: Array) -> Array:
    """Greys from -1 to 1 and 0 at the organ's median, so that gain cancels and air and bone do not drown soft tissue.

    `inside` is each voxel's probability, and `wide` a blur of it that says which voxels are near.
    """
    xp = namespace(grey)
    inner = sorted_sample(grey, inside > 0.7 * inside.max())
    gaps = grey - inner[len(inner) // 2]
    distances = xp.abs(gaps)
    around = sorted_sample(distances, (inside < 0.3) & (wide > 0.01))
    spread = 1.5 * (around[len(around) // 4 : len(around) * 4 // 5 + 1].mean() + 0.05 * around.mean())
    return gaps / (distances + (spread + 1e-20))


def histogram_odds(grey: Array, inside: Array, wide: Array) -> Array:
    """The log-odds of each `squashed` grey, from the image's own histograms inside the contour and just outside it."""
    xp = namespace(grey)
    bins = ((grey + 1) * (_BINS / 2 - 0.001)).astype(xp.int32)
    stride = 1 + 2 * (bins.size // 60_000)
    some, shares, near = (values.ravel()[::stride] for values in (bins, inside, wide))
    counts = xp.stack(
        [sum_by(some, weights, _BINS) for weights in (shares * shares, (1 - shares) ** 2 * (near > 0.03))]
    )
    counts = smoothed(counts.astype(xp.float32), np.array([0.8]))
    densities = xp.log(counts / (counts.sum(axis=1, keepdims=True) + 1e-9) + 1e-3)
    return (densities[0] - densities[1]).take(bins)


def sorted_sample(grey: Array, part: Array) -> Array:
    values = grey[part]
    values = values if len(values) else grey.ravel()
    return namespace(grey).sort(values[:: 1 + len(values) // _SAMPLES])
