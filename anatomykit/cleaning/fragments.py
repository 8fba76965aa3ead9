"""Stage 2: doubt each cluster that is no body, by how poorly it continues the surface."""

from typing import NamedTuple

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
#: The widest gap to a true fragment, in its own spans and at most one of the body's. A clean scan doubles it.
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
#: A specimen can hide as much of itself as it is wide, which is this many of its spans.
_WIDTH = 2.0
#: Seen beyond what is hidden, a part has this many sites, and is this smooth or has less flatness than `_BENT`.
_GLIMPSE, _CRISP, _BENT = 30, 0.07, 0.7
#: A sparse part has between these multiples of the usual radius, and is smoother than a solid.
_SPARSE, _SPARSEST, _SOLID = 1.6, 10.0, 0.275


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


class _View(NamedTuple):
    """Each cluster's gap to the kept surface, and the shares of it that face the rim, line up with it, and touch."""

    gaps: Array
    facing: Array
    lined_up: Array
    touching: Array


def doubt_fragments(around: Neighbourhoods, clusters: Clusters, progress: Progress) -> tuple[Array, Array]:
    """Each cluster's doubt, and the body that it is nearest to by way of the fragments that joined before it.

    A kept cluster that is its own owner is a body.
    """
    xp, labels, count = namespace(around.points), clusters.labels, len(clusters.sizes)
    doubts, owners = xp.where(clusters.is_body, 0.0, xp.inf), xp.arange(count)
    is_open = ~clusters.is_body & (clusters.sizes >= LEAST_FRAGMENT)
    probes = _probes(clusters, is_open)
    if len(probes) == 0:
        return doubts, owners
    surface, rim, joined = _Nearest(around.points, probes), _Nearest(around.points, probes), clusters.is_body
    usual_roughness = xp.median(around.planes.roughness[joined[labels]])
    flatness = around.flatness(probes, labels[probes], count)
    for turn in range(_MOST_ROUNDS):
        progress("Matching boundaries", turn / _MOST_ROUNDS)
        surface.add(joined[labels])
        rim.add(joined[labels] & around.on_rim)
        view = _view(around, clusters, probes, surface, rim)
        support = _continues(clusters, view, flatness, usual_roughness, (doubts <= 1).sum())
        support = any_of(support, _differs_in_spacing(clusters, view, around.usual_radius))
        nearest = xp.minimum(argmin_by(labels[probes], surface.gaps, count), len(probes) - 1)
        owners = xp.where(is_open, owners[labels[surface.rows[nearest]]], owners)
        is_stuck = not (is_open & (support >= 1)).any()
        if is_stuck or turn == _MOST_ROUNDS - 1:
            standing = _stands_alone(clusters, view, flatness, usual_roughness)
            owners = xp.where(is_open & (standing >= 1) & (support < 1), xp.arange(count), owners)
            support = any_of(support, standing)
        doubts = xp.where(is_open, 1 / xp.maximum(support, TINY), doubts)
        joined = is_open & (doubts <= 1)
        is_open = is_open & ~joined
        if is_stuck and not joined.any():
            break
    return doubts, owners


