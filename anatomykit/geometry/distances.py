"""How far apart two shapes are."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace, ndimage_for
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.geometry.mesh import Mesh


def mean_surface_distance(first: Mesh, second: Mesh) -> float:
    """The mean distance from each surface to the other, weighted by area and averaged over both directions."""

    def one_way(source: Mesh, target: Mesh) -> float:
        distances = SurfaceIndex(target.vertices, target.faces).closest(source.vertices).distances
        return float(source.vertex_areas @ distances / source.vertex_areas.sum())

    return (one_way(first, second) + one_way(second, first)) / 2


def dice(first: Array, second: Array) -> float:
    """The overlap of two boolean masks on one grid, from 0 to 1."""
    return 2 * int((first & second).sum()) / max(int(first.sum() + second.sum()), 1)


def signed_distance(mask: Array, spacing: Array) -> Array:
    """Float32 distance to the boundary of a mask that is neither empty nor full, negative inside."""
    transform = ndimage_for(mask).distance_transform_edt
    sampling = tuple(float(side) for side in spacing)
    half_voxel = min(sampling) / 2
    inside, outside = transform(mask, sampling=sampling), transform(~mask, sampling=sampling)
    return namespace(mask).where(mask, half_voxel - inside, outside - half_voxel).astype(np.float32)
