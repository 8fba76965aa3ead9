"""Stage 2: doubt each cluster that is no body, by how poorly it continues the surface."""

from anatomykit.cleaning.bodies import LEAST_FRAGMENT, Clusters
from anatomykit.cleaning.evidence import REACH, View, continues, differs_in_spacing, stands_alone
from anatomykit.cleaning.findings import any_of
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import TINY, vectors_at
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
        support = continues(clusters, view, flatness, usual_roughness, (doubts <= 1).sum())
        support = any_of(support, differs_in_spacing(clusters, view, around.usual_radius))
        nearest = xp.minimum(argmin_by(labels[probes], surface.gaps, count), len(probes) - 1)
        owners = xp.where(is_open, owners[labels[surface.rows[nearest]]], owners)
        # A cluster becomes a body only once it cannot join one.
        is_stuck = not (is_open & (support >= 1)).any()
        if is_stuck or turn == _MOST_ROUNDS - 1:
            standing = stands_alone(clusters, view, flatness, usual_roughness)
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


def _view(around: Neighbourhoods, clusters: Clusters, probes: Array, surface: _Nearest, rim: _Nearest) -> View:
    xp, labels, count = namespace(probes), clusters.labels[probes], len(clusters.sizes)
    lined_up = _lines_up(around, probes, rim) & (rim.gaps < 0.6 * REACH * clusters.spans[labels])
    touching = surface.gaps < xp.maximum(around.scales[surface.rows], around.usual_radius)
    shares = mean_by(labels, xp.stack([_faces(around, surface), lined_up, touching]).T.astype(xp.float32), count)
    return View(xp.maximum(min_by(labels, surface.gaps, count), TINY), *shares.T)


def _faces(around: Neighbourhoods, nearest: _Nearest) -> Array:
    """Whether the surface ends at each probe's nearest site, on the side of the probe."""
    return dot(around.inward[nearest.rows], nearest.directions) > _FACING


def _lines_up(around: Neighbourhoods, probes: Array, rim: _Nearest) -> Array:
    """Whether the gap from each probe to the rim lies in the tangent planes at both its ends."""
    own, other = (abs(dot(rim.directions, around.planes.normals[rows])) for rows in (probes, rim.rows))
    return (own < _IN_PLANE) & (other < _IN_PLANE) & _faces(around, rim)
