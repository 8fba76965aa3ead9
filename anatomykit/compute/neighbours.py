"""Nearest neighbours among points of any small dimension."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from anatomykit.compute.arrays import Array, on_device
from anatomykit.compute.cells import nearest_in_cells
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import core_count

#: Below this many neighbours in all, starting threads costs more than it saves.
_THREADED_FROM = 5000
#: The side of a cell, in the median radius of this many neighbourhoods. Over nine in ten are then found in cells.
_CELL_SIDE, _SAMPLE_SIZE = 1.65, 100


class NeighbourIndex:
    """A search tree over finite `points`, (n, d)."""

    def __init__(self, points: Array) -> None:
        self.points = points
        if on_device(points):
            from anatomykit.compute.gpu.neighbours import BoxTree

            self._tree: Any = BoxTree(points)
        else:
            self._tree = cKDTree(points, balanced_tree=False, compact_nodes=False)

    def query(self, queries: Array, count: int, slack: float = 0.0) -> tuple[Array, Array]:
        """Distances and indices, (..., count), of the points nearest to each query, (..., d), nearest first.

        `count` is at most the number of points. With `slack`, a neighbour may be (1 + slack) times as far as the true
        one, which is much faster for queries far from the points. Which of two equally near points comes first depends
        on the device.
        """
        flat = queries.reshape(-1, queries.shape[-1])
        if on_device(flat):
            distances, indices = self._tree.query(flat, count, slack)
        else:
            workers = core_count() if len(flat) * count >= _THREADED_FROM else 1
            distances, indices = self._tree.query(flat, count, eps=slack, workers=workers)
        shape = (*queries.shape[:-1], count)
        return distances.reshape(shape), indices.reshape(shape)

    def nearest(self, queries: Array, slack: float = 0.0) -> tuple[Array, Array]:
        """Distance and index, (...), of the point nearest to each query."""
        distances, indices = self.query(queries, 1, slack)
        return distances[..., 0], indices[..., 0]

    def neighbourhoods(self, count: int, stage: str = "", progress: Progress = SILENT) -> Array:
        """The indices that `query` gives for the index's own points, which are float32 and 3D, but faster.

        Distances that differ by under 1 in 30,000 count as equal.
        """
        if on_device(self.points):
            return self.query(self.points, count)[1]
        radius = np.median(self.query(self.points[:: 1 + len(self.points) // _SAMPLE_SIZE], count)[0][:, -1])
        indices, is_found = nearest_in_cells(self.points, count, float(_CELL_SIDE * radius) or 1.0, stage, progress)
        rest = np.flatnonzero(~is_found)
        indices[rest] = self.query(self.points[rest], count)[1]
        return indices
