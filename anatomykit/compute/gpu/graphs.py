"""Components by union-find, one thread for each edge, and geodesics by relaxation, one for each node and source."""

import itertools
import math
from typing import Any

import cupy

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import Kernel
from anatomykit.compute.graphs import Graph

_SWEEPS_PER_CHECK = 32
#: Node-source pairs relaxed together. It bounds the working memory, and keeps thread numbers in 32 bits.
_PAIRS_AT_ONCE = 1 << 27


def components(node_count: int, first: Array, second: Array) -> tuple[int, Array]:
    nodes = cupy.arange(node_count, dtype=cupy.int32)
    parents = nodes.copy()
    _unite(len(first), *(cupy.ascontiguousarray(ends, cupy.int64) for ends in (first, second)), parents)
    numbers = cupy.cumsum(parents == nodes, dtype=cupy.int32)
    return int(numbers[-1]) if node_count else 0, numbers.take(_roots_of(parents)) - 1


def _roots_of(parents: Array) -> Array:
    """The root of each node of a forest, whose paths it shortens."""
    roots = cupy.empty_like(parents)
    _find_roots(len(parents), parents, roots)
    return roots


def distances(graph: Graph, sources: Array) -> Array:
    found = cupy.empty((len(sources), graph.node_count), dtype=_distance_type(graph))
    step = max(1, _PAIRS_AT_ONCE // graph.node_count)
    for start in range(0, len(sources), step):
        batch = sources[start : start + step]
        fields = cupy.full((graph.node_count, len(batch)), cupy.inf, dtype=found.dtype)
        fields[batch, cupy.arange(len(batch))] = 0
        _settle(graph, fields, math.inf)
        found[start : start + step] = fields.T
    return found


def nearest_source(graph: Graph, sources: Array, limit: float) -> tuple[Array, Array]:
    field = cupy.full(graph.node_count, cupy.inf, dtype=_distance_type(graph))
    field[sources] = 0
    predecessors = _settle(graph, field[:, None], limit)
    return field, cupy.where(cupy.isfinite(field), _roots_of(predecessors), -1)


def _distance_type(graph: Graph) -> Any:
    return cupy.result_type(graph.lengths.dtype, cupy.float32)


def _settle(graph: Graph, fields: Array, limit: float) -> Array:
    """Lower `fields`, (nodes, k), until no edge offers a shorter way. Returns the predecessors in the first field."""
    predecessors = cupy.arange(graph.node_count, dtype=cupy.int32)
    last_change = cupy.zeros(1, dtype=cupy.int32)
    edges = graph.starts, graph.heads, graph.lengths.astype(fields.dtype, copy=False)
    for sweep in itertools.count(1):
        _relax(fields.size, *edges, fields.dtype.type(limit), fields, fields.shape[1], predecessors, sweep, last_change)
        if sweep % _SWEEPS_PER_CHECK == 0 and int(last_change[0]) < sweep:
            break
    return predecessors


#: A node is only ever pointed at one of its ancestors, so a stale or lost write does no harm.
_ROOT_OF = """
    auto root_of = [&](int node) {
        for (int parent = parents[node]; parent != node; parent = parents[node]) {
            const int above = parents[parent];
            if (above != parent) parents[node] = above;
            node = above;
        }
        return node;
    };
"""

_find_roots = Kernel("find_roots", "parents roots", _ROOT_OF + "roots[thread] = root_of(thread);")

_unite = Kernel(
    "unite",
    "first second parents",
    _ROOT_OF
    + """
    int one = root_of(first[thread]), other = root_of(second[thread]);
    while (one != other) {
        // The higher root hangs on the lower. If another thread has hung it first, go on from where it now hangs.
        const int low = one < other ? one : other, high = one < other ? other : one;
        const int parent = atomicCAS(&parents[high], high, low);
        if (parent == high) break;
        one = low, other = root_of(parent);
    }
    """,
)

_relax = Kernel(
    "relax",
    "starts heads lengths limit fields width predecessors sweep last_change",
    """
    // A thread writes only its own distance, and a stale neighbour's is still a path's length, so no lock is needed.
    const long long node = thread / width, column = thread % width;
    fields_t best = fields[thread];
    int via = -1;
    for (int edge = starts[node]; edge < starts[node + 1]; edge++) {
        const fields_t offer = fields[heads[edge] * width + column] + lengths[edge];
        if (offer < best && offer <= limit) best = offer, via = heads[edge];
    }
    if (via < 0) return;
    fields[thread] = best;
    last_change[0] = sweep;
    if (column == 0) predecessors[node] = via;
    """,
)
