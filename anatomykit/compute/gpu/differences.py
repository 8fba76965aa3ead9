"""An image's central differences, one thread for each voxel."""

import cupy

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import Kernel


def central_changes(voxels: Array, rows: slice) -> Array:
    slab, sides = voxels[rows], (*voxels.shape, 1)[:3]
    changes = cupy.empty((voxels.ndim, *slab.shape), cupy.float32)
    _changes(slab.size, cupy.ascontiguousarray(voxels), voxels.ndim, *sides, rows.start, changes)
    return changes


_changes = Kernel(
    "central_changes",
    "voxels rank depth height width first_row changes",
    """
    const long long sides[3] = {depth, height, width}, strides[3] = {height * width, width, 1};
    const long long voxel = first_row * strides[0] + thread;
    for (int axis = 0; axis < rank; axis++) {
        const long long at = voxel / strides[axis] % sides[axis];
        const bool has_before = at > 0, has_after = at < sides[axis] - 1;
        const float change = voxels[voxel + has_after * strides[axis]] - voxels[voxel - has_before * strides[axis]];
        changes[axis * count + thread] = has_before && has_after ? change : 2 * change;
    }
    """,
)
