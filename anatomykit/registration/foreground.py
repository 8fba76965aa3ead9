"""Telling the anatomy from the background."""

from collections.abc import Sequence

from anatomykit.compute.arrays import Array, namespace, ndimage_for
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image

#: Where the threshold lies between the background's level and the tissue's.
_THRESHOLD = 0.3
#: A piece smaller than this share of the largest is noise, a marker or a label.
_SMALLEST_PIECE = 0.1


def foreground(image: Image) -> Image:
    """The anatomy as a boolean image: the large bright pieces, with their cavities filled. NaN is background."""
    xp, ndimage = namespace(image.voxels), ndimage_for(image.voxels)
    values = image.voxels[xp.isfinite(image.voxels)]
    bright = values[values > values.mean()] if len(values) else values
    if not 0 < len(bright) < len(values):
        raise InputError("nothing in it stands out from the background", image.name)
    background = xp.percentile(values, 2)
    mask = _filled(image.voxels > background + _THRESHOLD * (xp.median(bright) - background))
    # A table or a headrest is thin. So is some anatomy, which must not be opened away.
    opened = grown(~grown(~mask, [1] * image.ndim), [1] * image.ndim)
    pieces, _ = ndimage.label(opened if int(opened.sum()) > int(mask.sum()) / 2 else mask)
    sizes = xp.bincount(pieces.ravel())
    sizes[0] = 0
    return image.with_voxels((sizes > _SMALLEST_PIECE * sizes.max())[pieces])


def grown(mask: Array, steps: Sequence[int]) -> Array:
    """The mask dilated by a box that reaches so many voxels along each axis. Shifts beat a filter tenfold."""
    for axis, count in enumerate(steps):
        ahead, behind = ((*(slice(None),) * axis, part) for part in (slice(1, None), slice(-1)))
        for _ in range(count):
            mask, before = mask.copy(), mask
            mask[ahead] |= before[behind]
            mask[behind] |= before[ahead]
    return mask


def positions(mask: Image) -> Array:
    """The world positions, (n, d), of a mask's voxels, in the order in which they are stored."""
    xp = namespace(mask.voxels)
    return mask.to_world(xp.argwhere(mask.voxels).astype(xp.float64))


def _filled(mask: Array) -> Array:
    """The mask with its cavities. One labelling of the outside is much faster than a flood from the border."""
    pieces, _ = ndimage_for(mask).label(namespace(mask).pad(~mask, 1, constant_values=True))
    return pieces[(slice(1, -1),) * mask.ndim] != pieces.ravel()[0]
