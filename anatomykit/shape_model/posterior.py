"""The default fit from one starting pose: the paper's system, point-to-plane, jointly with the pose, under the prior.

It is solved for one weight per point instead of one per mode, so the prior may have any number of modes. Everything
here is in the model's `Frame`.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.dense import whitener
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import dot, unit
from anatomykit.shape_model.frames import Frame
from anatomykit.shape_model.kernels import POSE_FREEDOM, gaussian, leading_modes, pose_slopes, squared_distances
from anatomykit.shape_model.prior import Prior
from anatomykit.shape_model.search import SEARCH_MODES, PoseSearch
from anatomykit.shape_model.sites import Sites

#: A tracked probe's noise is assumed until the points show otherwise, within these shares of the size.
_USUAL_NOISE_MM, _USUAL_NOISE_LIMITS, _NOISE_GUESS_WEIGHT = 0.5, (0.001, 0.007), 4
#: How many points it takes to show that this person departs from the modes more or less than usual.
_NOVELTY_GUESS_WEIGHT = 15
#: The share of stray points that is assumed at first, how many points that guess is worth, and how far they lie.
_USUAL_STRAYS, _STRAY_GUESS_WEIGHT, _STRAY_RANGE = 0.02, 20, 0.12
#: The degrees of freedom of Student's t, which true points follow, as bones have spurs and pits.
_TAIL = 6
#: The least weight of a stray, and what each adds to the cost.
_LEAST_TRUST, _STRAY_COST = 1e-3, 1.5
#: Before any solve, a point is trusted by how near the search left it.
_FIRST_TOLERANCE = 0.012
#: How far a hand-placed landmark lies from its true place, along each axis.
LANDMARK_ERROR = 0.012
#: Vertex-point pairs worked on at once.
_PAIRS = 1 << 19


@dataclass(frozen=True, eq=False)
class Probing:
    """The points, and what is known of them. The points called `named` are at the model's sites `landmarks`."""

    points: Array
    offset: float
    noise: float | None
    named: Array | None = None
    landmarks: Sites | None = None

    def first(self, count: int) -> "Probing":
        return dataclasses.replace(self, points=self.points[:count])

    def unnamed(self) -> "Probing":
        return Probing(self.points, self.offset, self.noise)


