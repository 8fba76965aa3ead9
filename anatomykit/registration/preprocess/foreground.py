"""Telling the anatomy from the background."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace, ndimage_for
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.registration.thresholds import FOREGROUND_THRESHOLD, MIN_COMPONENT


class BlankImageError(InputError):
    """An image, or the part of it in a mask, shows nothing to align."""


def find_foreground(image: Image) -> Image:
    """The anatomy as a boolean image: the large bright components, with their cavities filled. NaN is background."""
    xp, ndimage = namespace(image.voxels), ndimage_for(image.voxels)
    values = xp.sort(image.voxels[xp.isfinite(image.voxels)])
    dark = int(xp.count_nonzero(values <= values.mean())) if len(values) else 0
    if not 0 < dark < len(values):
        raise BlankImageError("nothing in it stands out from the background", image.name)
    background, tissue = values[len(values) // 50], values[(dark + len(values)) // 2]
    mask = ndimage.binary_fill_holes(image.voxels > background + FOREGROUND_THRESHOLD * (tissue - background))
    # A table or a headrest is thin. So is some anatomy, which must not be opened away.
    opened = dilate_mask(~dilate_mask(~mask, 1), 1)
    components, _ = ndimage.label(opened if bool(2 * xp.count_nonzero(opened) > xp.count_nonzero(mask)) else mask)
    sizes = xp.bincount(components.ravel())
    sizes[0] = 0
    return image.with_voxels((sizes > MIN_COMPONENT * sizes.max()).take(components))


def solidity(mask: Array) -> float:
    """The host mask's volume as a fraction of a box's with the same second moments: 1 for a box, near 0 for vessels."""
    indices = np.argwhere(mask)
    if len(indices) < 2:
        return 0.0
    return len(indices) / float(np.linalg.det(12 * np.cov(indices.T) + np.eye(mask.ndim))) ** 0.5


def dilate_mask(mask: Array, radii: Array | int) -> Array:
    """The mask dilated by a box that reaches so many voxels along each axis."""
    # Shifted copies are ten times as fast as a maximum filter, and need no kernel for each radius.
    for axis, radius in enumerate(np.broadcast_to(radii, mask.ndim).tolist()):
        source, mask = mask.swapaxes(0, axis), mask.copy()
        grown = mask.swapaxes(0, axis)
        for shift in range(1, radius + 1):
            grown[shift:] |= source[:-shift]
            grown[:-shift] |= source[shift:]
    return mask
