"""Images made ready for registration, at the resolution that a stage needs."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image

_SHORTEST_SIDE = 4
#: In Hounsfield units. Scanners fill the corners outside their field of view with a value well below air's.
_BELOW_AIR, _AIR, _ABOVE_AIR = -1100, -1000, -900


def prepared(image: Image, voxel_count: int) -> Image:
    """The image upright, in float32 and `shrunk`, with missing values and CT padding set to the background."""
    if sum(side >= _SHORTEST_SIDE for side in image.voxels.shape) < 2:
        raise InputError(f"it is too small to register: two sides need {_SHORTEST_SIDE} voxels or more", image.name)
    if not image.voxel_volume > 0:
        raise InputError("its voxels have no size", image.name)
    xp = namespace(image.voxels)
    image = image.upright()
    voxels = image.voxels
    lowest, highest = float(voxels.min()), float(voxels.max())
    if not math.isfinite(highest - lowest):
        known = xp.isfinite(voxels)
        lowest = float(xp.where(known, voxels, math.inf).min())
        if math.isinf(lowest):
            raise InputError("it has no finite values", image.name)
        voxels = xp.where(known, voxels, lowest)
        highest = float(voxels.max())
    if lowest == highest:
        raise InputError("it is blank: every voxel has the same value", image.name)
    if lowest < _BELOW_AIR and _has_air(voxels, lowest):
        voxels = xp.where(voxels < _BELOW_AIR, voxels.dtype.type(_AIR), voxels)
    return shrunk(image.with_voxels(voxels), voxel_count)


def shrunk(image: Image, voxel_count: float) -> Image:
    """The image in float32, averaged over blocks as near to cubes as they can be, leaving about `voxel_count`."""
    shape = np.array(image.voxels.shape)
    side = (image.voxel_volume * image.voxels.size / voxel_count) ** (1 / image.ndim)
    factors = np.maximum(np.minimum(np.rint(side / image.spacing), shape // _SHORTEST_SIDE), 1).astype(int)
    voxels = image.voxels
    for axis, factor in enumerate(factors.tolist()):
        if factor > 1:
            end, before = voxels.shape[axis] // factor * factor, (slice(None),) * axis
            # Adding strided views is several times faster than a mean over a short axis.
            first, *others = (voxels[(*before, slice(offset, end, factor))] for offset in range(factor))
            voxels = first.astype(np.float32)
            for other in others:
                voxels += other
            voxels /= factor
    blocks = np.diag([*factors, 1.0])
    blocks[:-1, -1] = (factors - 1) / 2
    return Image(voxels.astype(np.float32, copy=False), image.affine @ blocks, image.name)


def masked(image: Image, mask: Image) -> Image:
    """The float32 image with NaN outside the boolean `mask`, which may be on any grid."""
    xp = namespace(image.voxels)
    inside = mask.resampled(image.affine, image.voxels.shape, order=0, outside=0).voxels & xp.isfinite(image.voxels)
    if int(inside.sum()) < _SHORTEST_SIDE**image.ndim:
        raise InputError(f"it covers too little of {image.name or 'the image'}", mask.name)
    return image.with_voxels(xp.where(inside, image.voxels, math.nan))


def shrunk_to(image: Image, side: float) -> Image:
    return shrunk(image, image.voxels.size * image.voxel_volume / side**image.ndim)


def _has_air(voxels: Array, lowest: float) -> bool:
    """Whether more of the values are air's than lie between air and the padding, as in a CT."""
    some = voxels.ravel()[:: voxels.size // 50_000 | 1]
    below = some < _BELOW_AIR
    return bool((~below & (some < _ABOVE_AIR)).sum() >= (below & (some > lowest)).sum())