def _probes(clusters: Clusters, chosen: Array) -> Array:
    """Sites spread over each of the chosen clusters."""
    xp = namespace(chosen)
    rows = xp.flatnonzero(chosen[clusters.labels])
    rows = rows[xp.argsort(clusters.labels[rows], kind="stable")]
    return rows[xp.arange(len(rows)) % (1 + clusters.sizes[clusters.labels[rows]] // _PROBES_PER_CLUSTER) == 0]


def _view(around: Neighbourhoods, clusters: Clusters, probes: Array, surface: _Nearest, rim: _Nearest) -> _View:
    xp, labels, count = namespace(probes), clusters.labels[probes], len(clusters.sizes)
    lined_up = _lines_up(around, probes, rim) & (rim.gaps < 0.6 * _REACH * clusters.spans[labels])
    touching = surface.gaps < xp.maximum(around.scales[surface.rows], around.usual_radius)
    shares = mean_by(labels, xp.stack([_faces(around, surface), lined_up, touching]).T.astype(xp.float32), count)
    return _View(xp.maximum(min_by(labels, surface.gaps, count), TINY), *shares.T)


def _continues(clusters: Clusters, view: _View, flatness: Array, usual_roughness: Array, kept_count: Array) -> Array:
    """How well each cluster continues the surface. Every test is a ratio that passes from 1 up."""
    xp, sizes, roughness = namespace(flatness), clusters.sizes, clusters.roughness
    sheet_like = xp.maximum(VOLUMETRIC, 1.5 * usual_roughness) / roughness
    substantial = xp.maximum(xp.minimum(sizes / _SUBSTANTIAL, 1), _SMOOTH / roughness)
    alike = xp.minimum(xp.maximum(2.5 * usual_roughness, VOLUMETRIC / 2) / roughness + (sizes / _AMPLE) ** 2, 1)

    facing = 2 * xp.minimum(view.facing, substantial**2)
    # Outliers come as clumps and as nearly flat sheets, and never curl like a finger or the inside of a mouth.
    curled = all_of((1 - flatness) / _CURL, (0.9 * sheet_like) ** 4, 2 * sizes / _SUBSTANTIAL)
    ample = all_of(
        (1 + facing) * sizes / xp.maximum(_AMPLE_SHARE * sizes.max(), _AMPLE), 2 * usual_roughness / roughness
    )
    stretch = xp.maximum(2 - clusters.dirt, _HIDDEN * (all_of(ample, facing) > 1))
    near = xp.minimum(_REACH * clusters.spans, clusters.body_span) * stretch / view.gaps
    matched = alike * any_of(facing, 2 * view.lined_up)
    fits = any_of(matched, all_of(any_of(curled, ample), near / (1 + clusters.dirt / 2)))
    # Where a scan has no plain outliers and is in fragments throughout, another tidy one is true.
    lenient = all_of(_TIDY / roughness, (1 - clusters.dirt) / 0.6, kept_count / _MANY)
    return all_of(any_of(fits, lenient), near, sheet_like**4)


def _differs_in_spacing(clusters: Clusters, view: _View, usual_radius: Array) -> Array:
    """How well each cluster passes for a part that only its spacing cuts off: a dense detail, or a sparse limb."""
    sizes, roughness, sparseness = clusters.sizes, clusters.roughness, clusters.radii / usual_radius
    sparse = all_of(sparseness / _SPARSE, _SPARSEST / sparseness, clusters.radii / view.gaps)
    # Both sides of a thin part share a sparse neighbourhood, which is then nearly as rough as haze.
    surface_like = any_of(_TIDY / roughness, all_of(2 * view.facing, _SOLID / roughness))
    return any_of(view.touching / 0.6, all_of(sparse, surface_like, sizes / (_AMPLE_SHARE * sizes.max())))


def _stands_alone(clusters: Clusters, view: _View, flatness: Array, usual_roughness: Array) -> Array:
    """How well each cluster passes for a body: one side of a second specimen, or a part whose root is hidden."""
    xp, sizes, roughness = namespace(flatness), clusters.sizes, clusters.roughness
    is_smooth = roughness < xp.maximum(_TIDY, 1.5 * usual_roughness).clip(0, VOLUMETRIC)
    is_specimen = is_smooth & (flatness < _WRAPPED) & (sizes >= _SUBSTANTIAL)

    crisp = (_TIDY + clusters.dirt * (_CRISP - _TIDY)) / roughness
    large = sizes / xp.maximum(_AMPLE_SHARE * sizes.max(), _SUBSTANTIAL)
    in_place = all_of(crisp, any_of(large, all_of(2 * view.facing, sizes / _GLIMPSE)))
    bent = all_of((1 - flatness) / (1 - _BENT), _TIDY / roughness, 2 * sizes / _SUBSTANTIAL)
    # A thin tube is as rough as a flattened clump, so it passes only where there are no plain outliers.
    tube = all_of(_WRAPPED / xp.maximum(flatness, TINY), VOLUMETRIC / roughness, sizes / _SUBSTANTIAL)
    tube = all_of(tube, (1 - clusters.dirt) / 0.6)
    reach = clusters.body_span * (_WIDTH + (1 - clusters.dirt) * (sizes >= _SUBSTANTIAL))
    return xp.where(is_specimen, xp.inf, all_of(any_of(in_place, bent, tube), reach / view.gaps))


def _faces(around: Neighbourhoods, nearest: _Nearest) -> Array:
    """Whether the surface ends at each probe's nearest site, on the side of the probe."""
    return dot(around.inward[nearest.rows], nearest.directions) > _FACING


def _lines_up(around: Neighbourhoods, probes: Array, rim: _Nearest) -> Array:
    """Whether the gap from each probe to the rim lies in the tangent planes at both its ends."""
    own, other = (abs(dot(rim.directions, around.planes.normals[rows])) for rows in (probes, rim.rows))
    return (own < _IN_PLANE) & (other < _IN_PLANE) & _faces(around, rim)
