"""The sites: an even share of a cloud's points, which the stages examine in place of them all."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.cleaning.planes import LINE_LIKE, VOLUMETRIC, planes_around, vectors_at
from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.batches import each_batch
from anatomykit.compute.fusion import fused
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress

#: A cloud of twice this many points or more is thinned, down to one point in `_WIDEST_STRIDE`.
_ENOUGH_SITES, _WIDEST_STRIDE = 75_000, 24
_FEWEST_SITES = 300
_SAMPLE_SIZE = 1000
#: A point this near to another, in radii, is that point measured again.
_REPEAT = 0.05
#: Cells to the spacing of a sample of the cloud. Points that share a cell count as one.
_FINENESS = 1024
#: In cells. Farther points are drawn in to here, so that their squares fit float32.
_HORIZON = 2.0**50
_BITS = 21


@dataclass(frozen=True, eq=False)
class Curve:
    """A cloud along a curve that visits the cells of a fine grid, so that near rows are near in space.

    `order` gives each point's row in the input, and `ranks` its cell's number along the curve. `points` are float32,
    about the cloud's middle, in a unit of the grid's, and stored axis by axis.
    """

    order: Array
    ranks: Array
    points: Array
    cell_count: int


@dataclass(frozen=True, eq=False)
class Sites:
    """The first point of every `stride`th cell of the curve. `rows` are their rows there.

    `finest` holds the sites as they were before they were thinned to look like a surface.
    """

    rows: Array
    stride: int
    index: NeighbourIndex
    finest: NeighbourIndex


def along_curve(points: Array, progress: Progress) -> Curve:
    """Order finite points along a Z-order curve."""
    xp = namespace(points)
    with host_stage("grid size"):
        middle, cell = _middle_and_cell(download(even_sample(points)).astype(np.float64))
    middle, spaced = xp.asarray(middle[:, None] / cell), xp.asarray(_spaced_bits())

    def in_cells(some: Array) -> Array:
        cells = some.T.astype(xp.float64, order="C").clip(-_HORIZON * cell, _HORIZON * cell)
        cells *= 1 / cell
        return cells

    def find_keys(batch: slice) -> None:
        wrapped = _wrapped(in_cells(points[batch]))
        keys[batch] = _interleaved(*spaced.take(wrapped & 2047), *spaced.take(wrapped >> 11))

    keys = xp.empty(len(points), dtype=xp.int64)
    each_batch(find_keys, points, 3, "Ordering the points", progress.part(0, 0.3))
    progress("Ordering the points", 0.3)
    order = xp.argsort(keys)
    ordered, ranks = xp.empty((3, len(points)), dtype=xp.float32), xp.zeros(len(points), dtype=xp.int32)

    def gather(batch: slice) -> None:
        ordered[:, batch] = _about(in_cells(points.take(order[batch], axis=0)), middle)
        with_next = keys.take(order[batch.start : batch.stop + 1])
        ranks[1:][batch] = with_next[1:] != with_next[:-1]

    each_batch(gather, points, 3, "Ordering the points", progress.part(0.7, 1))
    ranks = xp.cumsum(ranks, dtype=xp.int32)
    return Curve(order, ranks, ordered.T, int(ranks[-1]) + 1)


@fused
def _wrapped(xp: Any, cells: Array) -> Array:
    """The grid wraps round, so that a second specimen is ordered as well however far away it is."""
    return xp.floor(cells).astype(xp.int64) & (2**_BITS - 1)


@fused
def _interleaved(_: Any, x: Array, y: Array, z: Array, high_x: Array, high_y: Array, high_z: Array) -> Array:
    return x | y << 1 | z << 2 | (high_x | high_y << 1 | high_z << 2) << 33


@fused
def _about(_: Any, cells: Array, middle: Array) -> Array:
    return (cells - middle) * (1 / _FINENESS)


def sites_every(curve: Curve, stride: int, finest: NeighbourIndex | None = None) -> Sites:
    xp = namespace(curve.ranks)
    rows = xp.searchsorted(curve.ranks, xp.arange(0, curve.cell_count, stride, dtype=xp.int32))
    index = NeighbourIndex(vectors_at(curve.points, rows))
    return Sites(rows, stride, index, finest or index)


def choose_sites(curve: Curve) -> Sites:
    """Thin a large cloud, and any cloud that looks like a surface only from afar: scan lines, repeats or deep noise."""
    finest = sites = sites_every(curve, min(max(curve.cell_count // _ENOUGH_SITES, 1), _WIDEST_STRIDE))
    while not is_surface(sites.index):
        if len(sites.rows) < 3 * _FEWEST_SITES:
            return finest
        sites = sites_every(curve, 3 * sites.stride, finest.index)
    return sites


def is_surface(index: NeighbourIndex) -> bool:
    _, distances, planes = planes_around(index, even_sample(index.points))
    is_spread = distances[1] > _REPEAT * distances[-1]
    is_sheet = (planes.roughness < VOLUMETRIC) & (planes.breadth > LINE_LIKE)
    return bool((is_spread & is_sheet).mean(dtype=namespace(distances).float32) > 0.5)


def even_sample(points: Array) -> Array:
    return points[:: -(-len(points) // _SAMPLE_SIZE)]


def _middle_and_cell(sample: Array) -> tuple[Array, float]:
    """The cell is a power of two, so that the curve does not depend on which points were sampled."""
    distinct = np.unique(sample.clip(-1e100, 1e100), axis=0)
    spacing = np.median(NeighbourIndex(distinct).query(distinct, 2)[0][:, 1]) if len(distinct) > 1 else 1.0
    return np.median(distinct, axis=0), 2.0 ** math.floor(math.log2(spacing)) / _FINENESS


def _spaced_bits() -> Array:
    """Each 11-bit number with two zeros after every bit."""
    places = np.arange(11)
    return ((np.arange(2048)[:, None] >> places & 1) << 3 * places).sum(axis=1)
