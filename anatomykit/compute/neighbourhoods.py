"""Each cell's neighbourhood in a grid as a row, which makes a convolution a matrix product."""

import math

import numpy as np

from anatomykit.compute.arrays import Array, on_device


def neighbourhood_rows(values: Array, kernel: tuple[int, ...]) -> Array:
    """From (batch, *cells, channels) to (all cells, taps * channels), with zeros beyond the edges."""
    count, *sides, width = values.shape
    if max(kernel) == 1:
        return values.reshape(-1, width)
    if on_device(values):
        from anatomykit.compute.gpu import neighbourhoods

        return neighbourhoods.neighbourhood_rows(values, kernel)
    padded = np.zeros(
        (count, *(side + taps - 1 for side, taps in zip(sides, kernel, strict=True)), width), values.dtype
    )
    padded[:, *(slice(taps // 2, taps // 2 + side) for side, taps in zip(sides, kernel, strict=True))] = values
    strides = (*padded.strides[:-1], *padded.strides[1:])
    windows = np.lib.stride_tricks.as_strided(padded, (count, *sides, *kernel, width), strides)
    return np.ascontiguousarray(windows).reshape(-1, math.prod(kernel) * width)
