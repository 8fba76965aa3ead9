"""A grid that names a near vertex for any place in one look-up. Places come coordinates first, (3, ...)."""

import math
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace, ndimage_for
from anatomykit.compute.fusion import fused

#: About so many cells fill the vertices' box, unless their side would leave these shares of the size.
_CELLS, _CELL_LIMITS = 42_000, (1 / 75, 1 / 50)
_MARGIN_CELLS = 3


class VertexGrid:
    """Each occupied cell, of side `cell`, is stood for by one of its vertices."""

    def __init__(self, vertices: Array) -> None:
        xp, columns = namespace(vertices), vertices.T.copy()
        lows, highs = download(xp.stack([columns.min(axis=1), columns.max(axis=1)])).astype(float)
        self.cell = cell = float(np.clip((np.prod(highs - lows) / _CELLS) ** (1 / 3), *_CELL_LIMITS))
        lows, highs = lows / cell, highs / cell
        counts = ((highs - lows).astype(int) + 2 * _MARGIN_CELLS + 1).tolist()
        self._layout = 1 / cell, *(lows - _MARGIN_CELLS).tolist(), *counts
        owners = xp.full(math.prod(counts), -1, dtype=np.int32)
        xp.maximum.at(owners, self.cells(columns), xp.arange(len(vertices), dtype=np.int32))
        owners = owners.reshape(counts)
        gaps, nearest = ndimage_for(owners).distance_transform_edt(owners < 0, return_indices=True)
        self._nearest = owners[nearest[0], nearest[1], nearest[2]].ravel().astype(np.int64)
        #: From each cell to the nearest occupied one.
        self.distances = gaps.ravel().astype(np.float32) * cell

    def cells(self, places: Array) -> Array:
        """A place outside the grid gets the nearest cell."""
        return _cell_numbers(places[0], places[1], places[2], *self._layout)

    def nearest(self, places: Array) -> Array:
        return self._nearest[self.cells(places)]


def one_per_cube(points: Array, side: float) -> tuple[Array, Array]:
    """The row of one point, of (n, 3) near the origin, in each cube that has any, and which of those each point has."""
    xp = namespace(points)
    x, y, z = xp.floor(points / side).astype(np.int64).T
    _, rows, cubes = xp.unique((x * 4096 + y) * 4096 + z, return_index=True, return_inverse=True)
    return rows, cubes


@fused
def _cell_numbers(xp: Any, x: Array, y: Array, z: Array, rate: float, *layout: float) -> Array:
    lows, counts = layout[:3], layout[3:]
    x, y, z = (
        xp.clip(along * rate - low, 0, count - 1).astype(np.int32)
        for along, low, count in zip((x, y, z), lows, counts, strict=True)
    )
    return (x * counts[1] + y) * counts[2] + z
