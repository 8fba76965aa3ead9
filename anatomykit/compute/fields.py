"""What a warp needs in every step: linear interpolation of several channels at once, and an image's differences."""

import itertools
import math

import numpy as np

from anatomykit.compute.arrays import Array, on_device
from anatomykit.compute.gathering import gathered
from anatomykit.compute.threads import map_on_cores

#: Points whose corners fit the processor's cache.
_BLOCK = 1 << 15


def linear_values(channels: Array, indices: Array) -> Array:
    """Float32 `channels`, (c, *shape), at `indices`, (d, ...), as (c, ...). Beyond the grid they are the edge's."""
    places = indices.reshape(len(indices), -1)
    if on_device(channels):
        from anatomykit.compute.gpu.interpolation import at_indices

        values = at_indices(channels, places, 1, None)
    else:
        channels, values = np.ascontiguousarray(channels), np.empty((len(channels), places.shape[1]), np.float32)
        blocks = (slice(start, start + _BLOCK) for start in range(0, places.shape[1], _BLOCK))
        map_on_cores(lambda block: _fill_block(channels, places[:, block], values[:, block]), blocks, channels)
    return values.reshape(len(channels), *indices.shape[1:])


def central_changes(voxels: Array, rows: slice) -> Array:
    """The change over two voxels along each axis, (d, *slab). `gradient` would need the slab's neighbours copied."""
    if on_device(voxels):
        from anatomykit.compute.gpu import differences

        return differences.central_changes(voxels, rows)
    slab = voxels[rows]
    changes = np.empty((voxels.ndim, *slab.shape), np.float32)
    for axis in range(voxels.ndim):
        values, out = (part.swapaxes(0, axis) for part in (slab if axis else voxels, changes[axis]))
        start, stop = (0, len(values)) if axis else (rows.start, rows.stop)
        first, last = max(start, 1), min(stop, len(values) - 1)
        np.subtract(values[first + 1 : last + 1], values[first - 1 : last - 1], out=out[first - start : last - start])
        if first > start:
            out[:1] = 2 * (values[1] - values[0])
        if last < stop:
            out[-1:] = 2 * (values[-1] - values[-2])
    return changes


def _fill_block(channels: Array, places: Array, values: Array) -> None:
    """Three times as fast as SciPy, since the arithmetic is float32 and the channels share their corners."""
    shape, first, shares, strides = channels.shape[1:], np.zeros(places.shape[1], np.int32), [], []
    for axis, side in enumerate(shape):
        if side > 1:
            share = np.clip(places[axis], 0, side - 1)
            low = np.minimum(np.floor(share), side - 2)
            shares.append((share - low).astype(np.float32, copy=False))
            strides.append(math.prod(shape[axis + 1 :]))
            first += low.astype(np.int32) * strides[-1]
    offsets, starts = list(map(sum, itertools.product(*((0, stride) for stride in strides)))), first.astype(np.intp)
    for channel, out in zip(channels.reshape(len(channels), -1), values, strict=True):
        corners = [gathered(channel[offset:], starts) for offset in offsets]
        for share in shares:
            corners, ends = corners[: len(corners) // 2], corners[len(corners) // 2 :]
            for start, end in zip(corners, ends, strict=True):
                end -= start
                end *= share
                start += end
        out[:] = corners[0]
