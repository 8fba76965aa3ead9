"""Finding the organ: correlation with its mean appearance over places, turns, tilts and sizes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, download, fft_for, namespace, ndimage_for
from anatomykit.compute.batches import HOST_BATCH, each_batch
from anatomykit.compute.fusion import fused
from anatomykit.compute.progress import Progress
from anatomykit.geometry.image import Image, axis_aligned
from anatomykit.geometry.rigid import rotation_degrees, rotations_by
from anatomykit.shape_prior.cascade import Cascade
from anatomykit.shape_prior.lattice import blurs, corners_of, whole
from anatomykit.shape_prior.pose import Pose, cross, homogeneous, sampled_under

#: Cells to the organ's size, by dimension.
_ACROSS = {2: 12, 3: 6}
_PEAKS = 6
_REFINING_STEPS = 6


@dataclass(frozen=True)
class View:
    """How far round the mean shape an appearance reaches, in sizes, and its cell in those of a `relief`."""

    reach: float
    coarseness: float


#: The body round the organ tells left from right and gives the turn. The organ itself gives the centre and size.
FAR, NEAR = View(2.2, 1.6), View(0.8, 1.0)


def relief(scan: Image, size: float) -> Image:
    """The scan, coarse, with local mean 0 and contrast near 1, so that gain and field of view hardly matter."""
    coarse = whole(scan, np.full(scan.ndim, size / _ACROSS[scan.ndim]))
    [blurred] = blurs(coarse.voxels, 0.5 * size / coarse.spacing[None])
    detail = coarse.voxels - coarse.voxels.mean()
    detail -= blurred(detail)
    contrast = blurred(abs(detail))
    return coarse.with_voxels(_levelled(detail, contrast, contrast.mean()))


@fused
def _levelled(xp: Any, detail: Array, contrast: Array, usual_contrast: Array) -> Array:
    return xp.tanh(detail / (2 * contrast + (0.6 * usual_contrast + 1e-20)))


def from_afar(near: Image) -> Image:
    return whole(near, FAR.coarseness * near.spacing)


def surroundings(cascade: Cascade, view: View) -> Image:
    """The distance from the mean shape, in sizes, on the grid of an appearance."""
    xp, mean_shape, extent = namespace(cascade.mean_shape.voxels), cascade.mean_shape, cascade.extent
    step, low = view.coarseness / _ACROSS[mean_shape.ndim], extent.min(axis=0) - view.reach
    shape = tuple(np.ceil((extent.max(axis=0) + view.reach - low) / step + 1).astype(int)[::-1].tolist())
    near = mean_shape.resampled(axis_aligned(np.full(len(low), step), low), shape)
    is_outside = near.voxels > xp.maximum(near.voxels.min(), 0.1)
    beyond = ndimage_for(near.voxels).distance_transform_edt(is_outside) * step
    return near.with_voxels(xp.where(is_outside, xp.maximum(near.voxels, beyond), near.voxels).astype(xp.float32))


def seen_from(pose: Pose, image: Image, grid: Image) -> Array:
    return image.resampled(pose.matrix @ grid.affine, grid.voxels.shape, outside=0).voxels


def oddness(pose: Pose, usual_size: float) -> float:
    """What an unusual turn and size cost, in correlation."""
    turn = min(rotation_degrees(pose.rotation) / 40, 1.5)
    return 0.04 * turn**2 + 0.2 * float(np.log(pose.size / usual_size)) ** 2


class Search:
    """An appearance, whose `values` lie on the grid of `surroundings`. `sizes` are the least, usual and greatest."""

    def __init__(self, values: Array, distances: Image, view: View, sizes: Sequence[float]) -> None:
        xp, step, appearance = namespace(values), float(distances.spacing[0]), distances.with_voxels(values)
        weights = xp.clip(2 * (view.reach - distances.voxels), 0, 1) / (1 + xp.maximum(distances.voxels, 0) ** 2)
        self._sizes, self._dimension = sizes, appearance.ndim
        self._weighted = appearance.with_voxels(appearance.voxels * weights)
        used = xp.flatnonzero((weights > 0.05) & ((values != 0) | (distances.voxels < 0.3)))
        indices = xp.indices(values.shape, dtype=xp.float32).reshape(values.ndim, -1)[:, used]
        points, (self._values, self._weights) = (
            appearance.to_world(indices.T),
            (each.take(used) for each in (values, weights)),
        )
        self._points, self._strength = homogeneous(points), self._values**2 @ self._weights
        slopes = xp.stack([slope.take(used) for slope in xp.gradient(values, step)[::-1]], axis=1)
        growth = (slopes * points).sum(axis=1, keepdims=True)
        changes = xp.concatenate([slopes, growth, cross(points, slopes), self._values[:, None]], axis=1)
        weighted = changes.T * self._weights
        normal = download(weighted @ changes)
        damping = np.diag(np.diag(normal) * ([0.05] * (len(normal) - 1) + [0]) + 1e-9)
        self._solver = xp.asarray(np.linalg.inv(normal + damping)) @ weighted

    def peaks(self, image: Image, penalty: Callable[[Array], Array], progress: Progress) -> list[Pose]:
        """The best few rough poses on a `relief`. `penalty` is what each centre, (..., d), costs."""
        xp, (scores, which, starts) = namespace(image.voxels), self._scores(image, progress)
        places = image.to_world(xp.moveaxis(xp.indices(scores.shape, dtype=xp.float32), 0, -1))
        scores = scores - penalty(places)
        peaks = xp.flatnonzero(scores == ndimage_for(scores).maximum_filter(scores, size=3, mode="nearest"))
        peaks = peaks[xp.argsort(-scores.ravel()[peaks])[:_PEAKS]]
        centres, kinds = download((places.reshape(-1, image.ndim)[peaks].astype(float), which.ravel()[peaks]))
        return [
            Pose(centre, starts[kind].rotation, starts[kind].size) for centre, kind in zip(centres, kinds, strict=True)
        ]

    def correlations(self, image: Image, poses: Sequence[Pose]) -> list[float]:
        xp, seen = namespace(image.voxels), self._seen(image, poses)
        norms = xp.sqrt((seen * seen) @ self._weights * self._strength) + 1e-9
        return download(seen @ (self._values * self._weights) / norms).tolist()

    def refined(self, image: Image, poses: Sequence[Pose]) -> list[Pose]:
        """Gauss-Newton steps, with the slopes taken once, on the appearance."""
        dimension, (least, _, greatest) = self._dimension, self._sizes
        for _ in range(_REFINING_STEPS):
            solved = download(self._seen(image, poses) @ self._solver.T).astype(float)
            moves = np.clip(-solved[:, :-1] / np.maximum(solved[:, -1:], 0.5), -0.12, 0.12)
            poses = [
                Pose(
                    pose.centre + pose.size * pose.rotation @ move[:dimension],
                    pose.rotation @ turn,
                    float(np.clip(pose.size * np.exp(move[dimension]), least, greatest)),
                )
                for pose, move, turn in zip(poses, moves, rotations_by(moves[:, dimension + 1 :]), strict=True)
            ]
        return list(poses)

    def _seen(self, image: Image, poses: Sequence[Pose]) -> Array:
        return sampled_under(image, np.array([pose.matrix for pose in poses]), self._points, outside=0)

    def _scores(self, image: Image, progress: Progress) -> tuple[Array, Array, list[Pose]]:
        """At each place the best score among the starting poses, and which of them has it."""
        xp, fft, starts = namespace(image.voxels), fft_for(image.voxels), self._starts()
        corners = self._weighted.to_world(corners_of(np.zeros(image.ndim), np.array(self._weighted.voxels.shape) - 1))
        radii = np.ceil(np.abs(corners).max(axis=0)[::-1] * self._sizes[1] / image.spacing).astype(int)
        sides = [fft.next_fast_len(int(side), True) for side in np.maximum(image.voxels.shape, radii + 1) + radii]
        spectrum, axes = fft.rfftn(image.voxels, sides), tuple(range(1, image.ndim + 1))
        # The appearance is laid out backwards, which makes the product of the spectra a correlation.
        affine = image.affine @ np.diag([-1] * image.ndim + [1])
        affine[:-1, -1] = image.affine[:-1, :-1] @ radii
        box, placings = (
            tuple((2 * radii + 1).tolist()),
            np.array([np.linalg.solve(each.matrix, affine) for each in starts]),
        )
        cells = homogeneous(xp.indices(box, dtype=xp.float32).reshape(image.ndim, -1).T)
        kept = [slice(radius, radius + side) for radius, side in zip(radii.tolist(), image.voxels.shape, strict=True)]
        scale = xp.sqrt((image.voxels**2).mean() * self._weights.sum() * self._strength).astype(xp.float32) + 1e-9
        terms = [((self._sizes[1] / each.size) ** image.ndim, oddness(each, self._sizes[1])) for each in starts]
        gains, costs = xp.asarray(np.array(terms, np.float32).T.reshape(2, -1, *[1] * image.ndim))

        def best_of(some: slice) -> tuple[Array, Array]:
            turned = sampled_under(self._weighted, placings[some], cells, outside=0).reshape(-1, *box)
            scores = fft.irfftn(spectrum * fft.rfftn(turned, sides, axes), sides, axes)[:, *kept]
            scores = scores * (gains[some] / scale) - costs[some]
            return scores.max(axis=0), some.start + scores.argmax(axis=0)

        width = min(2 * math.prod(sides), HOST_BATCH // 2)
        (best, which), *others = each_batch(best_of, gains, width, "Searching for the organ", progress)
        for scores, kinds in others:
            which, best = xp.where(scores > best, kinds, which), xp.maximum(best, scores)
        return best, which, starts

    def _starts(self) -> list[Pose]:
        least, usual, greatest = self._sizes
        if self._dimension == 2:
            turns = np.arange(0, 360, 20.0)[:, None]
        else:
            turns = np.array(
                [(0, 0, angle) for angle in (0, -20, 20, -40, 40)] + [*(25 * np.eye(3)[:2]), *(-25 * np.eye(3)[:2])]
            )
        origin, rotations = np.zeros(self._dimension), rotations_by(np.radians(turns))
        resized = [Pose(origin, rotations[0], (usual * size) ** 0.5) for size in (least, greatest)]
        return [*(Pose(origin, rotation, usual) for rotation in rotations), *resized]
