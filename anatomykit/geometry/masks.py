"""Boolean voxel masks."""

from anatomykit.compute.arrays import Array, namespace, ndimage_for


def largest_component(mask: Array) -> Array:
    """The largest face-connected region of the mask."""
    labels, count = ndimage_for(mask).label(mask)
    if int(count) < 2:
        return mask
    return labels == 1 + namespace(mask).bincount(labels.ravel())[1:].argmax()
