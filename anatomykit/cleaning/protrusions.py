"""Doubt what stands on intact surface. A true limb or ear leaves a hole in the surface that it grows from."""

from typing import NamedTuple

from anatomykit.cleaning.findings import all_of, any_of
from anatomykit.cleaning.neighbourhoods import LINE_LIKE, TINY, VOLUMETRIC, Neighbourhoods, planes_around
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import count_by, mean_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.vectors import dot, unit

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


def stance_on(around: Neighbourhoods, base: Array, rows: Array, labels: Array, count: int) -> Stance:
    """How the lumps stand on the sites of the mask `base`. `labels` gives the lump of each of the `rows`."""
    xp = namespace(rows)
    index, points = NeighbourIndex(around.points[base]), around.points[rows]
    gaps, nearest = index.nearest(points, slack=0.03)
    feet, foot = xp.unique(nearest, return_inverse=True)
    distances, _, _, planes = planes_around(index, index.points[feet])
    sines = abs(dot(unit(points - index.points[nearest]), planes.normals[foot]))
    measures = sines, gaps * sines / distances[foot, -1], planes.roughness[foot], distances[foot, -1]
    return Stance(*(mean_by(labels, values, count) for values in measures))


def doubt_protrusions(
    around: Neighbourhoods, kept: Array, unbroken: Array, cluster_sizes: Array, dirt: Array
) -> tuple[Array, Array]:
    """Each site's doubt and lump. `cluster_sizes` gives the size of each site's cluster.

    `unbroken` is false for neighbours that are known to be apart. The less `dirt`, the likelier a lump is true.
    """
    xp, roughness = namespace(kept), around.planes.roughness
    firm = _firm_surface(around, kept, smooth_links(around, kept) & unbroken, cluster_sizes)
    count, labels = around.clusters(_off_surface(around, kept & ~firm, firm, _flush(around, kept)))
    sizes = count_by(labels, count)
    rows = xp.flatnonzero(sizes[labels] >= _LEAST_SITES)
    if len(rows) == 0 or not firm.any():
        return xp.zeros(len(kept)), labels

    def mean(values: Array) -> Array:
        return mean_by(labels[rows], values[rows], count)

    stance = stance_on(around, firm, rows, labels[rows], count)
    upright = (1 - _UPRIGHT_IF_CLEAN + dirt * (_UPRIGHT_IF_CLEAN - _UPRIGHT)) / xp.maximum(1 - stance.steepness, TINY)
    # A plate that really stands there is scanned as cleanly as its base, and from both sides, so more densely.
    ragged = mean(roughness) / xp.maximum(1.5 * stance.base_roughness, 0.05)
    one_sided = mean(around.radii) / xp.maximum(0.5**0.5 * stance.base_radius, TINY)
    no_wire = mean(around.planes.breadth) / LINE_LIKE
    # At its foot a lump's normals are partly the base's, which would pass for a curl.
    clear = rows[firm[around.rows[rows]].mean(axis=1) < 0.25]
    flatness = xp.where(count_by(labels[clear], count) > 0, around.flatness(clear, labels[clear], count), 1)
    no_limb = any_of(flatness / _TUBE, mean(roughness) / (1.25 * VOLUMETRIC))
    small = _LARGEST_SHARE * kept.sum() / xp.maximum(sizes, 1)
    no_plate = all_of(ragged + dirt, one_sided + dirt / 5)
    return all_of(upright, stance.height / _HEIGHT, no_plate, no_wire, no_limb, small)[labels], labels


def smooth_links(around: Neighbourhoods, kept: Array) -> Array:
    """Whether each site and neighbour are close together and lie in each other's tangent planes."""
    xp = namespace(kept)
    scales = xp.minimum(around.scales[:, None], around.scales.take(around.rows))
    heights = xp.maximum(around.heights, around.heights_over_others)
    return (around.distances < _TIGHT * scales) & (heights < _flush(around, kept) * scales)


def _flush(around: Neighbourhoods, kept: Array) -> Array:
    xp = namespace(kept)
    return xp.maximum(_FLUSH, _THICKNESSES * xp.median(around.planes.roughness[kept]))


def _firm_surface(around: Neighbourhoods, kept: Array, linked: Array, cluster_sizes: Array) -> Array:
    """The mask of sites in large pieces."""
    count, labels = around.clusters(kept, linked)
    sizes = count_by(labels, count)[labels]
    is_most_of_cluster = (sizes > _FIRM_OF_CLUSTER * cluster_sizes) & (sizes > _LEAST_SITES / 2)
    return kept & ((sizes > _FIRM_OF_ALL * kept.sum()) | is_most_of_cluster)


def _off_surface(around: Neighbourhoods, others: Array, firm: Array, flush: Array) -> Array:
    """The mask of `others` that are not flush with any firm neighbour."""
    xp = namespace(firm)
    rows = xp.flatnonzero(others)
    near = around.rows[rows]
    scales = xp.minimum(around.scales[rows][:, None], around.scales[near])
    is_flush = (around.heights_over_others[rows] < 1.2 * flush * scales) & (around.distances[rows] < scales)
    is_off = xp.zeros(len(firm), dtype=bool)
    is_off[rows] = ~(firm[near] & is_flush).any(axis=1)
    return is_off