@dataclass(frozen=True, eq=False)
class Solution:
    """A Gaussian process conditioned on heights at `places`, whose `slopes`, (m, c), are those of the prior's terms."""

    places: Array
    slopes: Array
    pose_slopes: Array
    pivot: Array
    novelty: Array
    whitener: Array
    pulls: Array

    def step(self) -> Rigid:
        """The change of pose that goes with it."""
        change = -(self.pulls @ self.pose_slopes).astype(np.float32)
        turn, shift = POSE_FREEDOM[0] * change[:3], POSE_FREEDOM[1] * change[3:]
        return Rigid.about(rotations_by(turn), self.pivot, self.pivot + shift)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`pose` takes the points to the model. At each point the surface is off the mean by `shifts`, and its normal by
    `tilts`. `trust` is the chance that the point is no stray, and `spread` the variance expected of its height.
    """

    pose: Rigid
    shifts: Array
    tilts: Array
    noise_variance: Array
    novelty: Array
    trust: Array | None = None
    spread: Array | None = None
    solution: Solution | None = None
    cost: Array | None = None
    #: Those of all the vertices, if there were so many points that they were needed anyway.
    moves: Array | None = None


class _Rows(NamedTuple):
    """Equations, each saying that a site has moved by a height along a direction, to meet a placed point."""

    corners: Array
    weights: Array
    placed: Array
    directions: Array
    heights: Array
    variances: Array


class Fitter:
    """A prior made ready for fitting. Making it is about as much work as one small fit, so a live fit keeps it."""

    def __init__(self, prior: Prior, faces: Array) -> None:
        mean = Mesh(prior.mean, faces)
        self.frame, self.roughness = Frame.of(mean), prior.roughness
        self._usual_noise = float(np.clip(_USUAL_NOISE_MM / mean.size, *_USUAL_NOISE_LIMITS))
        self.shape = self.frame.mesh_inward(mean)
        self.terms = self.frame.axes.T.astype(np.float32) @ prior.terms.astype(np.float32)
        (_, self.global_terms), *self.levels = prior.levels
        self.index = SurfaceIndex(self.shape.vertices, faces)
        self.search = PoseSearch(self.shape, leading_modes(self.terms[:, :, self.global_terms], SEARCH_MODES))

    def start(self, pose: Rigid, shifts: Array) -> Estimate:
        one = namespace(shifts).ones(())
        return Estimate(pose, shifts, 0 * shifts, self._usual_noise**2 * one, one)

    def refine(self, probing: Probing, estimate: Estimate, slack: float) -> Estimate:
        """One round of matching and solving. `slack` is extra noise, which keeps early matches from being believed."""
        xp, count = namespace(probing.points), len(probing.points)
        placed = estimate.pose.apply(probing.points)
        closest = self.index.closest(placed - estimate.shifts, exact=False)
        sites = Sites(self.shape.faces[closest.faces], closest.weights)
        normals = unit(sites.blend(self.shape.vertex_normals) + estimate.tilts)
        gaps = placed - estimate.shifts - closest.points
        # A point to the side of its match is beyond a border of the model.
        beside = xp.maximum(dot(gaps, gaps) / 2 - dot(gaps, normals) ** 2, 0)
        floor, trust, spread = self.height_variance(probing, estimate) + slack**2, estimate.trust, estimate.spread
        if trust is None or spread is None:
            trust, spread = 1 / (1 + (dot(gaps, normals) ** 2 + beside) / _FIRST_TOLERANCE**2) ** 2, floor
        variances = floor + (1 / xp.maximum(trust, _LEAST_TRUST) - 1) * spread
        rows = _Rows(*sites, placed, normals, dot(placed - closest.points, normals) - probing.offset, variances)
        if probing.named is not None:
            rows = _Rows(*map(xp.concatenate, zip(rows, self._landmark_rows(probing, estimate.pose), strict=True)))
        solution, cost = self._solve(rows, estimate.novelty)

        # Each point is judged by the fit to all the others, so that a supple surface cannot hide a stray one.
        precisions = xp.einsum("ij,ij->j", solution.whitener, solution.whitener)
        pulls, own = solution.pulls[:count], precisions[:count]
        spread = xp.maximum(1 / own - variances, 0) + floor
        shifts, tilts, moves = self._surface_at(sites, closest.faces, solution)
        return Estimate(
            pose=solution.step() @ estimate.pose,
            shifts=shifts + probing.offset * normals,
            tilts=tilts,
            noise_variance=self._noise_variance(pulls, own, floor, floor - estimate.noise_variance),
            novelty=self._novelty(solution, rows, precisions),
            trust=self.trust((pulls / own) ** 2 + beside, spread, trust),
            spread=spread,
            solution=solution,
            cost=cost + _STRAY_COST * (1 - trust).sum(),
            moves=moves,
        )

    def height_variance(self, probing: Probing, estimate: Estimate) -> Array:
        """The variance of a true point's height above a perfect fit."""
        given = None if probing.noise is None else namespace(probing.points).asarray(probing.noise**2)
        return (estimate.noise_variance if given is None else given) + self.roughness**2 + 1e-8

    def surface(self, estimate: Estimate) -> Mesh:
        assert estimate.solution is not None
        moves = self.displacements(estimate.solution) if estimate.moves is None else estimate.moves
        return self.shape.moved(self.shape.vertices + moves)

    def growth(self, estimate: Estimate) -> float:
        """How many times wider than the mean the fitted shape is."""
        assert estimate.solution is not None
        rows = namespace(self.terms).arange(0, len(self.terms), max(len(self.terms) // 100, 1))
        places = self.shape.vertices[rows]
        moved = places + self.displacements(estimate.solution, rows)
        return float(moved.var(axis=0).sum() / places.var(axis=0).sum()) ** 0.5

    def displacements(self, solution: Solution, rows: Array | None = None) -> Array:
        """How far the solution moves these vertices, or all of them."""
        xp = namespace(self.terms)
        terms, vertices = (
            (self.terms, self.shape.vertices) if rows is None else (self.terms[rows], self.shape.vertices[rows])
        )
        drives = solution.pulls[:, None] * solution.slopes
        fields = xp.empty((len(vertices), terms.shape[2]), dtype=np.float32)
        fields[:, self.global_terms] = drives[:, self.global_terms].sum(axis=0)
        drives = (drives * solution.novelty).astype(np.float32)
        for batch in batches(len(vertices), drives):
            squared = squared_distances(vertices[batch], solution.places)
            for reach, columns in self.levels:
                fields[batch, columns] = gaussian(squared, reach) @ drives[:, columns]
        return xp.einsum("vdc,vc->vd", terms, fields)

    def local_covariance(self, places: Array, slopes: Array, other_places: Array, other_slopes: Array) -> Array:
        """The covariance, (m, m'), that the local terms give two sets of heights."""
        xp = namespace(places)
        total = xp.zeros((len(places), len(other_places)), dtype=np.float32)
        for batch in batches(len(places), other_places):
            squared = squared_distances(places[batch], other_places)
            for reach, columns in self.levels:
                part = gaussian(squared, reach)
                part *= slopes[batch, columns] @ other_slopes[:, columns].T
                total[batch] += part
        return total

    def wide_slopes(self, slopes: Array, poses: Array) -> Array:
        """The slopes of all that acts on the whole bone at once, in float64, since they dwarf the noise."""
        return namespace(slopes).concatenate([slopes[:, self.global_terms], poses], axis=1).astype(np.float64)

    @staticmethod
    def trust(squared_misses: Array, spread: Array, before: Array) -> Array:
        """The chance that each point is on the bone, given how far it is from where it was expected."""
        xp = namespace(squared_misses)
        strays = ((1 - before).sum() + _STRAY_GUESS_WEIGHT * _USUAL_STRAYS) / (len(before) + _STRAY_GUESS_WEIGHT)
        on_bone = (1 - strays) * 0.383 / xp.sqrt(spread) * (1 + squared_misses / (_TAIL * spread)) ** (-(_TAIL + 1) / 2)
        return on_bone / (on_bone + strays / _STRAY_RANGE)

    def _solve(self, rows: _Rows, novelty: Array) -> tuple[Solution, Array]:
        """The solution, and the negative logarithm of its evidence."""
        xp, sites = namespace(rows.placed), Sites(rows.corners, rows.weights)
        places, pivot = sites.blend(self.shape.vertices), rows.placed.mean(axis=0)
        slopes = (rows.directions[:, None] @ sites.blend(self.terms))[:, 0]
        poses = pose_slopes(rows.placed - pivot, rows.directions)
        wide = self.wide_slopes(slopes, poses)
        covariance = wide @ wide.T
        local = self.local_covariance(places, slopes, places, slopes)
        covariance += local * novelty.astype(np.float32)
        diagonal = xp.arange(len(places))
        # The second term outweighs float32's rounding of the local covariance.
        covariance[diagonal, diagonal] += rows.variances + 1e-4 * novelty * local[diagonal, diagonal]
        root = whitener(covariance)
        whitened = root @ rows.heights.astype(np.float64)
        cost = whitened @ whitened / 2 - xp.log(root[diagonal, diagonal]).sum()
        return Solution(places, slopes, poses, pivot, novelty, root, whitened @ root), cost

    def _surface_at(self, sites: Sites, faces: Array, solution: Solution) -> tuple[Array, Array, Array | None]:
        """The shifts and tilts at the sites, and the moves of all vertices if the sites have most of them anyway."""
        corners = sites.corners
        all_moves = self.displacements(solution) if 2 * corners.size > len(self.terms) else None
        moves = self.displacements(solution, corners.ravel()) if all_moves is None else all_moves[corners]
        moves = moves.reshape(len(corners), 3, 3)
        first, second, third = (self.shape.vertices[corners] + moves).transpose(1, 0, 2)
        tilts = unit(namespace(moves).cross(second - first, third - first)) - self.shape.face_normals[faces]
        return (sites.weights[:, None] @ moves)[:, 0], tilts, all_moves

    def _noise_variance(self, pulls: Array, precisions: Array, floor: Array, not_noise: Array) -> Array:
        """The squared residuals over their degrees of freedom, less the part of `floor` that is `not_noise`."""
        freedom, guess = floor * precisions.sum(), _NOISE_GUESS_WEIGHT * self._usual_noise**2
        scatter = namespace(pulls).maximum(((floor * pulls) ** 2).sum() - not_noise * freedom, 0)
        return (scatter + guess) / (freedom + _NOISE_GUESS_WEIGHT)

    def _novelty(self, solution: Solution, rows: _Rows, precisions: Array) -> Array:
        """The likeliest factor on the local terms' variance, by the same fixed-point rule as in `widening`."""
        wide, pulls = self.wide_slopes(solution.slopes, solution.pose_slopes), solution.pulls
        explained = pulls @ rows.heights - rows.variances @ pulls**2 - ((pulls @ wide) ** 2).sum()
        expected = len(pulls) - rows.variances @ precisions - ((solution.whitener @ wide) ** 2).sum()
        return (solution.novelty * explained + _NOVELTY_GUESS_WEIGHT) / (expected + _NOVELTY_GUESS_WEIGHT)

    def _landmark_rows(self, probing: Probing, pose: Rigid) -> _Rows:
        """A landmark fixes all three coordinates of its site, if loosely."""
        assert probing.landmarks is not None and probing.named is not None
        xp = namespace(probing.named)
        sites = Sites(*(xp.repeat(values, 3, axis=0) for values in probing.landmarks))
        placed = xp.repeat(pose.apply(probing.named), 3, axis=0)
        axes = xp.tile(xp.eye(3, dtype=np.float32), (len(probing.named), 1))
        heights = dot(placed - sites.blend(self.shape.vertices), axes)
        return _Rows(*sites, placed, axes, heights, xp.full(len(placed), LANDMARK_ERROR**2))


def batches(count: int, others: Array) -> list[slice]:
    """Runs of rows small enough that their pairs with the others stay in a CPU's cache. A GPU takes far more."""
    step = max((_PAIRS << 6 if on_device(others) else _PAIRS >> 3) // len(others), 64)
    return [slice(start, start + step) for start in range(0, count, step)]
