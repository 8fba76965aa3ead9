"""Images made ready for registration, at the resolution that a stage needs."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image

_SHORTEST_SIDE = 4
#: In Hounsfield units. Scanners fill the corners outside their field of view with a value well below air's.
_BELOW_AIR = -1100


def prepared(image: Image) -> Image:
    """A 2D or 3D image, upright and in float32, with missing values and CT padding set to the background."""
    if sum(side >= _SHORTEST_SIDE for side in image.voxels.shape) < 2:
        raise InputError(f"it is too small to register: two sides need {_SHORTEST_SIDE} voxels or more", image.name)
    if not image.voxel_volume > 0:
        raise InputError("its voxels have no size", image.name)
    xp = namespace(image.voxels)
    image = image.upright()
    voxels = image.voxels.astype(xp.float32, copy=False)
    lowest, highest = float(voxels.min()), float(voxels.max())
    if not math.isfinite(highest - lowest):
        voxels = _filled(voxels, xp.isfinite(voxels), image.name)
        lowest, highest = float(voxels.min()), float(voxels.max())
    if lowest == highest:
        raise InputError("it is blank: every voxel has the same value", image.name)
    if lowest < _BELOW_AIR and not bool(((voxels > lowest) & (voxels < _BELOW_AIR)).any()):
        voxels = _filled(voxels, voxels > lowest, image.name)
    return image.with_voxels(voxels)


def shrunk(image: Image, voxel_count: int) -> Image:
    """The image averaged over blocks that are as near to cubes as they can be, leaving about `voxel_count` voxels."""
    shape = np.array(image.voxels.shape)
    side = (image.voxel_volume * image.voxels.size / voxel_count) ** (1 / image.ndim)
    factors = np.maximum(np.minimum(np.rint(side / image.spacing), shape // _SHORTEST_SIDE), 1).astype(int)
    voxels = image.voxels
    for axis, factor in enumerate(factors.tolist()):
        if factor > 1:
            end, before = voxels.shape[axis] // factor * factor, (slice(None),) * axis
            # Adding strided views is several times faster than a mean over a short axis.
            first, *others = (voxels[(*before, slice(offset, end, factor))] for offset in range(factor))
            voxels = sum(others, first) / factor
    blocks = np.diag([*factors, 1.0])
    blocks[:-1, -1] = (factors - 1) / 2
    return Image(voxels, image.affine @ blocks, image.name)


def _filled(voxels: Array, known: Array, name: str) -> Array:
    xp = namespace(voxels)
    background = float(xp.where(known, voxels, math.inf).min())
    if math.isinf(background):
        raise InputError("it has no finite values", name)
    return xp.where(known, voxels, background)
