"""Nearest neighbours in a tree of boxes, searched by one thread per query. A gap is a squared distance."""

from typing import Any

import cupy
from cupyx import jit

from anatomykit.compute.arrays import Array
from anatomykit.compute.boxes import node_boxes, run_starts, spread_rows, tree_order
from anatomykit.compute.gpu.launch import launch, rawkernel, rawkernel_helper

_LEAF_SIZE = 16
#: From this many queries on they are searched leaf by leaf, so that neighbouring threads take the same branches.
_GROUPED_FROM = 1 << 15


class BoxTree:
    def __init__(self, points: Array) -> None:
        points = points.astype(cupy.result_type(points.dtype, cupy.float32), copy=False)
        depth = ((len(points) - 1) // _LEAF_SIZE).bit_length()
        self._order = tree_order(points, depth)
        self._points = points[self._order]
        self._leaf_starts = run_starts(cupy, len(points), depth).astype(cupy.int32)
        leaves = self._points[spread_rows(cupy, len(points), depth, _LEAF_SIZE)]
        self._boxes = node_boxes(leaves.min(axis=0), leaves.max(axis=0))

    def query(self, queries: Array, count: int, slack: float) -> tuple[Array, Array]:
        """Distances and indices, (n, count), nearest first."""
        real = cupy.result_type(self._points.dtype, queries.dtype)
        queries = cupy.ascontiguousarray(queries, dtype=real)
        squared = cupy.full((len(queries), count), cupy.inf, dtype=real)
        found = cupy.zeros((len(queries), count), dtype=cupy.int32)
        tree = self._points, self._leaf_starts, self._boxes
        stretch = real.type((1 + slack) ** 2)
        launch(_search, len(queries), self._schedule(queries), queries, *tree, stretch, squared, found)
        return cupy.sqrt(squared, out=squared), self._order[found]

    def _schedule(self, queries: Array) -> Array:
        if len(queries) < _GROUPED_FROM:
            return cupy.arange(len(queries))
        leaves = cupy.empty(len(queries), dtype=cupy.int32)
        launch(_descend, len(queries), queries, self._boxes, leaves)
        return cupy.argsort(leaves)


@rawkernel_helper
def _point_gap(query: Array, point: Array) -> Any:
    total = query[0] * 0  # Zero, in the query's precision.
    for axis in range(len(query)):
        gap = point[axis] - query[axis]
        total += gap * gap
    return total


@rawkernel_helper
def _box_gap(query: Array, boxes: Array, node: int) -> Any:
    total = query[0] * 0
    for axis in range(len(query)):
        gap = boxes[node, 0, axis] - query[axis]
        if gap < 0:
            gap = query[axis] - boxes[node, 1, axis]
        if gap > 0:
            total += gap * gap
    return total


@rawkernel_helper
def _nearer_child(query: Array, boxes: Array, node: int) -> int:
    if _box_gap(query, boxes, 2 * node + 1) < _box_gap(query, boxes, 2 * node):
        return 2 * node + 1
    return 2 * node


@rawkernel_helper
def _insert(squared: Array, found: Array, gap: Any, row: int) -> None:
    place = len(squared) - 1
    while place > 0:
        if squared[place - 1] <= gap:
            break
        squared[place] = squared[place - 1]
        found[place] = found[place - 1]
        place -= 1
    squared[place] = gap
    found[place] = row


@rawkernel
def _descend(count: int, queries: Array, boxes: Array, leaves: Array) -> None:
    thread = jit.grid(1)
    if thread >= count:
        return
    node = 1
    while 2 * node < len(boxes):
        node = _nearer_child(queries[thread], boxes, node)
    leaves[thread] = node


@rawkernel
def _search(
    count: int,
    schedule: Array,
    queries: Array,
    points: Array,
    leaf_starts: Array,
    boxes: Array,
    stretch: Any,
    all_squared: Array,
    all_found: Array,
) -> None:
    thread = jit.grid(1)
    if thread >= count:
        return
    query = queries[schedule[thread]]
    squared = all_squared[schedule[thread]]
    found = all_found[schedule[thread]]
    first_leaf = len(leaf_starts) - 1
    worst = squared[0]
    node = 1
    # In place of a stack: one bit for each level above, set while the farther child there is still to be visited.
    pending = 0
    while node > 0:
        if stretch * _box_gap(query, boxes, node) < worst:
            if node < first_leaf:
                node = _nearer_child(query, boxes, node)
                pending = 2 * pending + 1
                continue
            for row in range(leaf_starts[node - first_leaf], leaf_starts[node - first_leaf + 1]):
                gap = _point_gap(query, points[row])
                if gap < worst:
                    _insert(squared, found, gap, row)
                    worst = squared[len(squared) - 1]
        while node > 0 and (pending & 1) == 0:
            node >>= 1
            pending >>= 1
        if node > 0:
            node ^= 1
            pending ^= 1
