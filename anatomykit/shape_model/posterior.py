"""The default fit from one starting pose: the paper's system, point-to-plane, jointly with the pose, under the prior.

It is solved for one weight per point instead of one per mode, so the prior may have any number of modes. Everything
here is in the model's `Frame`. An estimate may be a batch, from several starting poses, along a leading axis.
"""

from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.dense import whitener
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import dot, unit
from anatomykit.shape_model.estimates import Estimate, Probing, Solution
from anatomykit.shape_model.frames import Frame
from anatomykit.shape_model.kernels import POSE_FREEDOM, pose_slopes
from anatomykit.shape_model.noise import left_out, noise_variance, row_variances, trust_in, usual_noise
from anatomykit.shape_model.prior import Prior
from anatomykit.shape_model.search import SEARCH_MODES, PoseSearch
from anatomykit.shape_model.sites import Sites
from anatomykit.shape_model.terms import Terms

#: How many points it takes to show that this person departs from the modes more or less than usual.
_NOVELTY_GUESS_WEIGHT = 15
#: What each stray adds to the cost.
_STRAY_COST = 1.5
#: Before any solve, a point is trusted by how near the search left it.
_FIRST_TOLERANCE = 0.012
#: How far a hand-placed landmark lies from its true place, along each axis.
LANDMARK_ERROR = 0.012


class Matches(NamedTuple):
    """Each point's site, its face and place on the mean, and the surface's normal there.

    `squared_heights` are over the surface. A point that is `beside` its match, also squared, is beyond a border.
    """

    sites: Sites
    faces: Array
    places: Array
    normals: Array
    squared_heights: Array
    beside: Array


class _Rows(NamedTuple):
    """Equations, each saying that a site has moved by a height along a direction, to meet a placed point."""

    corners: Array
    weights: Array
    places: Array
    placed: Array
    directions: Array
    heights: Array
    variances: Array


class _Solved(NamedTuple):
    """`pulls` are the rows' weights, `precisions` the inverse covariance's diagonal, and `step` the change of pose."""

    solution: Solution
    pulls: Array
    precisions: Array
    step: Rigid
    novelty: Array
    cost: Array


