"""Boolean voxel masks."""

from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace, ndimage_for


def largest_component(mask: Array) -> Array:
    """The largest face-connected region of the mask."""
    labels, count = ndimage_for(mask).label(mask)
    if int(count) < 2:
        return mask
    return labels == 1 + namespace(mask).bincount(labels.ravel())[1:].argmax()


def occupied_range(mask: Array) -> tuple[Array, Array]:
    """The first and last index, on the host, of the box round a mask's voxels, or of the whole grid if it has none."""
    xp = namespace(mask)
    voxels: Any = mask
    occupied: list[Any] = []
    for _ in range(mask.ndim - 1):
        occupied.append(voxels.any(axis=tuple(range(1, voxels.ndim))))
        voxels = voxels.any(axis=0)
    ends = [
        rows.view(np.uint8)[::step].argmax()
        for rows in (*occupied, voxels.astype(bool, copy=False))
        for step in (1, -1)
    ]
    first, beyond = download(xp.stack(ends)).reshape(-1, 2).T
    return first, np.array(mask.shape) - 1 - beyond
