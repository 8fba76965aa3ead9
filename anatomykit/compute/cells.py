"""The nearest neighbours of a cloud's own points on the host, by sorting the points of the 27 cells around each.

NumPy sorts a hundred distances several times faster than a tree finds the least twenty.
"""

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.batches import HOST_BATCH, map_with_progress
from anatomykit.compute.progress import Progress

#: A candidate's number rides through the sort in the low bits of its squared distance, which keeps 14 bits.
_MOST_CANDIDATES = 512
_AXIS_BITS = 21
#: In cells, from the origin. Whatever lies beyond is in the last cell.
_GRID_REACH = 2 ** (_AXIS_BITS - 2)
#: From a cell's key to those of the middles of nine rows of three cells. The keys in a row are consecutive.
_ROWS_AROUND = np.array([[(y << _AXIS_BITS) + (z << 2 * _AXIS_BITS)] for z in (-1, 0, 1) for y in (-1, 0, 1)])


def nearest_in_cells(points: Array, count: int, side: float, stage: str, progress: Progress) -> tuple[Array, Array]:
    """The rows, (n, count), of the points nearest to each of the `points`, (n, 3), and whether they were found.

    They are found where they all lie within `side`, unless the cells there are crowded.
    """
    x, y, z = np.floor(points.T.astype(np.float64) / side).clip(-_GRID_REACH, _GRID_REACH).astype(np.int64)
    keys = x + (y << _AXIS_BITS) + (z << 2 * _AXIS_BITS)
    order = np.argsort(keys)
    firsts, starts, lengths = _cells(keys.take(order))
    sizes, totals = np.diff(firsts), lengths.sum(axis=0)
    # One more point, infinitely far, fills up the shorter lists of candidates.
    coordinates = np.full((3, len(points) + 1), np.inf, np.float32)
    coordinates[:, :-1] = points.T.take(order, axis=1)
    rows, is_found = np.empty((len(points), count), np.intp), np.zeros(len(points), bool)

    def search(cells: Array) -> None:
        width, repeats = totals[cells[-1]], sizes[cells]
        run_starts = np.vstack([starts.take(cells, axis=1), np.full(len(cells), len(points))])
        run_lengths = np.vstack([lengths.take(cells, axis=1), width - totals[cells]])
        candidates, queries = _runs(run_starts.T.ravel(), run_lengths.T.ravel()), _runs(firsts[cells], repeats)
        cell_of_query = np.arange(len(cells)).repeat(repeats)
        offsets = coordinates.take(candidates.reshape(-1, width), axis=1, mode="clip").take(cell_of_query, axis=1)
        offsets -= coordinates.take(queries, axis=1)[:, :, None]
        # Positive floats sort as their bits do.
        packed = np.einsum("dqc,dqc->qc", offsets, offsets).view(np.int32)
        packed &= -_MOST_CANDIDATES
        packed |= np.arange(width, dtype=np.int32)
        packed.sort(axis=1)
        places = (packed[:, :count] & _MOST_CANDIDATES - 1) + width * cell_of_query[:, None]
        rows[order[queries]] = order.take(candidates, mode="clip").take(places)
        is_found[order[queries]] = packed[:, count - 1].view(np.float32) < side**2

    cells = np.flatnonzero((totals >= count) & (totals <= _MOST_CANDIDATES))
    cells = cells[np.argsort(totals[cells])]
    batch_of_cell = np.cumsum(totals[cells] * sizes[cells]) // HOST_BATCH
    batches = np.split(cells, np.flatnonzero(np.diff(batch_of_cell)) + 1) if len(cells) else []
    map_with_progress(search, batches, points, stage, progress)
    return rows, is_found


def _cells(keys: Array) -> tuple[Array, Array, Array]:
    """From sorted keys: where each cell starts and the last ends, and the start and length of each row around it."""
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
    occupied = keys[firsts[:-1]]
    starts, ends = (firsts.take(np.searchsorted(occupied, occupied + _ROWS_AROUND + step)) for step in (-1, 2))
    return firsts, starts, ends - starts


def _runs(starts: Array, lengths: Array) -> Array:
    ends = np.cumsum(lengths)
    return (starts - ends + lengths).repeat(lengths) + np.arange(ends[-1])