class Fitter:
    """A prior made ready for fitting. A live fit keeps it."""

    def __init__(self, prior: Prior, faces: Array) -> None:
        mean = Mesh(prior.mean, faces)
        self.frame, self.roughness = Frame.of(mean), prior.roughness
        self._usual_noise = usual_noise(mean.size)
        self.shape = self.frame.mesh_inward(mean)
        self.terms = Terms(prior, self.frame.axes, self.shape.vertices)
        self.index = SurfaceIndex(self.shape.vertices, faces)
        self.search = PoseSearch(self.shape, self.terms.leading(SEARCH_MODES))

    def start(self, pose: Rigid, shifts: Array) -> Estimate:
        one = namespace(shifts).ones((*shifts.shape[:-2], 1))
        return Estimate(pose, shifts, 0 * shifts, self._usual_noise**2 * one, one)

    def refine(self, probing: Probing, estimate: Estimate, slack: float = 0, *, is_last: bool = False) -> Estimate:
        """One round of matching and solving. `slack` is extra noise, which keeps early matches from being believed.

        The last round leaves the shifts and tilts as they were, since they serve only the next.
        """
        xp, count = namespace(probing.points), len(probing.points)
        placed = estimate.pose.apply(probing.points)
        sites, faces, places, normals, squared, beside = self.match(placed, estimate.shifts, estimate.tilts)
        floor, trust, spread = self.height_variance(probing, estimate, slack), estimate.trust, estimate.spread
        if trust is None or spread is None:
            trust, spread = 1 / (1 + (squared + beside) / _FIRST_TOLERANCE**2) ** 2, floor
        variances = row_variances(floor, trust, spread)
        rows = _Rows(*sites, places, placed, normals, dot(placed - places, normals) - probing.offset, variances)
        if probing.named is not None:
            pairs = zip(rows, self._landmark_rows(probing, estimate.pose), strict=True)
            rows = _Rows(*(xp.concatenate(pair, axis=placed.ndim - 2) for pair in pairs))
        solved = self._solve(rows, estimate.novelty)
        pulls, own = solved.pulls[..., :count], solved.precisions[..., :count]
        misses, spread = left_out(pulls, own, variances, floor, beside)
        shifts, tilts = estimate.shifts, estimate.tilts
        if not is_last:
            shifts, tilts = self.surface_at(sites, faces, solved.solution)
            shifts += probing.offset * normals
        return Estimate(
            pose=solved.step @ estimate.pose,
            shifts=shifts,
            tilts=tilts,
            noise_variance=noise_variance(pulls, own, floor, estimate.noise_variance, self._usual_noise),
            novelty=solved.novelty,
            trust=trust_in(misses, spread, trust),
            spread=spread,
            solution=solved.solution,
            cost=solved.cost + _STRAY_COST * (count - trust.sum(axis=-1)),
        )

    def match(self, placed: Array, shifts: Array, tilts: Array | float) -> Matches:
        """Where the points lie on a surface that is off the mean by about these shifts and tilts."""
        xp, aimed = namespace(placed), placed - shifts
        closest = self.index.closest(aimed, exact=False)
        sites = Sites(self.shape.faces[closest.faces], closest.weights)
        normals = unit(sites.blend(self.shape.vertex_normals) + tilts)
        squared = dot(aimed - closest.points, normals) ** 2
        beside = xp.maximum(closest.distances**2 / 2 - squared, 0)
        return Matches(sites, closest.faces, closest.points, normals, squared, beside)

    def height_variance(self, probing: Probing, estimate: Estimate, slack: float = 0) -> Array:
        """The variance of a true point's height above a perfect fit."""
        noise = estimate.noise_variance
        given = noise if probing.noise is None else namespace(noise).full_like(noise, probing.noise**2)
        return given + (self.roughness**2 + slack**2 + 1e-8)

    def surface(self, solution: Solution) -> Mesh:
        return self.shape.moved(self.shape.vertices + self.displacements(solution))

    def outline(self, solution: Solution, count: int) -> tuple[Array, Array]:
        """About so many vertices from all over the mean, and how far the solution moves them."""
        rows = slice(None, None, max(len(self.shape.vertices) // count, 1))
        return self.shape.vertices[rows], self.displacements(solution, rows)

    def displacements(self, solution: Solution, rows: Array | slice = slice(None)) -> Array:
        return self.terms.displacements(rows, solution.places, solution.drives)

    def surface_at(self, sites: Sites, faces: Array, solution: Solution) -> tuple[Array, Array]:
        """The shifts and tilts at the sites."""
        xp, corners = namespace(faces), sites.corners
        moves = self.displacements(solution, corners.reshape(*faces.shape[:-1], -1)).reshape(*corners.shape, 3)
        first, second, third = xp.moveaxis(self.shape.vertices[corners] + moves, -2, 0)
        tilts = unit(xp.cross(second - first, third - first)) - self.shape.face_normals[faces]
        return (sites.weights[..., None, :] @ moves)[..., 0, :], tilts

    def wide_slopes(self, slopes: Array, arms: Array, directions: Array) -> Array:
        """The slopes of all that acts on the whole bone at once: its terms, and then the pose about a pivot."""
        parts = slopes[..., : self.terms.whole_count], pose_slopes(arms, directions)
        return namespace(slopes).concatenate(parts, axis=-1)

    def _solve(self, rows: _Rows, novelty: Array) -> _Solved:
        """The cost is the negative logarithm of the evidence."""
        xp, pivot = namespace(rows.placed), rows.placed.mean(axis=-2, keepdims=True)
        slopes = self.terms.slopes_at(Sites(rows.corners, rows.weights), rows.directions)
        # In float64, since they dwarf the noise.
        wide = self.wide_slopes(slopes, rows.placed - pivot, rows.directions).astype(np.float64)
        local = self.terms.local_covariance(rows.places, slopes, rows.places, slopes)
        local *= novelty[..., None].astype(np.float32)
        covariance = wide @ wide.swapaxes(-1, -2)
        covariance += local
        # The second term outweighs float32's rounding of the local covariance.
        _diagonal(covariance)[...] += rows.variances + 1e-4 * _diagonal(local)
        root = whitener(covariance)
        whitened, wide_root = (root @ rows.heights[..., None].astype(np.float64))[..., 0], root @ wide
        pulls, precisions = (whitened[..., None, :] @ root)[..., 0, :], xp.einsum("...ij,...ij->...j", root, root)
        wide_pulls, energy = (pulls[..., None, :] @ wide)[..., 0, :], dot(whitened, whitened)
        change = -wide_pulls[..., -6:].astype(np.float32)
        centre = pivot[..., 0, :]
        step = Rigid.about(
            rotations_by(POSE_FREEDOM[0] * change[..., :3]), centre, centre + POSE_FREEDOM[1] * change[..., 3:]
        )
        drives = pulls[..., None].astype(np.float32) * slopes
        drives[..., self.terms.whole_count :] *= novelty[..., None].astype(np.float32)
        # The likeliest factor on the local terms' variance, by the same fixed-point rule as in `widening`.
        explained = energy - dot(rows.variances * pulls, pulls) - dot(wide_pulls, wide_pulls)
        expected = pulls.shape[-1] - dot(rows.variances, precisions) - (wide_root**2).sum(axis=(-2, -1))
        return _Solved(
            Solution(rows.places, slopes, pivot, novelty, root, wide_root, drives),
            pulls,
            precisions,
            step,
            (novelty * explained[..., None] + _NOVELTY_GUESS_WEIGHT) / (expected[..., None] + _NOVELTY_GUESS_WEIGHT),
            energy / 2 - xp.log(_diagonal(root)).sum(axis=-1),
        )

    def _landmark_rows(self, probing: Probing, pose: Rigid) -> _Rows:
        """A landmark fixes all three coordinates of its site, if loosely."""
        assert probing.landmarks is not None and probing.named is not None
        xp = namespace(probing.named)
        placed = xp.repeat(pose.apply(probing.named), 3, axis=-2)
        sites = Sites(*(xp.broadcast_to(xp.repeat(values, 3, axis=0), placed.shape) for values in probing.landmarks))
        axes = xp.broadcast_to(xp.tile(xp.eye(3, dtype=np.float32), (len(probing.named), 1)), placed.shape)
        places = sites.blend(self.shape.vertices)
        heights = dot(placed - places, axes)
        return _Rows(*sites, places, placed, axes, heights, xp.full(heights.shape, LANDMARK_ERROR**2))


def _diagonal(matrices: Array) -> Array:
    """A view that can be written to."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]
