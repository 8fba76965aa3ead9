"""Nearest neighbours in a tree of boxes, searched by one thread per query. A gap is a squared distance.

The tree is laid out as in `compute/boxes.py`.
"""

import cupy

from anatomykit.compute.arrays import Array
from anatomykit.compute.gpu.launch import Kernel

_LEAF_SIZE = 16
#: A sort also parts the level below its own, along the same axis. The fewer launches are worth the flatter boxes.
_LEVELS_PER_SORT = 2
#: The thread of the highest box in a launch reads two to this power of the boxes below.
_LEVELS_PER_LAUNCH = 7
#: From this many queries on they are searched leaf by leaf, so that neighbouring threads take the same branches.
_GROUPED_FROM = 1 << 15


class BoxTree:
    def __init__(self, points: Array) -> None:
        if len(points) == 0:
            raise ValueError("a tree needs at least one point")
        points = cupy.ascontiguousarray(points, dtype=cupy.result_type(points.dtype, cupy.float32))
        (count, dimension), depth = points.shape, ((len(points) - 1) // _LEAF_SIZE).bit_length()
        order, keys = cupy.arange(count), cupy.empty(count)
        for level in range(0, depth, _LEVELS_PER_SORT):
            _sort_keys(count, points, dimension, order, level, keys)
            order = order.take(cupy.argsort(keys))
        self._order, self._points, self._depth = order, points.take(order, axis=0), depth
        self._boxes = cupy.empty((2 << depth, 2, dimension), dtype=points.dtype)
        _leaf_boxes(1 << depth, self._points, count, dimension, depth, self._boxes)
        for known in range(depth, 0, -_LEVELS_PER_LAUNCH):
            highest = max(known - _LEVELS_PER_LAUNCH, 0)
            _upper_boxes((1 << known) - (1 << highest), highest, known, dimension, self._boxes)

    def query(self, queries: Array, count: int, slack: float) -> tuple[Array, Array]:
        """Distances and indices, (n, count), nearest first."""
        real = cupy.result_type(self._points.dtype, queries.dtype)
        queries = cupy.ascontiguousarray(queries, dtype=real)
        distances, found = (cupy.empty((len(queries), count), dtype=kind) for kind in (real, cupy.int64))
        tree, schedule = (self._boxes, self._depth), cupy.empty(0, dtype=cupy.int64)
        if len(queries) >= _GROUPED_FROM:
            leaves = cupy.empty(len(queries), dtype=cupy.int32)
            _descend(len(queries), queries, queries.shape[1], *tree, leaves)
            schedule = cupy.argsort(leaves)
        asked = queries, queries.shape[1], schedule, len(schedule) > 0, count, real.type((1 + slack) ** 2)
        _search(len(queries), *asked, self._points, len(self._points), self._order, *tree, distances, found)
        return distances, found


_sort_keys = Kernel(
    "sort_keys",
    "points dimension order level keys",
    """
    const long long run = (((thread + 1) << level) - 1) / count;
    const long long start = run * count >> level, length = ((run + 1) * count >> level) - start;
    // A sample is cheaper than the run's whole box, and is seldom stretched by an outlier.
    double widest = -1, place = 0;
    for (int axis = 0; axis < dimension; axis++) {
        points_t low = points[order[start] * dimension + axis], high = low;
        for (int sample = 1; sample < 16; sample++) {
            const points_t value = points[order[start + length * sample / 16] * dimension + axis];
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        if (high - low > widest) {
            widest = high - low;
            place = points[order[thread] * dimension + axis] - 0.5 * low - 0.5 * high;
        }
    }
    // The fraction rises with the place at any scale, so one sort orders every run along its own axis.
    keys[thread] = run + (place == 0 ? 0 : 0.4 * place / (fabs(place) + widest));
    """,
)

_leaf_boxes = Kernel(
    "leaf_boxes",
    "points point_count dimension depth boxes",
    """
    const long long start = thread * point_count >> depth, stop = (thread + 1) * point_count >> depth;
    for (int axis = 0; axis < dimension; axis++) {
        points_t low = points[start * dimension + axis], high = low;
        for (long long row = start + 1; row < stop; row++) {
            const points_t value = points[row * dimension + axis];
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        boxes[2 * (count + thread) * dimension + axis] = low;
        boxes[(2 * (count + thread) + 1) * dimension + axis] = high;
    }
    """,
)

_upper_boxes = Kernel(
    "upper_boxes",
    "highest known dimension boxes",
    """
    const long long node = (1LL << highest) + thread;
    long long start = node, stop = node + 1;
    while (start < 1LL << known) start *= 2, stop *= 2;
    for (int axis = 0; axis < dimension; axis++) {
        boxes_t low = boxes[2 * start * dimension + axis], high = low;
        for (long long corner = 2 * start + 1; corner < 2 * stop; corner++) {
            const boxes_t value = boxes[corner * dimension + axis];
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        boxes[2 * node * dimension + axis] = low;
        boxes[(2 * node + 1) * dimension + axis] = high;
    }
    """,
)

#: For the query in row `asked`.
_BOX_GAPS = """
    auto box_gap = [&](long long node) {
        queries_t total = 0;
        for (int axis = 0; axis < dimension; axis++) {
            const queries_t along = queries[asked * dimension + axis];
            queries_t gap = boxes[2 * node * dimension + axis] - along;
            if (gap < 0) gap = along - boxes[(2 * node + 1) * dimension + axis];
            if (gap > 0) total += gap * gap;
        }
        return total;
    };
    auto nearer_child = [&](long long node) { return 2 * node + (box_gap(2 * node + 1) < box_gap(2 * node)); };
    const long long first_leaf = 1LL << depth;
"""

_descend = Kernel(
    "descend",
    "queries dimension boxes depth leaves",
    "const long long asked = thread;"
    + _BOX_GAPS
    + """
    long long node = 1;
    while (node < first_leaf) node = nearer_child(node);
    leaves[thread] = node;
    """,
)

_search = Kernel(
    "search",
    "queries dimension schedule is_scheduled wanted stretch points point_count order boxes depth distances found",
    "const long long asked = is_scheduled ? schedule[thread] : thread, first = asked * wanted;"
    + _BOX_GAPS
    + """
    queries_t worst = __int_as_float(0x7f800000);  // Infinity.
    for (long long place = first; place < first + wanted; place++) distances[place] = worst, found[place] = 0;
    // In place of a stack: one bit for each level above, set while the farther child there is still to be visited.
    long long node = 1, pending = 0;
    while (node > 0) {
        if (stretch * box_gap(node) < worst) {
            if (node < first_leaf) {
                node = nearer_child(node);
                pending = 2 * pending + 1;
                continue;
            }
            const long long leaf = node - first_leaf, stop = (leaf + 1) * point_count >> depth;
            for (long long row = leaf * point_count >> depth; row < stop; row++) {
                queries_t gap = 0;
                for (int axis = 0; axis < dimension; axis++) {
                    const queries_t along = points[row * dimension + axis] - queries[asked * dimension + axis];
                    gap += along * along;
                }
                if (!(gap < worst)) continue;
                long long place = first + wanted - 1;
                for (; place > first && distances[place - 1] > gap; place--)
                    distances[place] = distances[place - 1], found[place] = found[place - 1];
                distances[place] = gap, found[place] = order[row];
                worst = distances[first + wanted - 1];
            }
        }
        while (node > 0 && !(pending & 1)) node >>= 1, pending >>= 1;
        if (node > 0) node ^= 1, pending ^= 1;
    }
    for (long long place = first; place < first + wanted; place++) distances[place] = sqrt(distances[place]);
    """,
)
