"""Telling the anatomy from the background."""

import math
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
    values = xp.sort(image.voxels[xp.isfinite(image.voxels)])
    dim = int(xp.count_nonzero(values <= values.mean())) if len(values) else 0
    if not 0 < dim < len(values):
        raise InputError("nothing in it stands out from the background", image.name)
    background, tissue = values[len(values) // 50], values[(dim + len(values)) // 2]
    mask = _filled(image.voxels > background + _THRESHOLD * (tissue - background))
    # A table or a headrest is thin. So is some anatomy, which must not be opened away.
    opened = grown(~grown(~mask, [1] * image.ndim), [1] * image.ndim)
    pieces, _ = ndimage.label(opened if bool(2 * xp.count_nonzero(opened) > xp.count_nonzero(mask)) else mask)
    sizes = xp.bincount(pieces.ravel())
    sizes[0] = 0
    return image.with_voxels((sizes > _SMALLEST_PIECE * sizes.max()).take(pieces))


def grown(mask: Array, steps: Sequence[int]) -> Array:
    """The mask dilated by a box that reaches so many voxels along each axis. Shifts beat a filter tenfold."""
    xp = namespace(mask)
    for axis, count in enumerate(steps):
        side, run = mask.shape[axis], math.prod(mask.shape[axis + 1 :])
        for _ in range(min(count, side - 1)):
            # Flat arrays spare a loop for each row, but join its ends to its neighbours', so those are done again.
            before, after = mask.ravel(), xp.empty(mask.size, bool)
            xp.bitwise_or(before[:-run], before[run:], out=after[:-run])
            xp.bitwise_or(after[run:-run], before[: -2 * run], out=after[run:-run])
            rows, results = before.reshape(-1, side, run), after.reshape(-1, side, run)
            for end, inner in (0, 1), (-1, -2):
                xp.bitwise_or(rows[:, end], rows[:, inner], out=results[:, end])
            mask = after.reshape(mask.shape)
    return mask


def positions(mask: Image) -> Array:
    """The world positions, (n, d), of a mask's voxels, in the order in which they are stored."""
    xp = namespace(mask.voxels)
    return mask.to_world(xp.argwhere(mask.voxels).astype(xp.float64))


def _filled(mask: Array) -> Array:
    """The mask with its cavities. One labelling of the outside is much faster than a flood from the border."""
    pieces, _ = ndimage_for(mask).label(namespace(mask).pad(~mask, 1, constant_values=True))
    return pieces[(slice(1, -1),) * mask.ndim] != pieces.ravel()[0]
