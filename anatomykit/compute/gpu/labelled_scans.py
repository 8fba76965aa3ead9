"""Several scans joined end to end, and read by one thread for each place."""

from collections.abc import Sequence

import cupy
import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import Kernel


class JoinedScans:
    def __init__(self, scans: Sequence[tuple[Array, Array, Array]], is_thick: Array) -> None:
        self._channels = len(scans[0][0])
        self._voxels = [cupy.concatenate([each.ravel() for each in kind]) for kind in zip(*scans, strict=True)]
        shapes = np.array([(1, *labels.shape)[-3:] for _, _, labels in scans])
        sizes = shapes.prod(axis=1)
        #: For each scan: its first voxel, its sides, and along which of them the nearest voxel is read.
        self._layouts = np.column_stack([sizes.cumsum() - sizes, shapes, (shapes == 1) | (True, *is_thick)[-3:]])

    def at(self, numbers: Array, places: Array, wanted: Array) -> tuple[Array, ...]:
        (views, rank, length), labels = places.shape, wanted.shape[1]
        kinds = (self._channels, np.float32), (self._channels, bool), (1, bool), (labels, np.float32)
        results = tuple(cupy.empty((views, rows, length), kind) for rows, kind in kinds)
        table = cupy.asarray(np.hstack([self._layouts[numbers], wanted], dtype=np.int64), order="C")
        sizes = self._channels, labels, rank, length
        _read(views * length, *self._voxels, table, cupy.ascontiguousarray(places), *sizes, *results)
        return results


_read = Kernel(
    "read_labelled_scans",
    "greys knowns labels table places channels label_count rank length grey known is_inside fractions",
    """
    const long long view = thread / length, at = thread % length, row = view * (7 + label_count), start = table[row];
    long long corners[8] = {0}, nearest = 0, size = 1;
    float weights[8] = {1};
    int used = 1;
    bool is_within = true;
    for (int axis = 2; axis >= 3 - rank; axis--) {
        const long long side = table[row + 1 + axis];
        const float place = places[(view * rank + axis + rank - 3) * length + at], last = side - 1.001;
        const float raised = place > 0 ? place : 0, held = raised < last ? raised : last;
        const float rounded = rintf(held), below = table[row + 4 + axis] ? rounded : floor(held);
        is_within &= fabs(place - held) < 0.5f;
        nearest += (long long)rounded * size;
        for (int corner = 0; corner < used; corner++) corners[corner] += (long long)below * size;
        if (!table[row + 4 + axis] && held > below) {
            for (int corner = 0; corner < used; corner++) {
                corners[used + corner] = corners[corner] + size;
                weights[used + corner] = weights[corner] * (held - below);
                weights[corner] -= weights[used + corner];
            }
            used *= 2;
        }
        size *= side;
    }
    is_inside[thread] = is_within;
    for (long long channel = 0; channel < channels; channel++) {
        const long long first = start * channels + channel * size, out = (view * channels + channel) * length + at;
        float total = 0;
        for (int corner = 0; corner < used; corner++) total += weights[corner] * greys[first + corners[corner]];
        grey[out] = total;
        known[out] = knowns[first + nearest];
    }
    for (long long label = 0; label < label_count; label++) {
        float total = 0;
        for (int corner = 0; corner < used; corner++)
            total += weights[corner] * (labels[start + corners[corner]] == table[row + 7 + label]);
        fractions[(view * label_count + label) * length + at] = total;
    }
    """,
)
