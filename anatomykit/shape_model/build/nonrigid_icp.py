"""Non-rigid ICP of a template onto aligned bones, which come in batches along the first axis, in the unit frame."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import batches_of
from anatomykit.compute.fusion import fused
from anatomykit.compute.groups import sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.geometry.topology import boundary_edges, join_shapes
from anatomykit.geometry.vectors import cross, dot, length, unit
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.barycentric import BarycentricPoints
from anatomykit.shape_model.build.membrane import MembraneSmoother
from anatomykit.shape_model.frames import UnitFrame
from anatomykit.shape_model.kernels import (
    deformation_kernel,
    spread_along_x,
    squared_distance_blocks,
    squared_distances,
)
from anatomykit.shape_model.pose.whole import AlignedBone
from anatomykit.shape_model.surface_samples import sample_meshes

_NYSTROM_POINTS, _RANK, _TEMPLATE_SAMPLES = 300, 90, 2100
#: The low-rank stage's iterations: the robust loss's scale, the basis functions used, and the matches made each way.
_LOW_RANK_SCHEDULE = (
    (0.08, 15, 200), (0.06, 15, 200), (0.045, 30, 300), (0.033, 30, 300), (0.025, 50, 400), (0.018, 50, 400),
    (0.013, 60, 500), (0.008, 90, 700),
)  # fmt: skip
#: The fine stage's matchings: the stiffness of each move towards them, and whether matches also go target to template.
_FINE_SCHEDULE = (((4.0, 4.0), True), ((0.8,), True), ((0.8,), True), ((0.12, 0.12), False))
_SAMPLES_PER_VERTEX, _REVERSE_SAMPLES = 3, 2500
#: A vertex takes the best-facing of so many near samples. Any near one gives the same plane, so searches are loose.
_CHOICES, _SLACK, _REVERSE_SLACK = 3, 1.2, 1.5
#: A rim's samples, how many guide the low-rank stage each way, and the distance at which a match counts a quarter.
_RIM_SAMPLES, _RIM_MATCHES, _RIM_REACH = 600, 80, 0.04


class TargetSamples(NamedTuple):
    """Aligned bones as samples, (bones, samples, 3), in random order: with outward normals, and along any rims."""

    points: Array
    normals: Array
    smooth_normals: Array
    rims: Array | None


class Guides(NamedTuple):
    """Places on the template, (l,), that should reach each bone's `points`, (bones, l, 3), where `is_given`."""

    locations: BarycentricPoints
    points: Array
    is_given: Array


