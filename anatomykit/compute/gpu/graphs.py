"""Geodesics by relaxation, one thread for each node and source."""

import itertools
import math
from typing import Any

import cupy
from cupyx import jit

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import launch, rawkernel
from anatomykit.compute.graphs import Graph, roots_of

_SWEEPS_PER_CHECK = 32
#: Node-source pairs relaxed together. It bounds the working memory, and keeps thread numbers in 32 bits.
_PAIRS_AT_ONCE = 1 << 27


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
    return field, cupy.where(cupy.isfinite(field), roots_of(predecessors), -1)


def _distance_type(graph: Graph) -> Any:
    return cupy.result_type(graph.lengths.dtype, cupy.float32)


def _settle(graph: Graph, fields: Array, limit: float) -> Array:
    """Lower `fields`, (nodes, k), until no edge offers a shorter way. Returns the predecessors in the first field."""
    predecessors = cupy.arange(graph.node_count, dtype=cupy.int32)
    last_change = cupy.zeros(1, dtype=cupy.int32)
    edges = graph.starts, graph.heads, graph.lengths.astype(fields.dtype, copy=False)
    for sweep in itertools.count(1):
        launch(_relax, fields.size, *edges, fields.dtype.type(limit), fields, predecessors, sweep, last_change)
        if sweep % _SWEEPS_PER_CHECK == 0 and int(last_change[0]) < sweep:
            break
    return predecessors


@rawkernel
def _relax(
    count: int,
    starts: Array,
    heads: Array,
    lengths: Array,
    limit: Any,
    fields: Array,
    predecessors: Array,
    sweep: int,
    last_change: Array,
) -> None:
    # A thread writes only its own distance, and a stale neighbour's is still a path's length, so no lock is needed.
    thread = jit.grid(1)
    if thread >= count:
        return
    width = count // len(fields)
    node = thread // width
    column = thread - node * width
    best = fields[node, column]
    via = -1
    for edge in range(starts[node], starts[node + 1]):
        offer = fields[heads[edge], column] + lengths[edge]
        if offer < best and offer <= limit:
            best = offer
            via = heads[edge]
    if via >= 0:
        fields[node, column] = best
        last_change[0] = sweep
        if column == 0:
            predecessors[node] = via
