"""The sites: an even share of a cloud's points, which the stages examine in place of them all."""

import math
from dataclasses import dataclass

import numpy as np

from anatomykit.cleaning.batches import in_batches
from anatomykit.cleaning.neighbourhoods import LINE_LIKE, VOLUMETRIC, planes_around
from anatomykit.compute.arrays import Array, download, host_stage, namespace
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
    about the cloud's middle and in a unit of the grid's.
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
    middle, spaced = xp.asarray(middle), xp.asarray(_spaced_bits())

    def place(batch: slice) -> tuple[Array, ...]:
        cells = xp.clip(points[batch].astype(xp.float64, copy=False), -_HORIZON * cell, _HORIZON * cell) / cell
        # The grid wraps round, so that a second specimen is ordered as well however far away it is.
        wrapped = xp.floor(cells).astype(xp.int64) & (2**_BITS - 1)
        bits = spaced.take(wrapped & 2047) | spaced.take(wrapped >> 11) << 33
        keys = bits[:, 0] | bits[:, 1] << 1 | bits[:, 2] << 2
        return keys, ((cells - middle / cell) / _FINENESS).astype(xp.float32)

    keys, local = in_batches(place, points, "Ordering the points", progress.part(0, 0.4))
    progress("Ordering the points", 0.4)
    order = xp.argsort(keys)

    def gather(batch: slice) -> tuple[Array, ...]:
        return keys.take(order[batch]), local.take(order[batch], axis=0)

    ordered_keys, ordered = in_batches(gather, order, "Ordering the points", progress.part(0.7, 1))
    ranks = xp.zeros(len(order), dtype=xp.int32)
    ranks[1:] = xp.cumsum(ordered_keys[1:] != ordered_keys[:-1], dtype=xp.int32)
    return Curve(order, ranks, ordered, int(ranks[-1]) + 1)


def sites_every(curve: Curve, stride: int, finest: NeighbourIndex | None = None) -> Sites:
    xp = namespace(curve.ranks)
    rows = xp.searchsorted(curve.ranks, xp.arange(0, curve.cell_count, stride, dtype=xp.int32))
    index = NeighbourIndex(curve.points[rows])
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
    distances, _, _, planes = planes_around(index, even_sample(index.points))
    is_spread = distances[:, 1] > _REPEAT * distances[:, -1]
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