class NonRigidIcp:
    """Deforms one template onto any number of targets."""

    def __init__(self, template: Mesh) -> None:
        self._template, self._smoother = template, MembraneSmoother(template)
        points, faces = sample_surface(template, _TEMPLATE_SAMPLES, np.random.default_rng(1))
        self._basis, self._corners = (
            _low_rank_basis(template.vertices, points[:_NYSTROM_POINTS]),
            template.faces[faces].T,
        )
        self._corner_basis = self._basis[self._corners]
        self._sample_basis = self._corner_basis.mean(axis=0)
        self._rim = boundary_edges(template)[0]

    def sample_targets(self, bones: Sequence[AlignedBone], *, is_rough: bool = False) -> TargetSamples:
        count = max(0 if is_rough else _SAMPLES_PER_VERTEX * len(self._template.vertices), _REVERSE_SAMPLES)
        points, *normals = sample_meshes([bone.mesh for bone in bones], count, smooth=_REVERSE_SAMPLES)
        xp, frames = namespace(points), UnitFrame.stacked([bone.frame for bone in bones])
        rims = xp.stack([_sample_rim(bone.in_unit_frame()) for bone in bones]) if len(self._rim) else None
        axes = frames.axes.astype(np.float32)
        return TargetSamples(frames.to_unit(points), normals[0] @ axes, normals[1] @ axes, rims)

    def with_vertices(self, vertices: Array) -> "NonRigidIcp":
        """For the template in another shape. What is smooth on the one is smooth on the other."""
        other = copy.copy(self)
        other._template = self._template.moved(vertices)
        return other

    def deform_template(
        self, targets: TargetSamples, progress: Progress, guides: Guides | None = None, *, is_rough: bool = False
    ) -> Array:
        """The template's vertices on each target, (bones, n, 3). A rough answer stops short of the finest detail.

        A low-rank Gaussian-process deformation (Luethi et al., 2018) comes first, then free vertex moves of falling
        stiffness (after Amberg et al., 2007). Matches are point to plane, go both ways, and must agree in their
        normals, so that the two faces of a thin plate are not confused. Rims match rims.
        """
        shapes = self._template.vertices + self._basis @ self._fit_low_rank(targets, guides)
        gap = 8 * namespace(shapes).abs(targets.points).max()
        index = NeighbourIndex(spread_along_x(targets.points, gap).reshape(-1, 3))
        for stiffnesses, is_two_way in _FINE_SCHEDULE[: 1 if is_rough else None]:
            progress("Deforming the template", 0)
            shapes = shapes if guides is None else self._reach_guides(shapes, guides)
            normals = join_shapes(self._template.faces, shapes).vertex_normals
            matches = _match_planes(shapes, normals, targets, index, gap, is_two_way=is_two_way)
            for stiffness in stiffnesses:
                moves = matches.displacements(shapes)
                if targets.rims is not None:
                    offsets, weights = _match_rims(shapes[:, self._rim], targets.rims, _RIM_REACH)[1:]
                    moves[:, self._rim] += weights * (offsets - moves[:, self._rim])
                shapes = shapes + self._smoother(moves, stiffness)
        return shapes

    def _reach_guides(self, shapes: Array, guides: Guides) -> Array:
        """The smooth warp, by Gaussian-process regression, that takes the guided places almost to their points."""
        xp, vertices = namespace(shapes), self._template.vertices
        places = guides.locations.interpolate(vertices)
        misses = guides.points - guides.locations.interpolate(shapes.swapaxes(0, 1)).swapaxes(0, 1)
        noise = xp.where(guides.is_given, thresholds.GUIDE_SD**2, 1e3)[:, None] * xp.eye(len(places))
        weights = xp.linalg.solve(_guide_kernel(places, places) + noise, misses.astype(float))
        return shapes + _guide_kernel(vertices, places) @ weights.astype(np.float32)

    def _anchors(
        self, targets: TargetSamples, guides: Guides | None, weights: Array, ridge: Array
    ) -> list[tuple[Array, Array]]:
        """Point-to-point matches of landmarks and rims: their basis, (bones, a, rank), and offsets, both weighted.

        `ridge`, (bones, 1, 1), is a surface match's variance.
        """
        vertices, found = self._template.vertices, []
        if guides is not None:
            roots = guides.is_given[..., None] * ridge**0.5 / thresholds.GUIDE_SD
            offsets = guides.points - guides.locations.interpolate(vertices)
            found.append((roots * guides.locations.interpolate(self._basis), roots * offsets))
        if targets.rims is not None:
            rim = self._rim[:: len(self._rim) // _RIM_MATCHES + 1]
            moves, others = self._basis[rim] @ weights, targets.rims[:, :_RIM_MATCHES]
            _, offsets, forward = _match_rims(vertices[rim] + moves, targets.rims, 2 * _RIM_REACH)
            rows, _, back = _match_rims(others, vertices[rim] + moves, 2 * _RIM_REACH)
            forward, back = (thresholds.RIM_WEIGHT * forward) ** 0.5, (thresholds.RIM_WEIGHT * back) ** 0.5
            found.append((forward * self._basis[rim], forward * (moves + offsets)))
            found.append((back * self._basis[rim[rows]], back * (others - vertices[rim[rows]])))
        return [(basis.astype(np.float32), offsets.astype(np.float32)) for basis, offsets in found]

    def _fit_low_rank(self, targets: TargetSamples, guides: Guides | None) -> Array:
        """The basis functions' coefficients, (bones, rank, 3)."""
        xp, count = namespace(self._basis), len(targets.points)
        weights, bones = xp.zeros((count, self._basis.shape[1], 3), dtype=np.float32), xp.arange(count)[:, None]
        corners = self._template.vertices[self._corners]
        origins = corners.mean(axis=0)
        for step, (tolerance, rank, matches) in enumerate(_LOW_RANK_SCHEDULE):
            normal_length, pool = 0.04 * min(1, (tolerance / 0.05) ** 0.5), 3 * matches
            moves = self._corner_basis[:, None, :pool, :rank] @ weights[:, :rank]
            first, second, third = corners[:, None, :pool] + moves
            normals = unit(cross(second - first, third - first))
            source = xp.concatenate([(first + second + third) / 3, normal_length * normals], axis=2)
            target = xp.concatenate([targets.points[:, :pool], normal_length * targets.smooth_normals[:, :pool]], 2)
            third_of_pool = slice(step % 3 * matches, (step % 3 + 1) * matches)
            chosen = xp.broadcast_to(xp.arange(third_of_pool.start, third_of_pool.stop), (count, matches))
            source_rows = xp.concatenate([chosen, _nearest_rows(target[:, third_of_pool], source)], axis=1)
            target_rows = xp.concatenate([_nearest_rows(source[:, third_of_pool], target), chosen], axis=1)
            source, target = source[bones, source_rows], target[bones, target_rows]
            # Along the mean of both normals, two samples of one curved surface are level (Rusinkiewicz, 2019).
            normals = unit(source[..., 3:] + target[..., 3:])
            misses, agreement = dot(target[..., :3] - source[..., :3], normals), dot(source[..., 3:], target[..., 3:])
            roots = _match_roots(misses, agreement, tolerance**-2, 700 / matches)[..., None]
            basis, offsets = self._sample_basis[source_rows, :rank], target[..., :3] - origins[source_rows]
            # A poor fit's matches err together, so they are believed less than its residual alone would say.
            ridge = (dot(misses, misses) / (2 * matches * thresholds.TRUSTED_RESIDUAL))[:, None, None] ** 2
            anchors = self._anchors(targets, guides, weights, ridge)
            weights[:, :rank] = _solve_coefficients(basis * roots, offsets * roots, normals, anchors, ridge)
        return weights


@fused
def _match_roots(xp: Any, misses: Array, agreement: Array, precision: float, weight: float) -> Array:
    """The roots of the matches' weights under a Cauchy loss."""
    return xp.sqrt(xp.maximum(agreement, 0) * weight / (1 + misses * misses * precision))


class _PlaneMatches(NamedTuple):
    """Tangent planes, normal . x = offset, that vertices of the batch are drawn to. A vertex's `weights` sum to 1."""

    vertices: Array
    offsets: Array
    normals: Array
    weights: Array

    def displacements(self, shapes: Array) -> Array:
        vertices = shapes.reshape(-1, 3)
        distances = self.offsets - dot(namespace(shapes).take(vertices, self.vertices, axis=0), self.normals)
        moves = sum_by(self.vertices, self.normals * (distances * self.weights)[:, None], len(vertices))
        return moves.astype(np.float32).reshape(shapes.shape)


def _match_planes(
    shapes: Array, normals: Array, targets: TargetSamples, index: NeighbourIndex, gap: Array, *, is_two_way: bool
) -> _PlaneMatches:
    """`index` holds the targets' points, spread `gap` apart."""
    xp, count, normal_length = namespace(shapes), shapes.size // 3, thresholds.NORMAL_LENGTH
    vertices = spread_along_x(shapes, gap).reshape(-1, 3)
    target_points, target_normals = targets.points.reshape(-1, 3), targets.normals.reshape(-1, 3)
    distances, near = index.query(vertices, _CHOICES if is_two_way else 1, slack=_SLACK)
    mismatch = distances**2 - 2 * normal_length**2 * dot(xp.take(target_normals, near, axis=0), normals[:, None])
    sources = xp.arange(count)
    matched = near[sources, mismatch.argmin(axis=1)]
    if is_two_way:
        oriented = NeighbourIndex(xp.concatenate([vertices, normal_length * normals], axis=1))
        queries = [spread_along_x(targets.points[:, :_REVERSE_SAMPLES], gap), normal_length * targets.smooth_normals]
        nearest = oriented.nearest(xp.concatenate(queries, axis=2), slack=_REVERSE_SLACK)[1]
        rows = xp.arange(len(target_points)).reshape(len(shapes), -1)[:, :_REVERSE_SAMPLES]
        sources, matched = xp.concatenate([sources, nearest.ravel()]), xp.concatenate([matched, rows.ravel()])
    points, plane_normals = xp.take(target_points, matched, axis=0), xp.take(target_normals, matched, axis=0)
    agrees = (dot(xp.take(normals, sources, axis=0), plane_normals) > thresholds.MIN_NORMAL_COSINE).astype(np.float32)
    weights = agrees / xp.maximum(sum_by(sources, agrees, count), 1)[sources]
    return _PlaneMatches(sources, dot(points, plane_normals), plane_normals, weights)


def _guide_kernel(first: Array, second: Array) -> Array:
    """Exponential, since a smoother one overshoots between close landmarks that disagree."""
    xp, (sd, reach) = namespace(first), thresholds.GUIDE_KERNEL
    return sd**2 * xp.exp(-xp.sqrt(xp.maximum(squared_distances(first, second), 0)) / reach)


def _sample_rim(mesh: Mesh) -> Array:
    """Points at random along the boundary. Those of a mesh that has none are too far away to be matched."""
    xp, (tails, heads) = namespace(mesh.faces), boundary_edges(mesh)
    if len(tails) == 0:
        return xp.full((_RIM_SAMPLES, 3), 100, dtype=np.float32)
    random, sides = np.random.default_rng(0), mesh.vertices[heads] - mesh.vertices[tails]
    covered = xp.cumsum(length(sides))
    along, shares = xp.asarray(np.stack([random.permutation(_RIM_SAMPLES) / _RIM_SAMPLES, random.random(_RIM_SAMPLES)]))
    edges = xp.searchsorted(covered, along * covered[-1])
    return (mesh.vertices[tails[edges]] + shares[:, None] * sides[edges]).astype(np.float32)


def _match_rims(points: Array, others: Array, reach: float) -> tuple[Array, Array, Array]:
    """For a batch of points, the rows of the nearest others, the offsets to those, and robust weights."""
    rows = _nearest_rows(points, others)
    offsets = namespace(points).take_along_axis(others, rows[..., None], axis=1) - points
    return rows, offsets, (1 + dot(offsets, offsets)[..., None] / reach**2) ** -2


def _nearest_rows(queries: Array, points: Array) -> Array:
    """By brute force, which takes a whole batch of bones at once."""
    xp = namespace(points)
    # A query's own length is the same for all the points, so it is left out.
    columns = xp.concatenate([points.swapaxes(1, 2), -0.5 * dot(points, points)[:, None]], axis=1)
    rows = xp.concatenate([queries, xp.ones_like(queries[..., :1])], axis=2)
    batches = batches_of(queries, points.shape[0] * points.shape[1], axis=1, is_serial=True)
    return xp.concatenate([(rows[:, batch] @ columns).argmax(axis=2) for batch in batches], axis=1)


def _low_rank_basis(vertices: Array, centres: Array) -> Array:
    """The kernel's leading eigenfunctions by Nystrom's method, (n, rank), each of one standard deviation."""
    xp, kernel = namespace(vertices), deformation_kernel
    values, vectors = xp.linalg.eigh(kernel(squared_distances(centres, centres)))
    projection = vectors[:, ::-1][:, :_RANK] / values[::-1][:_RANK] ** 0.5
    return xp.concatenate([kernel(squared) @ projection for _, squared in squared_distance_blocks(vertices, centres)])


def _solve_coefficients(
    basis: Array, offsets: Array, normals: Array, anchors: list[tuple[Array, Array]], ridge: Array
) -> Array:
    """The maximum a posteriori coefficients, (bones, rank, 3), with which the basis makes up the matches' offsets."""
    xp, (bones, matches, rank) = namespace(basis), basis.shape
    design = (normals[..., None] * basis[:, :, None]).reshape(bones, matches, -1)
    isotropic = thresholds.TANGENTIAL_WEIGHT * (basis.swapaxes(1, 2) @ basis) + ridge * xp.eye(rank, dtype=np.float32)
    weighted = normals * dot(offsets, normals)[..., None] + thresholds.TANGENTIAL_WEIGHT * offsets
    right = weighted.swapaxes(1, 2) @ basis
    for held, held_offsets in anchors:
        isotropic += held[..., :rank].swapaxes(1, 2) @ held[..., :rank]
        right += held_offsets.swapaxes(1, 2) @ held[..., :rank]
    system = design.swapaxes(1, 2) @ design
    for start in range(0, 3 * rank, rank):
        system[:, start : start + rank, start : start + rank] += isotropic
    return xp.linalg.solve(system, right.reshape(bones, -1, 1)).reshape(bones, 3, rank).swapaxes(1, 2)
