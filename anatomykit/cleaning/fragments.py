"""Stage 2: doubt each cluster that is no body, by how poorly it continues the surface."""

from anatomykit.cleaning.bodies import LEAST_FRAGMENT, Clusters
from anatomykit.cleaning.findings import all_of, any_of
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import TINY, VOLUMETRIC, vectors_at
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import argmin_by, mean_by, min_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.geometry.vectors import dot, unit

_PROBES_PER_CLUSTER = 100
_MOST_ROUNDS = 8
#: The sine of the steepest angle at which a gap still lies in a tangent plane.
_IN_PLANE = 0.5
#: A site faces across a gap if its surface's mass lies this far behind it, in radii.
_FACING = 0.3
#: The widest gap to a true fragment, in its own extents and at most one of the body's. A clean scan doubles it.
_REACH = 5.0
#: The body can hide most of a limb, so a large, smooth cluster that faces its rim may be this many times as far off.
_HIDDEN = 1.6
#: From this size, or up to this roughness, facing the surface's rim is enough. Others must also line up with it.
_SUBSTANTIAL, _SMOOTH = 100, 0.045
#: A smooth cluster of this size, and this share of the largest, is true surface wherever near the body it lies.
_AMPLE, _AMPLE_SHARE = 450, 0.03
#: A scan is in fragments from this many true ones. Mismatched ones are rougher than `_TIDY`.
_MANY, _TIDY = 3, 0.11
#: One less the flatness of a strip that bends through 100 degrees.
_CURL = 0.35
#: The flatness of a bowl whose rim slopes at 55 degrees.
_WRAPPED = 0.5


class _Nearest:
    """For each probe, the nearest of a growing set of sites."""

    def __init__(self, points: Array, probes: Array) -> None:
        xp = namespace(points)
        self._points, self._probes = points, points[probes]
        self.gaps, self.rows = xp.full(len(probes), xp.inf), xp.zeros_like(probes)

    def add(self, members: Array) -> None:
        xp = namespace(members)
        rows = xp.flatnonzero(members)
        if len(rows):
            gaps, nearest = NeighbourIndex(vectors_at(self._points, rows)).nearest(self._probes, slack=0.03)
            self.rows = xp.where(gaps < self.gaps, rows[nearest], self.rows)
            self.gaps = xp.minimum(gaps, self.gaps)

    @property
    def directions(self) -> Array:
        return unit(self._points[self.rows] - self._probes)


def doubt_fragments(around: Neighbourhoods, clusters: Clusters, progress: Progress) -> tuple[Array, Array]:
    """Each cluster's doubt, and the body that it is nearest to by way of the fragments that joined before it.

    A cluster with no doubt at all is a body.
    """
    xp, labels, count = namespace(around.points), clusters.labels, len(clusters.sizes)
    doubts, owners = xp.where(clusters.is_body, 0.0, xp.inf), xp.arange(count)
    is_open = ~clusters.is_body & (clusters.sizes >= LEAST_FRAGMENT)
    probes = _probes(clusters, is_open)
    if len(probes) == 0:
        return doubts, owners
    surface, rim, joined = _Nearest(around.points, probes), _Nearest(around.points, probes), clusters.is_body
    usual_roughness = xp.median(around.planes.roughness[joined[labels]])
    for turn in range(_MOST_ROUNDS):
        progress("Matching boundaries", turn / _MOST_ROUNDS)
        surface.add(joined[labels])
        rim.add(joined[labels] & around.on_rim)
        support = _support(around, clusters, probes, surface, rim, usual_roughness, (doubts <= 1).sum())
        doubts = xp.where(is_open, 1 / xp.maximum(support, TINY), doubts)
        nearest = xp.minimum(argmin_by(labels[probes], surface.gaps, count), len(probes) - 1)
        owners = xp.where(is_open, owners[labels[surface.rows[nearest]]], owners)
        joined = is_open & (doubts <= 1)
        is_open = is_open & ~joined
        if not joined.any():
            break
    is_specimen = is_open & _is_specimen(around, clusters, probes, usual_roughness)
    return xp.where(is_specimen, 0, doubts), xp.where(is_specimen, xp.arange(count), owners)


