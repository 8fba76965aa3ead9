"""Drawing a template onto a bone that has been placed on it: smoothly at first, then vertex by vertex.

Matches go both ways and heed the normals, so that the two faces of a thin plate are not confused.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.compute.sparse import sparse_solver
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.geometry.vectors import dot, unit
from anatomykit.shape_model.kernels import gaussian, squared_distances
from anatomykit.shape_model.topology import identity, laplacian

#: The smooth deformation's standard deviation at each reach, both as shares of the size.
_SMOOTH_TERMS = ((0.06, 0.8), (0.025, 0.2), (0.012, 0.07))
_CENTRES, _FUNCTIONS = 300, 90
#: The smooth stage's steps: the tolerance, the functions used, and the matches made each way.
_SMOOTH_STEPS = (
    (0.08, 15, 200), (0.06, 15, 200), (0.045, 30, 300), (0.033, 30, 300), (0.025, 50, 400), (0.018, 50, 400),
    (0.013, 60, 500), (0.01, 90, 600), (0.008, 90, 700),
)  # fmt: skip
_SMOOTH_SITES = 2100
#: The weight of a match along the surface, against that across it.
_TANGENTIAL = 0.1
#: The fine stage's matchings: the stiffness of each move towards them, and whether the bone's own samples pull too.
_FINE_STEPS = (((4.0, 4.0), True), ((0.8,), True), ((0.8,), True), ((0.12, 0.12), False))
_FINE_SITES_PER_VERTEX, _PULLING_SITES = 3, 2500
#: In the fine stage, opposite normals count as twice this distance.
_NORMAL_LENGTH = 0.012
_FACING = 0.3

#: For each stiffness, the function that smooths the moves of the vertices.
Smoothers: TypeAlias = dict[float, Callable[[Array], Array]]


class Target:
    """A placed bone as samples with outward normals, in random order."""

    def __init__(self, mesh: Mesh, vertex_count: int) -> None:
        count = max(_FINE_SITES_PER_VERTEX * vertex_count, _PULLING_SITES)
        self.points, faces = sample_surface(mesh, count, np.random.default_rng(0))
        self.normals = mesh.face_normals[faces]
        self.smooth_normals = unit(mesh.vertex_normals[mesh.faces[faces[:_PULLING_SITES]]].sum(axis=1))


class Registration:
    """Deforms one template, which lies in its `Frame`, onto any number of targets."""

    def __init__(self, template: Mesh) -> None:
        self._template = template
        points, faces = sample_surface(template, _SMOOTH_SITES, np.random.default_rng(1))
        self._basis = _smooth_basis(template.vertices, points[:_CENTRES])
        corners = template.faces[faces].T
        self._corners, self._corner_basis = template.vertices[corners], self._basis[corners]
        self._sites, self._site_basis = self._corners.mean(axis=0), self._corner_basis.mean(axis=0)

    def onto(self, target: Target, smoothers: Smoothers, progress: Progress, *, is_rough: bool = False) -> Array:
        """The template's vertices on the target. A rough answer stops short of the finest detail."""
        mesh = self._template.moved(self._template.vertices + self._basis @ self._smooth_stage(target)[0])
        index = NeighbourIndex(target.points)
        for stiffnesses, pulls in _FINE_STEPS[: 1 if is_rough else None]:
            progress("Deforming the template", 0)
            matches = _Matches.between(mesh, target, index, pulls)
            vertices = mesh.vertices
            for stiffness in stiffnesses:
                vertices = vertices + smoothers[stiffness](matches.moves(vertices))
            mesh = mesh.moved(vertices)
        return mesh.vertices

    def misfit(self, target: Target) -> float:
        """How much smooth deformation the target takes, and how much it still leaves."""
        return float(self._smooth_stage(target)[1])

    def _smooth_stage(self, target: Target) -> tuple[Array, Array]:
        """The weights of the basis, and their cost."""
        xp = namespace(self._basis)
        weights = xp.zeros((self._basis.shape[1], 3), dtype=np.float32)
        aims, aim_normals = target.points[:_SMOOTH_SITES], target.smooth_normals[:_SMOOTH_SITES]
        for step, (tolerance, functions, matches) in enumerate(_SMOOTH_STEPS):
            first, second, third = self._corners + self._corner_basis @ weights
            sites, normals = (first + second + third) / 3, unit(xp.cross(second - first, third - first))
            normal_length, pool = 0.04 * min(1, (tolerance / 0.05) ** 0.5), 3 * matches
            ours = xp.concatenate([sites, normal_length * normals], axis=1)[:pool]
            theirs = xp.concatenate([aims, normal_length * aim_normals], axis=1)[:pool]
            chosen = xp.arange(matches) + step % 3 * matches
            site = xp.concatenate([chosen, squared_distances(theirs[chosen], ours).argmin(axis=1)])
            aim = xp.concatenate([squared_distances(ours[chosen], theirs).argmin(axis=1), chosen])
            # Across the mean of both normals, two samples of one curved surface are level.
            across = unit(normals[site] + aim_normals[aim])
            trust = xp.maximum(dot(normals[site], aim_normals[aim]), 0) * (700 / matches)
            misses = (dot(aims[aim] - sites[site], across) / tolerance) ** 2
            trust /= tolerance**2 * (1 + misses)
            basis = self._site_basis[site, :functions]
            weights[:functions] = _solve_weights(basis, aims[aim] - self._sites[site], across, xp.sqrt(trust))
        return weights, (weights**2).sum() + xp.log1p(misses).sum()


