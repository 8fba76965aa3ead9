"""Images made ready for registration, at the resolution that a stage needs."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace, upload_together
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image

_SHORTEST_SIDE = 4
#: In Hounsfield units. Scanners fill the corners outside their field of view with a value well below air's.
_BELOW_AIR, _AIR, _ABOVE_AIR = -1100, -1000, -900
#: A value may lie this many times the usual range beyond it, if that range is so many times the noise.
_MOST_EXCESS, _ABOVE_NOISE = 5, 10
_SURVEYED_PAIRS = 20_000


def prepared(image: Image, voxel_count: int) -> Image:
    """The image upright, in float32 and `shrunk`, with missing values and CT padding as background, and no spikes."""
    if sum(side >= _SHORTEST_SIDE for side in image.voxels.shape) < 2:
        raise InputError(f"it is too small to register: two sides need {_SHORTEST_SIDE} voxels or more", image.name)
    if not image.voxel_volume > 0:
        raise InputError("its voxels have no size", image.name)
    xp, small = namespace(image.voxels), shrunk(image, voxel_count).upright()
    lowest, highest, pairs = _surveyed(small.voxels)
    if not math.isfinite(highest - lowest):
        small = shrunk(_finite(image), voxel_count).upright()
        lowest, highest, pairs = _surveyed(small.voxels)
    if lowest == highest:
        raise InputError("it is blank: every voxel has the same value", image.name)
    if lowest < _BELOW_AIR and _has_air(pairs, lowest):
        small, lowest = small.with_voxels(xp.where(small.voxels < _BELOW_AIR, _AIR, small.voxels)), _BELOW_AIR
        pairs = np.where(pairs < _BELOW_AIR, _AIR, pairs)
    floor, ceiling = _limits(pairs)
    return small.with_voxels(small.voxels.clip(floor, ceiling)) if lowest < floor or highest > ceiling else small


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
            first, second, *others = (
                voxels[(*before, slice(start + offset, stop, factor))] for offset in range(factor)
            )
            voxels = namespace(voxels).add(first, second, dtype=np.float32)
            for other in others:
                voxels += other
            blocks[axis, [axis, -1]] = factor, start + (factor - 1) / 2
    if voxels is not image.voxels:
        voxels /= float(blocks.diagonal().prod())
    return Image(voxels.astype(np.float32, copy=False), image.affine @ blocks, image.name)


def smoothed(image: Image, sigma: float) -> Image:
    """The known voxels under a Gaussian of `sigma` world units. On a small image, a product beats a filter."""
    xp, known = namespace(image.voxels), namespace(image.voxels).isfinite(image.voxels)
    places = (np.arange(side) * step / sigma for side, step in zip(image.voxels.shape, image.spacing, strict=True))
    gaps = [abs(place - place[:, None]).astype(np.float32) for place in places]
    layers = xp.stack([xp.where(known, image.voxels, 0), known], axis=-1)
    for kernel in upload_together([np.exp(-(gap.clip(0, 4) ** 2) / 2) * (gap < 3.5) for gap in gaps], xp):
        # Each pass moves the first axis to the end, so that the two layers come first after the last.
        layers = layers.reshape(len(kernel), -1).T @ kernel
    total, weight = layers.reshape(2, *image.voxels.shape)
    return image.with_voxels(total / xp.where(known, weight, xp.float32(math.nan)))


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


def _finite(image: Image) -> Image:
    xp = namespace(image.voxels)
    known = xp.isfinite(image.voxels)
    background = float(xp.where(known, image.voxels, math.inf).min())
    if math.isinf(background):
        raise InputError("it has no finite values", image.name)
    return image.with_voxels(xp.where(known, image.voxels, background))


def _surveyed(voxels: Array) -> tuple[float, float, Array]:
    """The lowest and the highest value, and on the host, those of evenly spread pairs of neighbours, (2, n)."""
    flat, stride = voxels.ravel(), voxels.size // _SURVEYED_PAIRS | 1
    parts = [flat.min(keepdims=True), flat.max(keepdims=True), flat[1::stride], flat[:-1:stride]]
    with host_stage("thumbnails"):
        values = download(namespace(voxels).concatenate(parts))
    return float(values[0]), float(values[1]), values[2:].reshape(2, -1)


def _limits(pairs: Array) -> tuple[float, float]:
    """Bounds that keep a hot bladder, metal or a stray value from being taken for the whole anatomy."""
    changes = abs(pairs[0] - pairs[1])
    some, changes = (np.sort(part[changes > 0]) for part in (pairs[0], changes))
    if not len(some):
        return -math.inf, math.inf
    low, high = float(some[len(some) // 100]), float(some[~(len(some) // 100)])
    if high - low < _ABOVE_NOISE * changes[len(changes) // 2]:  # The anatomy is among the few extremes.
        return -math.inf, math.inf
    return low - _MOST_EXCESS * (high - low), high + _MOST_EXCESS * (high - low)


def _has_air(some: Array, lowest: float) -> bool:
    """Whether more of the values are air's than lie between air and the padding, as in a CT."""
    below = some < _BELOW_AIR
    return bool(np.count_nonzero(~below & (some < _ABOVE_AIR)) >= np.count_nonzero(below & (some > lowest)))
