"""What the image says about each cell: the region term of the level set."""

from collections.abc import Callable
from typing import TypeAlias

from anatomykit.compute.arrays import Array, download, namespace

#: Grey values on the frame, NaN where the image has none, and the level set phi, to each cell's pull into the organ,
#: from -1/2 to 1/2.
RegionTerm: TypeAlias = Callable[[Array, Array], Array]


def two_means(grey: Array, phi: Array) -> Array:
    """The pull of Chan and Vese's (2001) energy, in units of the contrast so that one prior weight suits every scan.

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
