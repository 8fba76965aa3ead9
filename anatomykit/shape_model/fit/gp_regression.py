"""Non-rigid ICP as robust Gaussian-process regression, jointly with the pose, in the model's unit frame."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.dense import whitener
from anatomykit.compute.threads import side_by_side
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.vectors import cross, dot, unit
from anatomykit.geometry.vertex_grid import VertexGrid
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.barycentric import BarycentricPoints
from anatomykit.shape_model.fit import noise_model
from anatomykit.shape_model.fit.covariance import PriorCovariance
from anatomykit.shape_model.fit.facing_index import FacingIndex
from anatomykit.shape_model.fit.state import FitState, ProbePoints, ShapePosterior
from anatomykit.shape_model.frames import UnitFrame
from anatomykit.shape_model.kernels import ROTATION_SD, TRANSLATION_SD
from anatomykit.shape_model.model import GaussianProcessPrior
from anatomykit.shape_model.pose.search import SEARCH_MODES, PoseCandidates, ShapePoseSearch


class SurfaceMatches(NamedTuple):
    """Each point's location on the mesh, its face and position on the mean, and the fitted surface's normal there.

    `squared_normal` is its distance along that normal. `squared_lateral` is above zero only beyond a boundary.
    """

    locations: BarycentricPoints
    faces: Array
    positions: Array
    normals: Array
    squared_normal: Array
    squared_lateral: Array


class _Equations(NamedTuple):
    """Each says that a position on the mean has moved by a distance along a direction, to meet a posed point."""

    corners: Array
    weights: Array
    positions: Array
    points: Array
    directions: Array
    distances: Array
    variances: Array


class GaussianProcessFitter:
    """A prior made ready for fitting, with its mean in the unit frame as `shape`. A live fit keeps it."""

    def __init__(self, prior: GaussianProcessPrior, faces: Array) -> None:
        mean = Mesh(prior.mean, faces)
        self.frame, self.roughness = UnitFrame.of(mean), prior.roughness
        noise = np.clip(thresholds.INITIAL_NOISE_MM / mean.size, *thresholds.INITIAL_NOISE_LIMITS)
        self._initial_noise_variance = float(noise) ** 2
        self.shape = self.frame.mesh_to_unit(mean)

        def covariance_and_modes() -> tuple[PriorCovariance, Array]:
            covariance = PriorCovariance(prior, self.frame.axes, self.shape.vertices)
            return covariance, covariance.leading_modes(SEARCH_MODES)

        (covariance, modes), grid, index = side_by_side(
            faces, covariance_and_modes, lambda: VertexGrid(self.shape.vertices), lambda: FacingIndex(self.shape)
        )
        self.covariance: PriorCovariance = covariance
        self.index: FacingIndex = index
        self.search = ShapePoseSearch(self.shape, modes, grid)

    def first_iteration(self, probed: ProbePoints, candidates: PoseCandidates, extra_noise: float) -> FitState:
        """`iterate`, for a batch of the search's poses. Points are weighted by how near the search left them."""
        displacements, pose = self.search.displacements(probed.points, candidates), candidates.poses
        local_scale = namespace(displacements).ones((len(displacements), 1))
        matches = self.match_points(pose.apply(probed.points), displacements, 0)
        squared = matches.squared_normal + matches.squared_lateral
        inliers = 1 / (1 + squared / thresholds.INITIAL_INLIER_DISTANCE**2) ** 2
        noise = self._initial_noise_variance * local_scale
        base = self.base_variance(probed, noise, extra_noise)
        return self._update_state(probed, pose, matches, noise, local_scale, inliers, base, base)

    def iterate(self, probed: ProbePoints, state: FitState, extra_noise: float = 0) -> FitState:
        """Match the points to the current surface, and condition the prior on them.

        This is the posterior model of Luethi et al. (2018), with point-to-plane observations and a linearised pose.
        It solves for one weight per point, not per mode, so the prior may have any rank. The noise, the inliers and
        the local scale are then estimated again.

        Parameters
        ----------
        probed : m points, in sizes.
        state : the last iteration's, for the same points.
        extra_noise : a standard deviation, in sizes, that keeps early matches from being believed. Those ignore the
            points' normals, which wait for `orient_normals`.
        """
        posed, facing = state.pose.apply(probed.points), None if extra_noise else probed.posed_normals(state.pose)
        matches = self.match_points(posed, state.displacements, state.normal_changes, facing)
        base = self.base_variance(probed, state.noise_variance, extra_noise)
        last = state.noise_variance, state.local_scale, state.inlier_probability, state.predictive_variance
        return self._update_state(probed, state.pose, matches, *last, base)

    def orient_normals(self, probed: ProbePoints, state: FitState) -> ProbePoints:
        """With the normals turned outward, or without them if the faces were wound both ways."""
        facing = probed.first(len(state.displacements)).posed_normals(state.pose)
        if facing is None or probed.normals is None:
            return probed
        matches = self.match_points(state.pose.apply(probed.points[: len(facing)]), state.displacements, 0)
        agreement = float(dot(matches.normals, facing).mean())
        is_usable = abs(agreement) > thresholds.MIN_NORMAL_COSINE
        return replace(probed, normals=math.copysign(1, agreement) * probed.normals if is_usable else None)

    def match_points(
        self, points: Array, displacements: Array, normal_changes: Array | float, facing: Array | None = None
    ) -> SurfaceMatches:
        """Where posed points lie on a surface that differs from the mean by about this much near each of them."""
        undeformed = points - displacements
        closest = self.index.closest(undeformed, facing)
        locations = BarycentricPoints(self.shape.faces[closest.faces], closest.weights)
        normals = unit(locations.interpolate(self.shape.vertex_normals) + normal_changes)
        squared = dot(undeformed - closest.points, normals) ** 2
        lateral = namespace(points).maximum(closest.distances**2 / 2 - squared, 0)
        return SurfaceMatches(locations, closest.faces, closest.points, normals, squared, lateral)

    def base_variance(self, probed: ProbePoints, noise_variance: Array, extra_noise: float = 0) -> Array:
        """The variance of an inlier's distance from a perfect fit. A given noise level overrules the estimate."""
        if probed.noise is not None:
            noise_variance = namespace(noise_variance).full_like(noise_variance, probed.noise**2)
        return noise_variance + (self.roughness**2 + extra_noise**2 + 1e-8)

    def mean_displacements(self, posterior: ShapePosterior, rows: Array | slice = slice(None)) -> Array:
        return self.covariance.displacements(rows, posterior.positions, posterior.dual_coefficients)

    def sample_vertices(self, posterior: ShapePosterior, count: int) -> tuple[Array, Array]:
        """About so many vertices from all over the mean, and their displacements."""
        rows = slice(None, None, max(len(self.shape.vertices) // count, 1))
        return self.shape.vertices[rows], self.mean_displacements(posterior, rows)

    def deformation_at(self, matches: SurfaceMatches, posterior: ShapePosterior, offset: float) -> tuple[Array, Array]:
        """The displacements, with the probe's offset, and the changes of normal at the matches."""
        xp, faces, (corners, weights) = namespace(matches.faces), matches.faces, matches.locations
        moves = self.mean_displacements(posterior, corners.reshape(*faces.shape[:-1], -1)).reshape(*corners.shape, 3)
        first, second, third = xp.moveaxis(self.shape.vertices[corners] + moves, -2, 0)
        normal_changes = unit(cross(second - first, third - first)) - self.shape.face_normals[faces]
        return (weights[..., None, :] @ moves)[..., 0, :] + offset * matches.normals, normal_changes

    def _update_state(
        self, probed: ProbePoints, pose: Rigid, matches: SurfaceMatches,
        noise: Array, local_scale: Array, inliers: Array, predictive: Array, base: Array,
    ) -> FitState:  # fmt: skip
        xp, count, points = namespace(inliers), len(probed.points), pose.apply(probed.points)
        variances = noise_model.observation_variances(base, inliers, predictive)
        distances = dot(points - matches.positions, matches.normals) - probed.offset
        equations = _Equations(*matches.locations, matches.positions, points, matches.normals, distances, variances)
        if probed.named is not None:
            pairs = zip(equations, self._landmark_equations(probed, pose), strict=True)
            equations = _Equations(*(xp.concatenate(pair, axis=points.ndim - 2) for pair in pairs))
        posterior, precisions, step, local_scale, cost = self._condition_prior(equations, local_scale)
        alpha, precisions = posterior.alpha[..., :count], precisions[..., :count]
        squared, predictive = noise_model.leave_one_out_residuals(
            alpha, precisions, variances, base, matches.squared_lateral
        )
        return FitState(
            step @ pose,
            *self.deformation_at(matches, posterior, probed.offset),
            noise_model.update_noise_variance(alpha, precisions, base, noise, self._initial_noise_variance),
            local_scale,
            noise_model.inlier_probabilities(squared, predictive, inliers),
            predictive,
            posterior,
            cost + thresholds.OUTLIER_COST * (count - inliers.sum(axis=-1)),
        )

    def _condition_prior(
        self, equations: _Equations, local_scale: Array
    ) -> tuple[ShapePosterior, Array, Rigid, Array, Array]:
        """The posterior, the diagonal of K^-1, the change of pose, the next local scale, and the cost."""
        corners, weights, positions, points, directions, distances, variances = equations
        xp, pivot = namespace(points), points.mean(axis=-2, keepdims=True)
        jacobian = self.covariance.jacobian(BarycentricPoints(corners, weights), directions)
        # In float64, since the global terms dwarf the noise.
        global_jacobian = self.covariance.global_jacobian(jacobian, points - pivot, directions).astype(np.float64)
        local = self.covariance.local(positions, jacobian, positions, jacobian)
        local *= local_scale[..., None].astype(np.float32)
        covariance = global_jacobian @ global_jacobian.swapaxes(-1, -2)
        covariance += local
        # The second term outweighs float32's rounding of the local covariance.
        _diagonal_view(covariance)[...] += variances + 1e-4 * _diagonal_view(local)
        root = whitener(covariance)
        whitened, whitened_global = (root @ distances[..., None].astype(np.float64))[..., 0], root @ global_jacobian
        alpha, precisions = (whitened[..., None, :] @ root)[..., 0, :], xp.einsum("...ij,...ij->...j", root, root)
        global_weights, mahalanobis = (alpha[..., None, :] @ global_jacobian)[..., 0, :], dot(whitened, whitened)
        change, centre = -global_weights[..., -6:].astype(np.float32), pivot[..., 0, :]
        rotation = rotations_by(ROTATION_SD * change[..., :3])
        step = Rigid.about(rotation, centre, centre + TRANSLATION_SD * change[..., 3:])
        dual_coefficients = alpha[..., None].astype(np.float32) * jacobian
        dual_coefficients[..., self.covariance.global_count :] *= local_scale[..., None].astype(np.float32)
        posterior = ShapePosterior(
            positions, jacobian, pivot, local_scale, root, whitened_global, alpha, dual_coefficients
        )
        # MacKay's fixed-point update of a variance component, as in `build/gp_prior.py`.
        quadratic = mahalanobis - dot(variances * alpha, alpha) - dot(global_weights, global_weights)
        trace = alpha.shape[-1] - dot(variances, precisions) - (whitened_global**2).sum(axis=(-2, -1))
        extra = thresholds.LOCAL_SCALE_PSEUDOCOUNT
        local_scale = (local_scale * quadratic[..., None] + extra) / (trace[..., None] + extra)
        cost = mahalanobis / 2 - xp.log(_diagonal_view(root)).sum(axis=-1)
        return posterior, precisions, step, local_scale, cost

    def _landmark_equations(self, probed: ProbePoints, pose: Rigid) -> _Equations:
        """A landmark fixes all three coordinates of its location, if loosely."""
        assert probed.landmarks is not None and probed.named is not None
        xp = namespace(probed.named)
        points = xp.repeat(pose.apply(probed.named), 3, axis=-2)
        corners, weights = (xp.broadcast_to(xp.repeat(each, 3, axis=0), points.shape) for each in probed.landmarks)
        axes = xp.broadcast_to(xp.tile(xp.eye(3, dtype=np.float32), (len(probed.named), 1)), points.shape)
        positions = BarycentricPoints(corners, weights).interpolate(self.shape.vertices)
        variances = xp.full(points.shape[:-1], thresholds.LANDMARK_SD**2)
        return _Equations(corners, weights, positions, points, axes, dot(points - positions, axes), variances)


def _diagonal_view(matrices: Array) -> Array:
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]