def _is_specimen(around: Neighbourhoods, clusters: Clusters, probes: Array, usual_roughness: Array) -> Array:
    """Whether each cluster is a smooth surface that wraps round, as one side of a second specimen does."""
    xp = namespace(probes)
    is_smooth = clusters.roughness < xp.maximum(_TIDY, 1.5 * usual_roughness).clip(0, VOLUMETRIC)
    wraps = around.flatness(probes, clusters.labels[probes], len(clusters.sizes)) < _WRAPPED
    return is_smooth & wraps & (clusters.sizes >= _SUBSTANTIAL)


def _probes(clusters: Clusters, chosen: Array) -> Array:
    """Sites spread over each of the chosen clusters."""
    xp = namespace(chosen)
    rows = xp.flatnonzero(chosen[clusters.labels])
    rows = rows[xp.argsort(clusters.labels[rows], kind="stable")]
    return rows[xp.arange(len(rows)) % (1 + clusters.sizes[clusters.labels[rows]] // _PROBES_PER_CLUSTER) == 0]


def _support(
    around: Neighbourhoods,
    clusters: Clusters,
    probes: Array,
    surface: _Nearest,
    rim: _Nearest,
    usual_roughness: Array,
    kept_count: Array,
) -> Array:
    """How well each cluster continues the surface. Every test is a ratio that passes from 1 up."""
    xp, labels, count = namespace(probes), clusters.labels[probes], len(clusters.sizes)
    sizes, roughness, spans = clusters.sizes, clusters.roughness, clusters.extents + clusters.radii

    def share(flags: Array) -> Array:
        return mean_by(labels, flags.astype(xp.float32), count)

    sheet_like = xp.maximum(VOLUMETRIC, 1.5 * usual_roughness) / roughness
    substantial = xp.maximum(xp.minimum(sizes / _SUBSTANTIAL, 1), _SMOOTH / roughness)
    alike = xp.minimum(xp.maximum(2.5 * usual_roughness, VOLUMETRIC / 2) / roughness + (sizes / _AMPLE) ** 2, 1)

    facing = 2 * xp.minimum(share(_faces(around, surface)), substantial**2)
    lined_up = 2 * share(_lines_up(around, probes, rim) & (rim.gaps < 0.6 * _REACH * spans[labels]))
    # Outliers come as clumps and as nearly flat sheets, and never curl like a finger or the inside of a mouth.
    curled = (1 - around.flatness(probes, labels, count)) / _CURL
    curled = all_of(curled, (0.9 * sheet_like) ** 4, 2 * sizes / _SUBSTANTIAL)
    ample = all_of(
        (1 + facing) * sizes / xp.maximum(_AMPLE_SHARE * sizes.max(), _AMPLE), 2 * usual_roughness / roughness
    )
    stretch = xp.maximum(2 - clusters.dirt, _HIDDEN * (all_of(ample, facing) > 1))
    reach = xp.minimum(_REACH * spans, (spans * clusters.is_body).max()) * stretch
    near = reach / xp.maximum(min_by(labels, surface.gaps, count), TINY)
    fits = any_of(alike * any_of(facing, lined_up), all_of(any_of(curled, ample), near / (1 + clusters.dirt / 2)))
    # Where a scan has no plain outliers and is in fragments throughout, another tidy one is true.
    lenient = all_of(_TIDY / roughness, (1 - clusters.dirt) / 0.6, kept_count / _MANY)
    # A densely sampled detail is cut off by its spacing alone, with no gap.
    embedded = share(surface.gaps < xp.maximum(around.scales[surface.rows], around.usual_radius)) / 0.6
    return any_of(all_of(any_of(fits, lenient), near, sheet_like**4), embedded)


def _faces(around: Neighbourhoods, nearest: _Nearest) -> Array:
    """Whether the surface ends at each probe's nearest site, on the side of the probe."""
    return dot(around.inward[nearest.rows], nearest.directions) > _FACING


def _lines_up(around: Neighbourhoods, probes: Array, rim: _Nearest) -> Array:
    """Whether the gap from each probe to the rim lies in the tangent planes at both its ends."""
    own, other = (abs(dot(rim.directions, around.planes.normals[rows])) for rows in (probes, rim.rows))
    return (own < _IN_PLANE) & (other < _IN_PLANE) & _faces(around, rim)
