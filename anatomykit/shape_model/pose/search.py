"""Finding where points lie on a shape, from any pose and on either side: multi-start point-to-plane ICP, in batches.

Everything is in the shape's unit frame. A pose whose rotation has determinant -1 puts the points on the other side.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import batches_of
from anatomykit.compute.fusion import fused
from anatomykit.geometry.icp import point_to_plane_step
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, rotations_by
from anatomykit.geometry.sampling import farthest_points
from anatomykit.geometry.vectors import dot, length
from anatomykit.geometry.vertex_grid import VertexGrid, voxel_downsample
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.kernels import squared_distances
from anatomykit.shape_model.pose import start_rotations

SEARCH_MODES = 12
_SCREENED_POINTS = 16
#: A point whose normal is at right angles to its match's counts as this much further off, in squared tolerances / 4.
_NORMAL_COST = 1.0
#: The most positions that are tried for the points' centre, their least spacing, and that of the patches' seeds.
_CENTRES, _CENTRE_SPACING, _SEED_SPACING = 40, 0.04, 0.13
#: The change of the first mode's score, mostly size, with which a good start is also tried smaller and larger.
_SIZE_STEP = 1.3


class _SearchRound(NamedTuple):
    """The most poses that are carried on, with how many points and modes, and the robust loss's scale at each step.

    None is carried on that costs `cutoff` more than the best. The best `resized` are also tried at other sizes.
    """

    poses: int
    cutoff: float
    points: int
    modes: int
    tolerances: tuple[float, ...]
    resized: int = 0


_PARTIAL_ROUNDS = (
    _SearchRound(1200, 8, 24, 0, (0.06, 0.04, 0.03)),
    _SearchRound(200, 20, 48, 3, (0.04, 0.03, 0.02, 0.015, 0.012)),
    _SearchRound(24, 40, 128, SEARCH_MODES, (0.02, 0.015, 0.012, 0.01, 0.008, 0.008), 3),
)
_WHOLE_ROUNDS = (
    _SearchRound(84, np.inf, 32, 0, (0.08, 0.05, 0.04)),
    _SearchRound(6, np.inf, 256, SEARCH_MODES, (0.04, 0.03, 0.02, 0.02, 0.015, 0.015)),
)


@dataclass(frozen=True, eq=False)
class PoseCandidates:
    """A batch of poses that take the points onto the shape, with mode scores in standard deviations, and costs."""

    poses: Rigid
    scores: Array
    costs: Array

    def __getitem__(self, index: Any) -> "PoseCandidates":
        return PoseCandidates(self.poses[index], self.scores[index], self.costs[index])

    @staticmethod
    def joined(batches: Sequence["PoseCandidates"]) -> "PoseCandidates":
        parts = ((each.poses.rotation, each.poses.translation, each.scores, each.costs) for each in batches)
        rotations, translations, *rest = map(namespace(batches[0].costs).concatenate, zip(*parts, strict=True))
        return PoseCandidates(Rigid(rotations, translations), *rest)

    @property
    def is_mirrored(self) -> Array:
        return namespace(self.costs).linalg.det(self.poses.rotation) < 0


class ShapePoseSearch:
    """`modes`, (n, 3, k), are the likeliest ways in which `shape` varies, each of one standard deviation."""

    def __init__(self, shape: Mesh, modes: Array, grid: VertexGrid | None = None) -> None:
        xp = namespace(modes)
        self._shape, self._modes = shape, xp.ascontiguousarray(modes)
        mode_jacobian = -(shape.vertex_normals[:, None] @ self._modes)[:, 0]
        #: For each vertex, down the rows: its position, its normal, and how each mode changes a point's residual there.
        self._planes = xp.concatenate([shape.vertices, shape.vertex_normals, mode_jacobian], axis=1).T.copy()
        self._grid = grid or VertexGrid(shape.vertices)
        # A point this far to the side of its nearest vertex is still over the surface.
        self._squared_slack = (1.2 * self._grid.cell) ** 2 + 1 / len(shape.vertices)
        self._damping = xp.asarray(np.diag(np.array([4.0] * 3 + [100.0] * 3 + [1.0] * modes.shape[2], np.float32)))

    def search_partial(self, points: Array, sides: tuple[int, ...]) -> PoseCandidates:
        """Screen a grid of rotations and centres, then improve ever fewer poses by ICP (Chen and Medioni, 1992).

        Parameters
        ----------
        points : (m, 3), in sizes and in random order. They may cover only a part of the shape.
        sides : holds 1 to try the shape as it is, and -1 to try its mirror image.

        Returns
        -------
        The best distinct poses, best first.
        """
        middle, rounds = points.mean(axis=0), list(_PARTIAL_ROUNDS)
        rotations = start_rotations.from_principal_axes(points, start_rotations.dense_rotations(), sides)
        centres = self._patch_centres(points - middle)
        costs = self._screen_poses(points[:_SCREENED_POINTS] - middle, rotations, centres).ravel()
        count = min(rounds[0].poses, int((costs < costs.min() + rounds[0].cutoff).sum()))
        best = namespace(points).argpartition(costs, count - 1)[:count]
        starts = Rigid.about(rotations[best % len(rotations)], middle, centres[best // len(rotations)])
        return self._run_rounds(points[None], starts[None], rounds)[0]

    def search_whole(self, points: Array, normals: Array, sides: tuple[int, ...]) -> PoseCandidates:
        """The best poses, (sets x sides, poses), for sets of points, (sets, m, 3), that lie all over the shape."""
        xp = namespace(points)
        rotations = start_rotations.from_principal_axes(points, start_rotations.polyhedral_rotations(), sides)
        sets, normals = (xp.repeat(each, len(sides), axis=0) for each in (points, normals))
        middles = sets.mean(axis=1, keepdims=True)
        starts = Rigid.about(rotations.reshape(len(sets), -1, 3, 3), middles, self._shape.centroid)
        return self._run_rounds(sets, starts, list(_WHOLE_ROUNDS), normals=normals)

    def refine_whole(self, points: Array, normals: Array, rotation: Array) -> PoseCandidates:
        """As `search_whole`, for one set of points and from one rotation about the origin."""
        start = Rigid(rotation.astype(np.float32), 0 * points[0])[None, None]
        rounds = [each._replace(points=_WHOLE_ROUNDS[-1].points) for each in _WHOLE_ROUNDS]
        return self._run_rounds(points[None], start, rounds, normals=normals[None])

    def search_from(self, points: Array, starts: Rigid) -> PoseCandidates:
        """As `search_partial`, from a batch of poses that are roughly right."""
        rounds = [each._replace(cutoff=np.inf) for each in _PARTIAL_ROUNDS[1:]]
        return self._run_rounds(points[None], starts[None], rounds)[0]

    def displacements(self, points: Array, candidates: PoseCandidates) -> Array:
        """How each candidate's shape departs from the mean at each of the points, (candidates, m, 3)."""
        posed = candidates.poses.apply(points).transpose(2, 0, 1)
        return self._mode_displacements(posed, self._modes, candidates.scores).transpose(1, 2, 0)

    def _screen_poses(self, offsets: Array, rotations: Array, centres: Array) -> Array:
        """The chamfer cost of the points, (centres, rotations), with no step taken."""
        rotated = rotations.transpose(1, 0, 2).reshape(-1, 3) @ offsets.T
        rotated = rotated.reshape(3, len(rotations), -1).transpose(0, 2, 1).copy()
        costs = [
            self._chamfer_costs[self._grid.cells(rotated[:, None] + centres[batch].T[:, :, None, None])].sum(axis=1)
            for batch in batches_of(centres, rotated.size // 3, is_serial=True)
        ]
        return namespace(rotations).concatenate(costs)

    def _run_rounds(
        self, sets: Array, starts: Rigid, rounds: list[_SearchRound], normals: Array | None = None
    ) -> PoseCandidates:
        """For several sets of points, (sets, m, 3), each with its own starts."""
        zeros = namespace(sets).zeros((*starts.translation.shape[:2], 1), dtype=np.float32)
        found = PoseCandidates(starts, zeros[..., :0], zeros[..., 0])
        for number, each in enumerate(rounds):
            found = _best_distinct_poses(found, sets, each.poses, each.cutoff) if number else found
            found = _add_other_sizes(found, each.resized) if each.resized else found
            found = self._run_icp(sets[:, : each.points], found, each, normals)
        return _best_distinct_poses(found, sets, rounds[-1].poses, np.inf)

    def _run_icp(
        self, sets: Array, start: PoseCandidates, schedule: _SearchRound, normals: Array | None
    ) -> PoseCandidates:
        """Gauss-Newton steps in pose and modes, on a Cauchy loss. Coordinates come first: (3, sets, poses, m)."""
        xp = namespace(sets)
        unknowns, middles = 6 + min(schedule.modes, self._modes.shape[2]), sets.mean(axis=1, keepdims=True)
        rotations, centres = start.poses.rotation, start.poses.apply(middles[:, None])[:, :, 0]
        # The gradient of the prior: none for the pose, and then the scores themselves.
        gradient = xp.zeros((*centres.shape[:2], unknowns), dtype=np.float32)
        scores, damping = gradient[..., 6:], self._damping[:unknowns, :unknowns]
        scores[..., : start.scores.shape[2]] = start.scores
        offsets, modes = (sets - middles).swapaxes(1, 2).copy(), self._modes[..., : schedule.modes].copy()
        for number, tolerance in enumerate((*schedule.tolerances, schedule.tolerances[-1])):
            arms = rotations.transpose(2, 0, 1, 3) @ offsets
            posed = arms + centres.transpose(2, 0, 1)[..., None]
            if schedule.modes:
                posed -= self._mode_displacements(posed, modes, scores)
            planes = xp.take(self._planes[:unknowns], self._grid.nearest_vertices(posed), axis=1)
            residuals, squared = _plane_residuals(0.25 / tolerance**2, self._squared_slack, *posed, *planes[:6])
            if normals is not None:
                turned = rotations.transpose(2, 0, 1, 3) @ normals[:, : sets.shape[1]].swapaxes(1, 2)
                # Unsigned, as a cell may hold either face of a thin plate.
                squared += _NORMAL_COST * (1 - (turned * planes[3:6]).sum(axis=0) ** 2)
            if number == len(schedule.tolerances):
                break
            step = point_to_plane_step(arms, planes[3:], residuals, tolerance**-2 / (1 + squared), damping, gradient)
            rotations, centres = rotations_by(step[..., :3]) @ rotations, centres + step[..., 3:6]
            scores += step[..., 6:]
        costs = 2.5 * xp.log1p(xp.minimum(squared, 6)).sum(axis=-1) + dot(scores, scores) / 2
        return PoseCandidates(Rigid.about(rotations, middles, centres), scores, costs)

    def _mode_displacements(self, posed: Array, modes: Array, scores: Array) -> Array:
        xp, nearest = namespace(posed), self._grid.nearest_vertices(posed)
        near = xp.take(modes, nearest, axis=0).reshape(*nearest.shape[:-1], -1, modes.shape[2])
        return xp.moveaxis((near @ scores[..., None]).reshape(*nearest.shape, 3), -1, 0)

    def _patch_centres(self, offsets: Array) -> Array:
        """Where the points' centre may lie: at that of the whole shape, or of a patch about as wide as they are."""
        xp, (samples, areas, centres) = namespace(offsets), self._patch_seeds
        radius, pool = 1.2 * xp.quantile(length(offsets), 0.85), []
        for _ in range(2):
            weights = (squared_distances(centres, samples) < xp.maximum(radius, 0.08) ** 2) * areas + 1e-12
            centres = weights @ samples / weights.sum(axis=1, keepdims=True)
            pool.append(centres)
        centres, spacing = xp.concatenate(pool), _CENTRE_SPACING
        centres = centres[farthest_points(centres, _CENTRES, spacing)]
        is_crowded = xp.tril(squared_distances(centres, centres) < spacing**2, -1).any(axis=1)
        return xp.concatenate([self._shape.centroid[None], centres[~is_crowded]])

    @functools.cached_property
    def _chamfer_costs(self) -> Array:
        return namespace(self._modes).log1p((self._grid.distances / 0.04) ** 2)

    @functools.cached_property
    def _patch_seeds(self) -> tuple[Array, Array, Array]:
        stride = max(len(self._shape.vertices) // 1000, 1)
        samples = self._shape.vertices[::stride].copy()
        return samples, self._shape.vertex_areas[::stride], samples[voxel_downsample(samples, _SEED_SPACING)[0]]


@fused
def _plane_residuals(xp: Any, precision: float, squared_slack: float, *coordinates: Array) -> tuple[Array, Array]:
    """Signed residuals, and scaled squared distances, from the coordinates of points, vertices and normals."""
    x, y, z = (coordinates[axis] - coordinates[3 + axis] for axis in range(3))
    residuals = x * coordinates[6] + y * coordinates[7] + z * coordinates[8]
    return residuals, precision * xp.maximum(residuals * residuals, x * x + y * y + z * z - squared_slack)


def _add_other_sizes(found: PoseCandidates, count: int) -> PoseCandidates:
    """A shape that reaches beyond the points does not shrink by itself, so the best also start from other sizes."""
    known = found.costs.shape[1]
    count = min(count, known)
    more = found[:, namespace(found.costs).asarray([*range(known), *range(count), *range(count)])]
    more.scores[:, known : known + count, :1] -= _SIZE_STEP
    more.scores[:, known + count :, :1] += _SIZE_STEP
    return more


def _best_distinct_poses(found: PoseCandidates, sets: Array, most: int, cutoff: float) -> PoseCandidates:
    """Each set's cheapest candidates that repeat no cheaper one. A set that has fewer than another is filled up."""
    xp = namespace(sets)
    rows, order = xp.arange(len(sets))[:, None], xp.argsort(found.costs, axis=1)[:, : 3 * most]
    costs, posed = found.costs[rows, order], found.poses[rows, order].apply(sets[:, None, :16])
    posed = posed.reshape(*order.shape, -1)
    is_near = squared_distances(posed, posed) < thresholds.SAME_POSE**2 * posed.shape[2] / 3
    is_kept = (is_near.argmax(axis=2) == xp.arange(order.shape[1])) & (costs <= costs[:, :1] + cutoff)
    count = min(int(is_kept.sum(axis=1).max()), most)
    return found[rows, order[rows, xp.argsort(~is_kept, axis=1, kind="stable")[:, :count]]]
