"""The CPU twins that serve the GPU primitives, with the types that the GPU side returns."""

from types import SimpleNamespace

import numpy as np

from anatomykit.compute import graphs, neighbours, sparse
from support.device.array import DeviceArray, operand, to_device
from support.device.ledger import current


def _served(result):
    current().operations += 1
    current().waits += 1
    return to_device(result)


def _host(array):
    return operand(array, "a GPU primitive")


class BoxTree:
    def __init__(self, points):
        self._index = _served(neighbours.NeighbourIndex(_host(points)))

    def query(self, queries, count, slack):
        distances, indices = self._index.query(_host(queries), count, slack)
        return _served((distances.astype(np.result_type(self._index.points, queries.dtype, np.float32)), indices))


def _host_graph(graph):
    twin = object.__new__(graphs.Graph)
    vars(twin).update(
        {name: part._host if isinstance(part, DeviceArray) else part for name, part in vars(graph).items()}
    )
    return twin


def connected_components(node_count, first, second):
    return _served(graphs.connected_components(node_count, _host(first), _host(second)))


def distances(graph, sources):
    found = _host_graph(graph).distances(_host(sources))
    return _served(found.astype(np.result_type(graph.lengths.dtype, np.float32)))


def nearest_source(graph, sources, limit):
    found, source = _host_graph(graph).nearest_source(_host(sources), limit)
    return _served((found.astype(np.result_type(graph.lengths.dtype, np.float32)), source))


def conjugate_gradients(matrix):
    solve = sparse.sparse_solver(matrix._host)
    return lambda right: _served(solve(_host(right)))


TWINS = {
    "anatomykit.compute.gpu.neighbours": SimpleNamespace(BoxTree=BoxTree),
    "anatomykit.compute.gpu.graphs": SimpleNamespace(
        connected_components=connected_components, distances=distances, nearest_source=nearest_source
    ),
    "anatomykit.compute.gpu.sparse": SimpleNamespace(conjugate_gradients=conjugate_gradients),
}
