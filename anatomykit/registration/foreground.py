"""Telling the anatomy from the background."""

from anatomykit.compute.arrays import Array, namespace, ndimage_for
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image

#: Where the threshold lies between the background's level and the tissue's.
_THRESHOLD = 0.3
#: A piece smaller than this share of the largest is noise, a marker or a label.
_SMALLEST_PIECE = 0.1


def foreground(image: Image) -> Image:
    """The anatomy as a boolean image: the large bright pieces, with their cavities filled."""
    voxels = image.voxels
    xp, ndimage = namespace(voxels), ndimage_for(voxels)
    bright = voxels > voxels.mean()
    if not 0 < int(bright.sum()) < voxels.size:
        raise InputError("nothing in it stands out from the background", image.name)
    background, tissue = xp.percentile(voxels, 2), voxels[bright].mean()
    pieces, _ = ndimage.label(voxels > background + _THRESHOLD * (tissue - background))
    sizes = xp.bincount(pieces.ravel())
    sizes[0] = 0
    return image.with_voxels(ndimage.binary_fill_holes((sizes > _SMALLEST_PIECE * sizes.max())[pieces]))


def positions(mask: Image) -> Array:
    """The world positions, (n, d), of a mask's voxels, in the order in which they are stored."""
    xp = namespace(mask.voxels)
    return mask.to_world(xp.argwhere(mask.voxels).astype(xp.float64))
