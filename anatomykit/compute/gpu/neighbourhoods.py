"""The rows of a convolution's matrix product, one thread for each entry."""

import math

import cupy

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import Kernel


def neighbourhood_rows(values: Array, kernel: tuple[int, ...]) -> Array:
    *cells, channels = values.shape
    rows = cupy.empty((math.prod(cells), math.prod(kernel) * channels), values.dtype)
    _gather(rows.size, cupy.ascontiguousarray(values), channels, *(1, *cells[1:])[-3:], *(1, *kernel)[-3:], rows)
    return rows


_gather = Kernel(
    "neighbourhood_rows",
    "values channels depth height width deep high wide rows",
    """
    // A GPU divides 32-bit integers several times faster.
    const long long cell = thread / (deep * high * wide * channels);
    const int column = thread - cell * (deep * high * wide * channels);
    const int sides[3] = {(int)depth, (int)height, (int)width}, taps[3] = {(int)deep, (int)high, (int)wide};
    int place = cell, tap = column / (int)channels, source = cell, stride = 1;
    bool is_inside = true;
    for (int axis = 2; axis >= 0; axis--) {
        const int step = tap % taps[axis] - taps[axis] / 2, at = place % sides[axis] + step;
        is_inside &= at >= 0 && at < sides[axis];
        source += step * stride;
        stride *= sides[axis], place /= sides[axis], tap /= taps[axis];
    }
    rows[thread] = is_inside ? values[source * channels + column % (int)channels] : 0;
    """,
)