class _Matches(NamedTuple):
    """Planes of the target that vertices are drawn to. `shares` sum to 1 for a vertex that has any."""

    vertices: Array
    points: Array
    normals: Array
    shares: Array

    @classmethod
    def between(cls, mesh: Mesh, target: Target, index: NeighbourIndex, pulls: bool) -> "_Matches":
        xp = namespace(mesh.vertices)
        vertices, normals = mesh.vertices, mesh.vertex_normals
        distances, near = index.query(vertices, 3 if pulls else 1, slack=0.5)
        mismatch = distances**2 - 2 * _NORMAL_LENGTH**2 * dot(target.normals[near], normals[:, None])
        ours = xp.arange(len(vertices))
        theirs = near[ours, mismatch.argmin(axis=1)]
        if pulls:
            oriented = NeighbourIndex(xp.concatenate([vertices, _NORMAL_LENGTH * normals], axis=1))
            pulling = xp.concatenate([target.points[:_PULLING_SITES], _NORMAL_LENGTH * target.smooth_normals], axis=1)
            ours = xp.concatenate([ours, oriented.nearest(pulling, slack=0.7)[1]])
            theirs = xp.concatenate([theirs, xp.arange(_PULLING_SITES)])
        is_facing = (dot(normals[ours], target.normals[theirs]) > _FACING).astype(np.float32)
        shares = is_facing / xp.maximum(sum_by(ours, is_facing, len(vertices)), 1)[ours]
        return cls(ours, target.points[theirs], target.normals[theirs], shares)

    def moves(self, vertices: Array) -> Array:
        heights = dot(self.points - vertices[self.vertices], self.normals) * self.shares
        return sum_by(self.vertices, self.normals * heights[:, None], len(vertices)).astype(np.float32)


def smoothers_for(mesh: Mesh) -> Smoothers:
    """They depend on the faces alone, so they serve the template in any shape."""
    bending = laplacian(mesh)
    bending = bending + 0.1 * (bending @ bending)
    stiffnesses = sorted({stiffness for steps, _ in _FINE_STEPS for stiffness in steps})
    solvers = map_on_cores(lambda each: sparse_solver(identity(mesh) + each * bending), stiffnesses, mesh.vertices)
    return dict(zip(stiffnesses, solvers, strict=True))


def _smooth_basis(vertices: Array, centres: Array) -> Array:
    """The leading eigenfunctions of the smooth terms' covariance, (n, functions), each of one standard deviation."""

    def covariance(points: Array) -> Array:
        squared = squared_distances(points, centres)
        first, *others = (deviation**2 * gaussian(squared, reach) for deviation, reach in _SMOOTH_TERMS)
        return sum(others, first)

    values, vectors = namespace(vertices).linalg.eigh(covariance(centres))
    return covariance(vertices) @ (vectors[:, ::-1][:, :_FUNCTIONS] / values[::-1][:_FUNCTIONS] ** 0.5)


def _solve_weights(basis: Array, offsets: Array, across: Array, root_trust: Array) -> Array:
    """The likeliest weights, (functions, 3), with which the basis, (matches, functions), makes up these offsets."""
    xp = namespace(basis)
    basis, offsets, count = basis * root_trust[:, None], offsets * root_trust[:, None], basis.shape[1]
    design = (across[:, :, None] * basis[:, None]).reshape(len(basis), -1)
    along = _TANGENTIAL * (basis.T @ basis) + xp.eye(count, dtype=np.float32)
    system = design.T @ design + xp.kron(xp.eye(3, dtype=np.float32), along)
    right = design.T @ dot(offsets, across) + _TANGENTIAL * (offsets.T @ basis).ravel()
    return xp.linalg.solve(system, right).reshape(3, count).T
