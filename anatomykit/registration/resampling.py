"""An image on another's grid, for programs that know no transforms."""

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import core_count, map_on_cores
from anatomykit.geometry.image import Image

#: Voxels that one core resamples between two chances to cancel.
_VOXELS_AT_ONCE = 1_000_000


def resampled_onto(image: Image, grid: Image, labels: bool, progress: Progress = SILENT) -> Image:
    """In the image's own type: labels by nearest neighbour, and others linearly, with their lowest value outside."""
    outside = 0 if labels else float(np.fmin.reduce(image.voxels, axis=None))
    result = np.empty(grid.voxels.shape, image.voxels.dtype)
    thickness = max(_VOXELS_AT_ONCE // result[0].size, 1)

    def fill(start: int) -> None:
        slab, affine = result[start : start + thickness], grid.affine.copy()
        affine[:, -1] += start * affine[:, 0]
        values: Array = image.resampled(affine, slab.shape, order=0 if labels else 1, outside=outside).voxels
        slab[...] = values if labels or result.dtype.kind == "f" else values.round()

    starts = range(0, len(result), thickness)
    for first in range(0, len(starts), core_count()):
        progress("Resampling", first / len(starts))
        map_on_cores(fill, starts[first : first + core_count()], result)
    return Image(result, grid.affine, image.name)
