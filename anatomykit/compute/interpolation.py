"""An array's values between its indices, which are float64 on either device.

Order 0 takes the nearest value and keeps its type; order 1 is linear and gives float32. Beyond the array the value is
`outside`, or else the nearest edge's.
"""

import numpy as np

from anatomykit.compute.arrays import Array, ndimage_for, on_device


def interpolated(voxels: Array, indices: Array, order: int = 1, outside: float | None = None) -> Array:
    """The values, (n,), at `indices`, (d, n)."""
    if on_device(voxels):
        from anatomykit.compute.gpu import interpolation

        return interpolation.at_indices(voxels[None], indices.astype(np.float64, copy=False), order, outside)[0]
    return ndimage_for(voxels).map_coordinates(voxels, indices, **_options(voxels, order, outside))


def interpolated_grid(
    voxels: Array, matrix: Array, shape: tuple[int, ...], order: int = 1, outside: float | None = None
) -> Array:
    """The values on a grid of `shape`, whose indices the host `matrix`, (d, d + 1), takes to those of `voxels`."""
    if on_device(voxels):
        from anatomykit.compute.gpu import interpolation

        return interpolation.on_grid(voxels, matrix, shape, order, outside)
    return ndimage_for(voxels).affine_transform(voxels, matrix, output_shape=shape, **_options(voxels, order, outside))


def _options(voxels: Array, order: int, outside: float | None) -> dict[str, object]:
    edge = {"mode": "nearest"} if outside is None else {"mode": "grid-constant", "cval": outside}
    return {"order": order, "output": np.float32 if order else voxels.dtype, **edge}
