"""Doubt single points, by how far they lie from the surface near them."""

from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import VOLUMETRIC
from anatomykit.compute.arrays import Array, namespace

#: A point is on the surface within this many scales of a site, or this many of the surface's thicknesses.
_TOUCHING, _THICKNESSES = 1.15, 7.0
#: So is one that is up to `_REACH` scales away, at this slope or less to the tangent plane.
_SLOPE, _REACH = 0.35, 4.0
_ROUNDS = 4
#: The spacing of a small cloud is uncertain: at this many sites, every limit is doubled.
_SMALL_CLOUD = 150


def doubt_strays(around: Neighbourhoods, kept: Array, loose: Array, is_haze: Array) -> tuple[Array, Array]:
    """The doubt of each site in the rows `loose`, and each site's sponsor: the one of the surface that it hangs on.

    A site that is given back vouches for others in turn, so that a sparse region is regained from its edge.
    """
    xp, kept = namespace(kept), kept.copy()
    near = around.rows.take(loose, axis=1)
    gaps, heights, scales = around.distances.take(loose, axis=1), around.heights(loose), around.scales.take(near)
    touching = gaps / (scales * xp.maximum(_TOUCHING, _THICKNESSES * xp.median(around.planes.roughness[kept])))
    costs = xp.minimum(touching, xp.maximum(heights / (_SLOPE * gaps), gaps / (_REACH * scales)))
    costs /= 1 + _SMALL_CLOUD / len(kept)
    can_vouch = ~is_haze[loose] & (around.planes.roughness[loose] < VOLUMETRIC)
    doubts, vouchers = xp.full(len(loose), xp.inf), loose
    for _ in range(_ROUNDS):
        offered = xp.where(kept.take(near), costs, xp.inf)
        best, is_open = (offered.argmin(axis=0), xp.arange(len(loose))), doubts > 1
        doubts, vouchers = xp.where(is_open, offered[best], doubts), xp.where(is_open, near[best], vouchers)
        kept[loose] = (doubts <= 1) & can_vouch
    sponsors = xp.arange(len(kept))
    sponsors[loose] = vouchers
    for _ in range(_ROUNDS // 2):
        sponsors = sponsors[sponsors]
    return doubts, sponsors
