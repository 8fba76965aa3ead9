"""Doubt what stands on intact surface. A true limb or ear leaves a hole in the surface that it grows from."""

from typing import NamedTuple

from anatomykit.cleaning.findings import all_of, any_of
from anatomykit.cleaning.neighbourhoods import Links, Lumps, Neighbourhoods
from anatomykit.cleaning.planes import LINE_LIKE, TINY, VOLUMETRIC, planes_around, vectors_at
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import in_batches
from anatomykit.compute.groups import count_by, mean_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.vectors import dot, length, unit

#: In scales. Randomly placed sites of one surface hang together from 0.53, and at this nearly all do.
_TIGHT = 0.62
#: How far a site of a surface may be from its neighbour's tangent plane: in scales, or in usual thicknesses.
_FLUSH, _THICKNESSES = 0.25, 3.0
#: A smooth piece is firm surface from this share of all that is kept, or of its own cluster.
_FIRM_OF_ALL, _FIRM_OF_CLUSTER = 0.015, 0.3
#: A protrusion's sites lie, on average, at an angle of this sine to the surface under them, and this many radii up.
_UPRIGHT, _UPRIGHT_IF_CLEAN, _HEIGHT = 0.82, 0.93, 0.7
#: A smooth lump of less flatness than this wraps round.
_TUBE = 0.45
_LEAST_SITES, _LARGEST_SHARE = 6, 0.04


class Stance(NamedTuple):
    """Means over each lump's sites: the sine and the height over the base, and the base's roughness and radius."""

    steepness: Array
    height: Array
    base_roughness: Array
    base_radius: Array


def stance_on(around: Neighbourhoods, base: Array, lumps: Lumps) -> Stance:
    """How the lumps stand on the sites of the mask `base`."""
    xp = namespace(base)
    index, points = NeighbourIndex(vectors_at(around.points, xp.flatnonzero(base))), around.points[lumps.rows]
    gaps, nearest = index.nearest(points, slack=0.03)
    feet, foot = xp.unique(nearest, return_inverse=True)
    _, distances, planes = planes_around(index, vectors_at(index.points, feet))
    sines = abs(dot(unit(points - index.points[nearest]), planes.normals[foot]))
    radii = distances[-1][foot]
    measures = xp.stack([sines, gaps * sines / radii, planes.roughness[foot], radii])
    return Stance(*mean_by(lumps.labels, measures.T, lumps.count).T)


def doubt_protrusions(
    around: Neighbourhoods, kept: Array, links: Links, cluster_sizes: Array, dirt: Array
) -> tuple[Array, Array]:
    """Each site's doubt and lump. `cluster_sizes` gives the size of each site's cluster.

    `links` join the sites of a smooth surface. The less `dirt`, the likelier a lump is true.
    """
    xp, roughness = namespace(kept), around.planes.roughness
    firm = _firm_surface(around, kept, links, cluster_sizes)
    lumps = around.lumps(_off_surface(around, kept & ~firm, firm, _flush(around, kept)), _LEAST_SITES)
    if lumps.count == 0 or not firm.any():
        return xp.zeros(len(kept)), lumps.pieces
    stance, lump_roughness = stance_on(around, firm, lumps), lumps.mean(roughness)
    upright = (1 - _UPRIGHT_IF_CLEAN + dirt * (_UPRIGHT_IF_CLEAN - _UPRIGHT)) / xp.maximum(1 - stance.steepness, TINY)
    # A plate that really stands there is scanned as cleanly as its base, and from both sides, so more densely.
    ragged = lump_roughness / xp.maximum(1.5 * stance.base_roughness, 0.05)
    one_sided = lumps.mean(around.radii) / xp.maximum(0.5**0.5 * stance.base_radius, TINY)
    no_wire = lumps.mean(around.planes.breadth) / LINE_LIKE
    # At its foot a lump's normals are partly the base's, which would pass for a curl.
    clear = xp.flatnonzero(firm.take(around.rows.take(lumps.rows, axis=1)).mean(axis=0) < 0.25)
    flatness = around.flatness(lumps.rows[clear], lumps.labels[clear], lumps.count)
    flatness = xp.where(flatness > 0, flatness, 1)
    no_limb = any_of(flatness / _TUBE, lump_roughness / (1.25 * VOLUMETRIC))
    small = _LARGEST_SHARE * kept.sum() / count_by(lumps.labels, lumps.count)
    no_plate = all_of(ragged + dirt, one_sided + dirt / 5)
    return lumps.at_sites(all_of(upright, stance.height / _HEIGHT, no_plate, no_wire, no_limb, small)), lumps.pieces


def smooth_links(around: Neighbourhoods, kept: Array) -> Links:
    """Between sites that are close together and lie in each other's tangent planes."""
    xp, flush, links = namespace(kept), _flush(around, kept), around.links(around.distances < _TIGHT * around.scales)

    def test(batch: slice) -> tuple[Array, ...]:
        ends = links.first[batch], links.second[batch]
        offsets, scales = around.offsets(*ends), xp.minimum(*(around.scales.take(end) for end in ends))
        heights = xp.maximum(*(abs(dot(offsets, vectors_at(around.planes.normals, end))) for end in ends))
        return ((length(offsets) < _TIGHT * scales) & (heights < flush * scales),)

    return links.where(*in_batches(test, links.first, 3))


def _flush(around: Neighbourhoods, kept: Array) -> Array:
    xp = namespace(kept)
    return xp.maximum(_FLUSH, _THICKNESSES * xp.median(around.planes.roughness[kept]))


def _firm_surface(around: Neighbourhoods, kept: Array, links: Links, cluster_sizes: Array) -> Array:
    """The mask of sites in large pieces."""
    count, labels = around.clusters(kept, links)
    sizes = count_by(labels, count)[labels]
    is_most_of_cluster = (sizes > _FIRM_OF_CLUSTER * cluster_sizes) & (sizes > _LEAST_SITES / 2)
    return kept & ((sizes > _FIRM_OF_ALL * kept.sum()) | is_most_of_cluster)


def _off_surface(around: Neighbourhoods, others: Array, firm: Array, flush: Array) -> Array:
    """The mask of `others` that are not flush with any firm neighbour."""
    xp = namespace(firm)
    rows = xp.flatnonzero(others)
    near = around.rows.take(rows, axis=1)
    scales = xp.minimum(around.scales[rows], around.scales.take(near))
    is_flush = (around.heights(rows) < 1.2 * flush * scales) & (around.distances.take(rows, axis=1) < scales)
    is_off = xp.zeros(len(firm), dtype=bool)
    is_off[rows] = ~(firm.take(near) & is_flush).any(axis=0)
    return is_off
