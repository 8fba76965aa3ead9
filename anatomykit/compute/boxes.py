"""Balanced trees of boxes, built with array operations on either device.

A tree is implicit: the root is node 1, node i has the children 2i and 2i + 1, and the nodes of a level hold equal runs
of the sorted points. Every split is at a median, so no change of density, outlier or duplicate can deepen it.
"""

from typing import Any

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.fusion import fused

_MOST_SAMPLES = 16


def run_of_rows(xp: Any, point_count: int, level: int) -> Array:
    """Which run of a level each sorted point is in."""
    return _run_of(xp.arange(1, point_count + 1), point_count, level)


@fused
def _run_of(xp: Any, rows_from_one: Array, point_count: int, level: int) -> Array:
    return ((rows_from_one << level) - 1) // point_count


def _spread_rows(xp: Any, point_count: int, level: int) -> Array:
    """A few rows spread over each run of a level, (rows, runs): all its rows, if the run is no longer."""
    rows = min(_MOST_SAMPLES, (point_count >> level) + 1)
    numbers = xp.arange(max(rows, 1 << level))
    return _spread(numbers[: 1 << level], numbers[:rows, None], point_count, level, rows)


@fused
def _spread(xp: Any, run: Array, row: Array, point_count: int, level: int, rows: int) -> Array:
    start, stop = (run * point_count) >> level, ((run + 1) * point_count) >> level
    return start + (stop - start) * row // rows


def tree_order(points: Array, depth: int) -> Array:
    """The order of `points`, (n, d), in which a plane parts the two halves of each run above level `depth`."""
    xp = namespace(points)
    count, dimension = points.shape
    order = xp.arange(count)
    # Ranks let one integer sort order every run of a level along its own axis, at any scale of coordinates.
    ranks = xp.empty((dimension, count), dtype=xp.int32)
    for axis in range(dimension):
        ranks[axis][xp.argsort(points[:, axis], kind="stable")] = order
    # A sort also parts the levels below it, along the same axis. On a GPU, fewer launches are worth the flatter boxes.
    for level in range(0, depth, 2 if on_device(points) else 1):
        # A sample is cheaper than the run's whole box, and is seldom stretched by an outlier.
        sample = points[order[_spread_rows(xp, count, level)]]
        widest = (sample.max(axis=0) - sample.min(axis=0)).argmax(axis=1)
        runs = run_of_rows(xp, count, level)
        order = order[xp.argsort(runs * count + ranks[widest[runs], order])]
    return order


def node_boxes(lows: Array, highs: Array) -> Array:
    """Each node's low and high corner, (nodes, 2, d), from the leaves', (a power of two, d). Row 0 is unused."""
    xp = namespace(lows)
    width = len(lows)
    boxes = xp.zeros((2 * width, 2, lows.shape[1]), dtype=lows.dtype)
    boxes[width:, 0], boxes[width:, 1] = lows, highs
    while width > 1:
        parents, children = boxes[width // 2 : width], boxes[width : 2 * width]
        xp.minimum(children[::2, 0], children[1::2, 0], out=parents[:, 0])
        xp.maximum(children[::2, 1], children[1::2, 1], out=parents[:, 1])
        width //= 2
    return boxes
