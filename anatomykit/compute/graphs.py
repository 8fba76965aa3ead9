"""Components and shortest paths of undirected graphs, given as the two ends of each edge."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.groups import count_by
from anatomykit.compute.sorting import stable_order


def connected_components(node_count: int, first: Array, second: Array) -> tuple[int, Array]:
    """The number of components and each node's, numbered in the order of their lowest nodes."""
    if on_device(first):
        from anatomykit.compute.gpu import graphs

        return graphs.components(node_count, first, second)
    # From pairs, SciPy would also sort each row and add up repeats, which takes longer than the search.
    starts = np.append(0, np.cumsum(count_by(first, node_count)))
    edges = sparse.csr_array((np.ones(len(first)), second.take(stable_order(first)), starts), (node_count, node_count))
    return csgraph.connected_components(edges, directed=False)


class Graph:
    """A graph with non-negative edge lengths. A node that cannot be reached is infinitely far."""

    def __init__(self, node_count: int, first: Array, second: Array, lengths: Array) -> None:
        xp = namespace(first)
        tails = xp.concatenate([first, second])
        order = stable_order(tails)
        self.node_count = node_count
        # Compressed rows: node i's edges are heads[starts[i]:starts[i + 1]].
        self.starts = xp.zeros(node_count + 1, dtype=xp.int32)
        self.starts[1:] = xp.cumsum(count_by(tails, node_count))
        self.heads = xp.concatenate([second, first]).astype(xp.int32)[order]
        self.lengths = xp.concatenate([lengths, lengths])[order]

    def distances(self, sources: Array) -> Array:
        """The geodesic distance from each source to every node, (sources, nodes)."""
        if on_device(sources):
            from anatomykit.compute.gpu import graphs

            return graphs.distances(self, sources)
        return csgraph.dijkstra(self._matrix, indices=sources)

    def nearest_source(self, sources: Array, limit: float = math.inf) -> tuple[Array, Array]:
        """Each node's distance to the nearest source and that source's node; infinity and -1 beyond `limit`."""
        if on_device(sources):
            from anatomykit.compute.gpu import graphs

            return graphs.nearest_source(self, sources, limit)
        distance, _, source = csgraph.dijkstra(
            self._matrix, indices=sources, min_only=True, return_predecessors=True, limit=limit
        )
        return distance, np.maximum(source, -1)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        # Given any type but float64, SciPy converts the matrix and adds up the lengths of parallel edges.
        lengths = self.lengths.astype(np.float64, copy=False)
        return sparse.csr_array((lengths, self.heads, self.starts), (self.node_count, self.node_count))
