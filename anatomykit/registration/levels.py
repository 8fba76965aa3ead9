"""Images made ready for registration, at the resolution that a stage needs."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image

_SHORTEST_SIDE = 4
#: In Hounsfield units. Scanners fill the corners outside their field of view with a value well below air's.
_BELOW_AIR, _AIR, _ABOVE_AIR = -1100, -1000, -900
#: A value may lie this many times the usual range beyond it, if that range is so many times the noise.
_MOST_EXCESS, _ABOVE_NOISE = 5, 10


def prepared(image: Image, voxel_count: int) -> Image:
    """The image upright, in float32 and `shrunk`, with missing values and CT padding as background, and no spikes."""
    if sum(side >= _SHORTEST_SIDE for side in image.voxels.shape) < 2:
        raise InputError(f"it is too small to register: two sides need {_SHORTEST_SIDE} voxels or more", image.name)
    if not image.voxel_volume > 0:
        raise InputError("its voxels have no size", image.name)
    xp = namespace(image.voxels)
    if image.voxels.dtype.kind == "f" and not math.isfinite(float(image.voxels.max()) - float(image.voxels.min())):
        known = xp.isfinite(image.voxels)
        background = float(xp.where(known, image.voxels, math.inf).min())
        if math.isinf(background):
            raise InputError("it has no finite values", image.name)
        image = image.with_voxels(xp.where(known, image.voxels, background))
    image = shrunk(image, voxel_count).upright()
    lowest, highest = float(image.voxels.min()), float(image.voxels.max())
    if lowest == highest:
        raise InputError("it is blank: every voxel has the same value", image.name)
    if lowest < _BELOW_AIR and _has_air(image.voxels, lowest):
        image, lowest = image.with_voxels(xp.where(image.voxels < _BELOW_AIR, _AIR, image.voxels)), _BELOW_AIR
    floor, ceiling = _limits(image.voxels)
    return image.with_voxels(image.voxels.clip(floor, ceiling)) if lowest < floor or highest > ceiling else image


def shrunk(image: Image, voxel_count: int) -> Image:
    """The image `shrunk_to` the smallest voxels of which there are no more than `voxel_count`, if it can be."""
    sides = image.spacing.min() * 1.05 ** np.arange(120)
    counts = (image.voxels.shape // _factors(image, sides[:, None])).prod(axis=1)
    return shrunk_to(image, sides[np.argmax(counts <= max(voxel_count, counts[-1]))])


def shrunk_to(image: Image, side: float) -> Image:
    """The image in float32, averaged over blocks that are as near as they can be to cubes of this side."""
    voxels, blocks = image.voxels, np.eye(image.ndim + 1)
    for axis, factor in enumerate(_factors(image, side).tolist()):
        if factor > 1:
            # What is left over is dropped from the same end in the world, however the voxels are stored.
            spare = voxels.shape[axis] % factor
            start = spare if max(image.affine[:-1, axis], key=abs) < 0 else 0
            stop, before = voxels.shape[axis] - spare + start, (slice(None),) * axis
            # Adding strided views is several times faster than a mean over a short axis.
            first, *others = (voxels[(*before, slice(start + offset, stop, factor))] for offset in range(factor))
            voxels = first.astype(np.float32)
            for other in others:
                voxels += other
            voxels /= factor
            blocks[axis, [axis, -1]] = factor, start + (factor - 1) / 2
    return Image(voxels.astype(np.float32, copy=False), image.affine @ blocks, image.name)


def masked(image: Image, mask: Image) -> Image:
    """The float32 image with NaN outside the boolean `mask`, which may be on any grid."""
    xp = namespace(image.voxels)
    inside = mask.resampled(image.affine, image.voxels.shape, order=0, outside=0).voxels & xp.isfinite(image.voxels)
    if int(inside.sum()) < _SHORTEST_SIDE**image.ndim:
        raise InputError(f"it covers too little of {image.name or 'the image'}", mask.name)
    return image.with_voxels(xp.where(inside, image.voxels, math.nan))


def _factors(image: Image, side: float | Array) -> Array:
    longest = np.array(image.voxels.shape) // _SHORTEST_SIDE
    return np.maximum(np.minimum(np.rint(side / image.spacing), longest), 1).astype(int)


def _limits(voxels: Array) -> tuple[float, float]:
    """Bounds that keep a hot bladder, metal or a stray value from being taken for the whole anatomy."""
    xp, flat, stride = namespace(voxels), voxels.ravel(), voxels.size // 20_000 | 1
    some, changes = flat[1::stride], abs(flat[1::stride] - flat[:-1:stride])
    measured = changes > 0
    if not bool(measured.any()):
        return -math.inf, math.inf
    low, high = download(xp.percentile(some[measured], xp.asarray([1.0, 99.0]))).tolist()
    if high - low < _ABOVE_NOISE * float(xp.median(changes[measured])):  # The anatomy is among the few extremes.
        return -math.inf, math.inf
    return low - _MOST_EXCESS * (high - low), high + _MOST_EXCESS * (high - low)


def _has_air(voxels: Array, lowest: float) -> bool:
    """Whether more of the values are air's than lie between air and the padding, as in a CT."""
    some = voxels.ravel()[:: voxels.size // 50_000 | 1]
    below = some < _BELOW_AIR
    return bool((~below & (some < _ABOVE_AIR)).sum() >= (below & (some > lowest)).sum())
