"""Nearest and linear interpolation, one thread for each place.

CuPy's own rounds indices to float32, copies an integer image to float32, and compiles again for each output shape and
fill value. Here an image of fewer axes is one of a single slice, so a kernel depends only on the types.
"""

import math
from typing import Any

import cupy
import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import Kernel


def at_indices(channels: Array, indices: Array, order: int, outside: float | None) -> Array:
    """The values, (c, n), of `channels`, (c, *shape). The arithmetic has the precision of the `indices`, (d, n)."""
    return _values(channels, cupy.ascontiguousarray(indices), indices.shape[1], 0, 0, order, outside)


def on_grid(voxels: Array, matrix: Array, shape: tuple[int, ...], order: int, outside: float | None) -> Array:
    places = cupy.asarray(np.hstack([np.zeros((len(shape), 3 - len(shape))), matrix]), order="C")
    *_, rows, columns = 1, *map(int, shape)
    return _values(voxels[None], places, math.prod(map(int, shape)), rows, columns, order, outside).reshape(shape)


def _values(
    channels: Array, places: Array, count: int, rows: int, columns: int, order: int, outside: float | None
) -> Array:
    """`places` is a matrix if the grid has `columns`, and otherwise the indices themselves."""
    # Half precision is no C++ type.
    volume = cupy.ascontiguousarray(channels, np.float32 if channels.dtype == np.float16 else None)
    values = cupy.empty((len(volume), count), dtype=np.float32 if order else volume.dtype)
    sides = (1, 1, *volume.shape[1:])[-3:]
    fill = places.dtype.type(outside or 0) if order else _saturated(outside or 0, volume.dtype)
    layout = len(volume), *sides, places, len(places), rows, columns
    (_nearest, _linear)[order](count, volume, *layout, outside is not None, fill, values)
    return values if order else values.astype(channels.dtype, copy=False)


def _saturated(fill: float, kind: np.dtype[Any]) -> Any:
    """As SciPy stores a value that an integer type cannot hold."""
    if kind.kind in "iu":
        fill = min(max(math.trunc(fill + math.copysign(0.5, fill)), np.iinfo(kind).min), np.iinfo(kind).max)
    return kind.type(fill)


_PARAMETERS = "volume channels depth height width places rank rows columns has_fill fill values"
#: The thread's index along each axis, brought near enough to the image to fit an integer. NaN goes before it.
_FIND_PLACE = """
    const long long sides[3] = {depth, height, width}, size = depth * height * width;
    places_t at[3] = {0, 0, 0};
    for (int axis = 0; axis < 3; axis++) {
        const long long row = axis + rank - 3;
        if (row < 0) continue;
        places_t index;
        if (columns) {
            const long long line = thread / columns;
            index = places[4 * row + 3] + places[4 * row] * (line / rows) + places[4 * row + 1] * (line % rows);
            index += places[4 * row + 2] * (thread % columns);
        } else {
            index = places[row * count + thread];
        }
        const places_t first = -2 * has_fill, last = sides[axis] - 1 + 2 * has_fill;
        at[axis] = index > last ? last : index >= first ? index : first;
    }
    auto voxel_at = [&](int z, int y, int x) -> long long {
        const bool is_inside = z >= 0 && y >= 0 && x >= 0 && z < depth && y < height && x < width;
        return is_inside ? (z * height + y) * width + x : -1;
    };
"""

_nearest = Kernel(
    "nearest_values",
    _PARAMETERS,
    _FIND_PLACE
    + """
    const long long voxel = voxel_at(floor(at[0] + 0.5), floor(at[1] + 0.5), floor(at[2] + 0.5));
    for (long long channel = 0; channel < channels; channel++)
        values[channel * count + thread] = voxel < 0 ? fill : volume[channel * size + voxel];
    """,
)

_linear = Kernel(
    "linear_values",
    _PARAMETERS,
    _FIND_PLACE
    + """
    const int z = floor(at[0]), y = floor(at[1]), x = floor(at[2]);
    for (long long channel = 0; channel < channels; channel++) {
        places_t total = 0;
        // A corner of no weight counts too, so that NaN spreads as it does in SciPy.
        for (int corner = 0; corner < 1 << rank; corner++) {
            const int k = corner >> 2, j = corner >> 1 & 1, i = corner & 1;
            const places_t weight =
                (k ? at[0] - z : z + 1 - at[0]) * (j ? at[1] - y : y + 1 - at[1]) * (i ? at[2] - x : x + 1 - at[2]);
            const long long voxel = voxel_at(z + k, y + j, x + i);
            if (voxel >= 0) total += weight * volume[channel * size + voxel];
            else if (has_fill) total += weight * fill;
        }
        values[channel * count + thread] = total;
    }
    """,
)
