"""Nearest neighbours among points of any small dimension."""

from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from anatomykit.compute.arrays import Array, on_device
from anatomykit.compute.threads import map_on_cores

#: The neighbours in all below which threads cost more than they save, and the most that two threads share at a time.
_THREADED_FROM, _SHARED = 2000, 40_000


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
            distances, indices = self._query_on_cores(flat, count, slack)
        shape = (*queries.shape[:-1], count)
        return distances.reshape(shape), indices.reshape(shape)

    def nearest(self, queries: Array, slack: float = 0.0) -> tuple[Array, Array]:
        """Distance and index, (...), of the point nearest to each query."""
        distances, indices = self.query(queries, 1, slack)
        return distances[..., 0], indices[..., 0]

    def _query_on_cores(self, queries: Array, count: int, slack: float) -> tuple[Array, ...]:
        """SciPy's own workers would start new threads each time, and could not take the cores that fall idle."""
        if len(queries) * count < _THREADED_FROM:
            return tuple(self._tree.query(queries, count, eps=slack))
        parts = np.array_split(queries, 2 * (len(queries) * count // _SHARED + 1))
        found = map_on_cores(lambda part: self._tree.query(part, count, eps=slack), parts, queries)
        return tuple(map(np.concatenate, zip(*found, strict=True)))
