"""The sites: an even share of a cloud's points, which the stages examine in place of them all."""

from dataclasses import dataclass

from anatomykit.cleaning.curve import Curve, even_sample
from anatomykit.cleaning.planes import LINE_LIKE, VOLUMETRIC, planes_around, vectors_at
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex

#: A cloud of twice this many points or more is thinned, down to one point in `_WIDEST_STRIDE`.
_ENOUGH_SITES, _WIDEST_STRIDE = 75_000, 24
_FEWEST_SITES = 300
#: A point this near to another, in radii, is that point measured again.
_REPEAT = 0.05


@dataclass(frozen=True, eq=False)
class Sites:
    """The first point of every `stride`th cell of the curve. `rows` are their rows there.

    `finest` holds the sites as they were before they were thinned to look like a surface.
    """

    rows: Array
    stride: int
    index: NeighbourIndex
    finest: NeighbourIndex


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
