"""Registering two images by their intensities: points are drawn from the source and interpolated in the target."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.errors import InputError
from anatomykit.geometry.image import Image
from anatomykit.geometry.resampling import blur_image
from anatomykit.geometry.rigid import Rigid
from anatomykit.registration import calibration, thresholds
from anatomykit.registration.metrics.interpolator import LinearInterpolator
from anatomykit.registration.metrics.local_correlation import LocalCorrelation
from anatomykit.registration.metrics.mutual_information import IntensityScale, MutualInformation
from anatomykit.registration.optimisers.bhhh import MetricOptimiser
from anatomykit.registration.poses import ScoredPoses, join_poses, octant_labels, pose_scores
from anatomykit.registration.preprocess.images import PreparedImage
from anatomykit.registration.preprocess.pyramid import downsample_to_side

_TOO_THIN = "the part that can be compared is too thin or scattered; widen its mask"


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """The two images at one resolution, and the scale of the target's intensities there."""

    source: LinearInterpolator
    target: LinearInterpolator
    scale: IntensityScale


class IntensityProblem:
    """A `RegistrationProblem` with three metrics: global and regional mutual information, and local correlation."""

    calibration, max_effort = calibration.INTENSITIES, thresholds.MAX_IMAGE_EFFORT

    def __init__(self, source: PreparedImage, target: PreparedImage) -> None:
        self._source, self._target = source, target
        self._xp, self._dimension = source.interpolator.xp, source.image.ndim
        self._like = source.image.voxels
        self.source, self.target = source.moments, target.moments
        self.tilt_points = source.grid_points(thresholds.TILT_POINTS), target.grid_points(thresholds.TILT_POINTS)
        self._voxel_side = max(side.image.voxel_volume ** (1 / self._dimension) for side in (source, target))
        self.samples = source.volume / self._voxel_side**self._dimension
        self._random = np.random.default_rng(0)

    @cached_property
    def coarse(self) -> MetricOptimiser:
        side = thresholds.COARSE_VOXEL * self.source.radius
        images = (blur_image(downsample_to_side(image, side), 0.7 * side) for image in self._middle_images)
        return self._information_optimiser(self._pyramid_level(*map(LinearInterpolator, images)), 400, bins=8)

    @cached_property
    def middle(self) -> MetricOptimiser:
        return self._information_optimiser(
            self._pyramid_level(*map(LinearInterpolator, self._middle_images)), 1500, bins=12
        )

    @cached_property
    def fine(self) -> MetricOptimiser:
        return self._information_optimiser(self._fine_level, 5000, bins=12, regional=True)

    def swap_roles(self) -> "IntensityProblem":
        return IntensityProblem(self._target, self._source)

    def log_scores(self, poses: Rigid) -> ScoredPoses:
        """The mean logarithm of the three metrics, since each alone can be fooled, less a cost for a small overlap."""
        similarities, overlap = self._similarities(poses)
        cost = thresholds.OVERLAP_POWER * np.log((overlap + thresholds.OVERLAP_SCALE) / (overlap + 1e-3))
        return ScoredPoses(poses, np.log(similarities + thresholds.METRIC_FLOOR).mean(axis=0) - cost, overlap)

    def refine_pose(self, pose: Rigid, progress: Progress) -> tuple[Rigid, float]:
        """The weighted mean of the three metrics' optima, and its variance in mm2 from their disagreement."""
        progress("Refining the pose", 0.0)
        similarities, overlap = self._similarities(pose)
        score = float(pose_scores(similarities.prod(axis=0) ** (1 / 3), overlap)[0])
        # The weaker the images' relation, the more points it takes to see it through their noise.
        weakness = 1 / max(score, 0.1) ** 2
        count = int(np.clip(thresholds.REFINEMENT_POINTS * weakness, *thresholds.REFINEMENT_POINT_RANGE))
        optimisers = (
            self._information_optimiser(self._fine_level, count, bins=48),
            self._information_optimiser(self._fine_level, count, bins=28, regional=True),
            self._correlation_optimiser(count // 10),
        )
        # The search has all but reached a strong relation's sharp optimum, and a weak one's is too flat for fine steps.
        voxel = self._voxel_side / self.source.radius
        schedule = thresholds.OptimiserSchedule(max(0.02, voxel / 4), 20, voxel / 50 * np.clip(weakness, 1, 9) ** 0.5)
        first_step = schedule.step * np.clip(weakness / 4, 0.25, 1)
        fits = map_on_cores(lambda each: each.optimise_with_scale(pose, first_step, schedule), optimisers, self._like)
        clarity = (fits[-1].similarity[0] / thresholds.CLEAR_CORRELATION).clip(0.55, 1) ** 2
        weights = np.array(
            [thresholds.GLOBAL_WEIGHT, thresholds.REGIONAL_WEIGHT, thresholds.CORRELATION_WEIGHT * clarity]
        )
        poses = join_poses(*(fit.poses for fit in fits))
        pose = self.source.mean_pose(poses, weights)
        variance = np.average(self.source.rms_distances(pose, poses)[0] ** 2, weights=weights)
        return pose, thresholds.SHARED_BIAS * float(variance)

    def _similarities(self, poses: Rigid) -> tuple[Array, Array]:
        """Each metric's value under each pose, (3, k), and the overlap, (k,)."""
        scored = [metric.score_poses(poses) for metric in (self.fine, *self._other_metrics)]
        return np.array([part.similarity for part in scored]).clip(0), scored[0].overlap

    @cached_property
    def _fine_level(self) -> PyramidLevel:
        return self._pyramid_level(self._source.interpolator, self._target.interpolator)

    @cached_property
    def _middle_images(self) -> list[Image]:
        side = thresholds.MIDDLE_VOXEL * self.source.radius
        return [downsample_to_side(prepared.image, side) for prepared in (self._source, self._target)]

    @cached_property
    def _other_metrics(self) -> tuple[MetricOptimiser, MetricOptimiser]:
        return self._information_optimiser(self._fine_level, 5000, bins=20), self._correlation_optimiser(800)

    def _pyramid_level(self, source: LinearInterpolator, target: LinearInterpolator) -> PyramidLevel:
        return PyramidLevel(source, target, IntensityScale(self._known_samples(self._target, target, 3000)[1]))

    def _known_samples(self, image: PreparedImage, level: LinearInterpolator, count: int) -> tuple[Array, Array]:
        """Those of `count` points of an image that are known at one of its resolutions, and their values."""
        points = image.sample_points(count, self._random)
        values = level.values_at(points)
        known = np.isfinite(values)
        if not known.any():
            raise InputError(_TOO_THIN, image.image.name)
        return points[known], values[known]

    def _information_optimiser(
        self, level: PyramidLevel, count: int, bins: int, regional: bool = False
    ) -> MetricOptimiser:
        """Mutual information at `count` points."""
        points, values = self._known_samples(self._source, level.source, count)
        regions = (octant_labels(points), 2**self._dimension) if regional else (0, 1)
        metric = MutualInformation(self._xp, values, level.scale, bins, *regions)
        return MetricOptimiser(points, self.source, level.target, metric)

    def _correlation_optimiser(self, count: int) -> MetricOptimiser:
        """Local correlation in `count` patches, on the source's stronger edges."""
        points, values = self._sample_patches(self._source, 3 * count)
        strongest = np.sort(np.argsort(-values.var(axis=0))[:count])
        metric = LocalCorrelation(self._xp, values.take(strongest, axis=1), self._target_noise)
        points = points[:, strongest].reshape(-1, self._dimension)
        return MetricOptimiser(points, self.source, self._target.interpolator, metric)

    def _sample_patches(self, image: PreparedImage, count: int) -> tuple[Array, Array]:
        """The points, (m, patches, d), and values, (m, patches), of those of `count` patches that are wholly known."""
        points = image.sample_points(count, self._random) + self._patch_offsets[:, None]
        values = image.interpolator.values_at(points)
        known = np.flatnonzero(np.isfinite(values).all(axis=0))
        if not len(known):
            raise InputError(_TOO_THIN, image.image.name)
        return points[:, known], values.take(known, axis=1)

    @cached_property
    def _patch_offsets(self) -> Array:
        corners = np.array(list(itertools.product((-1, 1), repeat=self._dimension)), float)
        if self._dimension == 2:
            corners = np.concatenate([corners, math.sqrt(2) * np.eye(2), -math.sqrt(2) * np.eye(2)])
        # A patch must fit in a thin slab, whose thickness is the root of 12 times its least variance.
        thickness = min(math.sqrt(12 * np.linalg.eigvalsh(side.covariance)[0]) for side in (self.source, self.target))
        return corners * min(max(0.8 * self._voxel_side, thresholds.PATCH_RADIUS * self.source.radius), thickness / 6)

    @cached_property
    def _target_noise(self) -> float:
        variances = self._sample_patches(self._target, 600)[1].var(axis=0)
        return float(np.median(variances) / 2 + 0.005 * variances.mean()) or 1.0
