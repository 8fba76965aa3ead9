"""Finding where points lie on a shape, from any pose and on either side, by descending from many starts at once.

Everything here is in the shape's `Frame`. A pose whose rotation has determinant -1 puts the points on the other side.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from anatomykit.compute.arrays import Array, download, namespace, ndimage_for
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import Rigid, principal_axes, rotations_by
from anatomykit.geometry.sampling import farthest_points
from anatomykit.geometry.vectors import dot, length
from anatomykit.shape_model.kernels import squared_distances
from anatomykit.shape_model.poses import rms_radius

_CELL, _MARGIN_CELLS = 1 / 75, 6
_TURNS, _SCREENED_POINTS = 500, 16
#: The most places that are tried for the points' centre, and the spacing at which there are enough.
_CENTRES, _CENTRE_SPACING = 40, 0.04
#: Poses that put the points within this RMS distance of each other are one answer.
SAME_POSE = 0.035
SEARCH_MODES = 12
#: Between these standard deviations of the first mode, a whole shape needs starts of its own size.
_RESIZED = (1.5, 8)


class Round(NamedTuple):
    """How many poses are carried on, with how many points and modes, and the tolerance at each step."""

    poses: int
    points: int
    modes: int
    tolerances: tuple[float, ...]


_ANYWHERE = (
    Round(1200, 24, 0, (0.06, 0.04, 0.03)),
    Round(200, 48, 3, (0.04, 0.03, 0.02, 0.015, 0.012)),
    Round(24, 128, SEARCH_MODES, (0.02, 0.015, 0.012, 0.01, 0.008, 0.008)),
)
_ON_WHOLE = (
    Round(84, 32, 0, (0.08, 0.05, 0.04)),
    Round(6, 256, SEARCH_MODES, (0.04, 0.03, 0.02, 0.02, 0.015, 0.015)),
)


@dataclass(frozen=True, eq=False)
class Candidates:
    """A batch of poses that take the points onto the shape, each with its weights of the modes and its cost."""

    poses: Rigid
    deviations: Array
    costs: Array

    def __getitem__(self, index: Array | int) -> "Candidates":
        return Candidates(self.poses[index], self.deviations[index], self.costs[index])

    def joined(self, other: "Candidates") -> "Candidates":
        parts = ((each.poses.rotation, each.poses.translation, each.deviations, each.costs) for each in (self, other))
        rotations, translations, *rest = map(namespace(self.costs).concatenate, zip(*parts, strict=True))
        return Candidates(Rigid(rotations, translations), *rest)

    @property
    def is_mirrored(self) -> Array:
        return namespace(self.costs).linalg.det(self.poses.rotation) < 0


class PoseSearch:
    """`modes`, (n, 3, k), are the likeliest ways in which `shape` varies, each of one standard deviation."""

    def __init__(self, shape: Mesh, modes: Array) -> None:
        xp = namespace(modes)
        self._shape, self._modes = shape, xp.ascontiguousarray(modes)
        self._planes = xp.ascontiguousarray(xp.concatenate([shape.vertices, shape.vertex_normals], axis=1).T)
        self._normal_modes = xp.einsum("vd,vdk->kv", shape.vertex_normals, self._modes).copy()
        # A point this far to the side of its nearest vertex is still over the surface.
        self._slack = (1.2 * _CELL) ** 2 + 1 / len(shape.vertices)
        self._low = shape.vertices.min(axis=0) - _MARGIN_CELLS * _CELL
        cells = ((shape.vertices - self._low) / _CELL).astype(np.int32)
        self._counts = [int(last) + _MARGIN_CELLS + 1 for last in download(cells.max(axis=0))]
        self._last_cells = (cells.max(axis=0)[:, None] + _MARGIN_CELLS).astype(np.float32)
        owners = xp.full(math.prod(self._counts), -1, dtype=np.int32)
        xp.maximum.at(owners, self._cells(shape.vertices.T), xp.arange(len(cells), dtype=np.int32))
        owners = owners.reshape(self._counts)
        gaps, nearest = ndimage_for(owners).distance_transform_edt(owners < 0, return_indices=True)
        self._nearest = owners[nearest[0], nearest[1], nearest[2]].ravel()
        self._remoteness = xp.log1p((gaps.ravel().astype(np.float32) * (_CELL / 0.04)) ** 2)

    def anywhere(self, points: Array, sides: tuple[int, ...], effort: int = 1) -> Candidates:
        """The best distinct poses, best first, of points in random order that may cover only a part of the shape.

        `sides` holds 1 to try the shape as it is, and -1 to try its mirror image. `effort` multiplies the poses tried.
        """
        xp = namespace(points)
        middle = points.mean(axis=0)
        turns, centres = self._turns(points, _even_turns(), sides), self._patch_centres(points - middle, effort)
        turned = turns @ (points[:_SCREENED_POINTS] - middle).T
        places = turned.transpose(1, 0, 2)[:, None] + centres.T[:, :, None, None]
        remoteness = self._remoteness[self._cells(places)].sum(axis=-1).ravel()
        rounds = tuple(step._replace(poses=effort * step.poses) for step in _ANYWHERE)
        order = xp.argpartition(remoteness, min(rounds[0].poses, len(remoteness) - 1))[: rounds[0].poses]
        starts = Rigid.about(turns[order % len(turns)], middle, centres[order // len(turns)])
        return self._narrow(points, starts, rounds)

    def on_whole(self, points: Array, sides: tuple[int, ...]) -> Candidates:
        """The same for points that are spread evenly over all of the shape."""
        turns = self._turns(points, _axis_turns(), sides)
        return self._narrow(points, Rigid.about(turns, points.mean(axis=0), self._shape.centroid), _ON_WHOLE)

    def resized(self, points: Array, sides: tuple[int, ...]) -> Candidates | None:
        """The same for points all over a shape that is much smaller or larger than the mean, if they could be."""
        xp, shape = namespace(points), self._shape
        radius = (shape.vertex_areas @ dot(shape.vertices, shape.vertices)) ** 0.5
        growth = shape.vertex_areas @ dot(shape.vertices, self._modes[:, :, 0]) / radius
        deviation = float((rms_radius(points) - radius) * growth / (growth**2 + 1e-12))
        if not _RESIZED[0] < abs(deviation) < _RESIZED[1]:
            return None
        starts = Rigid.about(self._turns(points, _even_turns()[_TURNS:], sides), points.mean(axis=0), shape.centroid)
        deviations = xp.full((len(starts.rotation), 1), deviation, dtype=np.float32)
        return self._narrow(points, starts, (_ANYWHERE[1], _ANYWHERE[2]._replace(poses=4)), deviations)

    def from_poses(self, points: Array, starts: Rigid) -> Candidates:
        """The same from a batch of poses that are roughly right."""
        return self._narrow(points, starts, _ANYWHERE[1:])

    def displacements(self, points: Array, candidate: Candidates) -> Array:
        """How one candidate's shape departs from the mean at each of the points."""
        placed = candidate.poses.apply(points).T[:, None]
        return self._match(placed, candidate.deviations[None])[1][:, 0].T

    def _narrow(
        self, points: Array, starts: Rigid, rounds: tuple[Round, ...], deviations: Array | None = None
    ) -> Candidates:
        zeros = namespace(points).zeros((len(starts.rotation), 1), dtype=np.float32)
        found = Candidates(starts, zeros[:, :0] if deviations is None else deviations, zeros[:, 0])
        for number, step in enumerate(rounds):
            found = _distinct(found, points, step.poses) if number else found
            found = self._descend(points[: step.points], found, step)
        return _distinct(found, points, rounds[-1].poses)

    def _descend(self, points: Array, start: Candidates, step: Round) -> Candidates:
        """Robust point-to-plane Gauss-Newton steps in pose and modes. Coordinates come first: (3, poses, points)."""
        xp = namespace(points)
        count, middle = min(step.modes, self._modes.shape[2]), points.mean(axis=0)
        rotations, centres = start.poses.rotation, start.poses.apply(middle[None])[:, 0]
        deviations = xp.pad(start.deviations, ((0, 0), (0, count - start.deviations.shape[1])))
        damping = xp.diag(xp.asarray(np.array([4.0] * 3 + [100.0] * 3 + [1.0] * count, np.float32)))
        offsets = xp.ascontiguousarray((points - middle).T)
        for number, tolerance in enumerate((*step.tolerances, step.tolerances[-1])):
            x, y, z = arms = (rotations.transpose(1, 0, 2).reshape(-1, 3) @ offsets).reshape(3, len(centres), -1)
            placed = arms + centres.T[:, :, None]
            nearest, shifts = self._match(placed, deviations)
            planes = xp.take(self._planes, nearest, axis=1)
            gaps, normals = placed - shifts - planes[:3], planes[3:]
            heights = (gaps * normals).sum(axis=0)
            misses = xp.maximum(heights**2, (gaps * gaps).sum(axis=0) - self._slack) / (4 * tolerance**2)
            if number == len(step.tolerances):
                break
            nx, ny, nz = normals
            turning = xp.stack([y * nz - z * ny, z * nx - x * nz, x * ny - y * nx])
            shaping = -xp.take(self._normal_modes[:count], nearest, axis=1)
            slopes = xp.concatenate([turning, normals, shaping, heights[None]])
            products = (slopes[:-1] / ((1 + misses) * tolerance**2)).transpose(1, 0, 2) @ slopes.transpose(1, 2, 0)
            products[:, 6:, -1] += deviations
            change = -xp.linalg.solve(products[:, :, :-1] + damping, products[:, :, -1:])[..., 0]
            rotations, centres = rotations_by(change[:, :3]) @ rotations, centres + change[:, 3:6]
            deviations = deviations + change[:, 6:]
        costs = 2.5 * xp.log1p(xp.minimum(misses, 6)).sum(axis=1) + dot(deviations, deviations) / 2
        return Candidates(Rigid.about(rotations, middle, centres), deviations, costs)

    def _match(self, placed: Array, deviations: Array) -> tuple[Array, Array]:
        """The nearest vertex to each point, and how far the modes move the surface there."""
        xp = namespace(placed)
        nearest, count = self._nearest[self._cells(placed)], deviations.shape[1]
        if count == 0:
            return nearest, xp.zeros_like(placed[:, :1, :1])
        modes = xp.take(self._modes, nearest, axis=0).reshape(len(nearest), -1, self._modes.shape[2])[:, :, :count]
        shifts = (modes @ deviations[:, :, None]).reshape(*nearest.shape, 3).transpose(2, 0, 1)
        return self._nearest[self._cells(placed - shifts)], shifts

    def _cells(self, places: Array) -> Array:
        xp, steps = namespace(places), places.reshape(3, -1) - self._low[:, None]
        steps *= 1 / _CELL
        x, y, z = xp.clip(steps, 0, self._last_cells, out=steps).astype(np.int32).reshape(places.shape)
        return (x * self._counts[1] + y) * self._counts[2] + z

    def _patch_centres(self, offsets: Array, effort: int) -> Array:
        """Where the points' centre may lie: at that of the whole shape, or of a patch about as wide as they are."""
        xp = namespace(offsets)
        sites, areas, anchors = self._sites
        radius, centres, pool = 1.2 * xp.quantile(length(offsets), 0.85), anchors, []
        for _ in range(2):
            weights = (squared_distances(centres, sites) < xp.maximum(radius, 0.08) ** 2) * areas + 1e-12
            centres = weights @ sites / weights.sum(axis=1, keepdims=True)
            pool.append(centres)
        centres = xp.concatenate(pool)
        centres = centres[farthest_points(centres, _CENTRES * effort)]
        is_crowded = xp.tril(squared_distances(centres, centres) < _CENTRE_SPACING**2 / effort, -1).any(axis=1)
        return xp.concatenate([self._shape.centroid[None], centres[~is_crowded]])

    @functools.cached_property
    def _sites(self) -> tuple[Array, Array, Array]:
        stride = max(len(self._shape.vertices) // 1000, 1)
        sites = self._shape.vertices[::stride].copy()
        return sites, self._shape.vertex_areas[::stride], sites[farthest_points(sites, 80)]

    @staticmethod
    def _turns(points: Array, turns: Array, sides: tuple[int, ...]) -> Array:
        """The turns, counted from the points' own axes, so that the pose they came in changes nothing."""
        signed = np.concatenate([turns * [1, 1, side] for side in sides]).astype(np.float32)
        return namespace(points).asarray(signed) @ principal_axes(points).T


def _distinct(found: Candidates, points: Array, count: int) -> Candidates:
    """The cheapest candidates, without those that repeat a cheaper one."""
    xp = namespace(points)
    found = found[xp.argsort(found.costs)[: 3 * count]]
    places = found.poses.apply(points[:16]).reshape(len(found.costs), -1)
    is_near = squared_distances(places, places) < SAME_POSE**2 * places.shape[1] / 3
    return found[xp.flatnonzero(is_near.argmax(axis=1) == xp.arange(len(places)))[:count]]


@functools.cache
def _axis_turns() -> Array:
    return np.concatenate([Rotation.create_group(group).as_matrix() for group in "OI"])


@functools.cache
def _even_turns() -> Array:
    """Turns spread over all directions (a super-Fibonacci spiral: Alexa, 2022), and more about the longest axis."""
    steps = np.arange(_TURNS) + 0.5
    inner, outer = np.sqrt(steps / _TURNS), np.sqrt(1 - steps / _TURNS)
    first, second = 2 * np.pi * steps / np.sqrt(2), 2 * np.pi * steps / 1.533751168755204
    spiral = np.column_stack(
        [inner * np.sin(first), inner * np.cos(first), outer * np.sin(second), outer * np.cos(second)]
    )
    rolls = [(roll, flip, 0) for roll in range(0, 360, 20) for flip in (0, 180)]
    return np.concatenate([Rotation.from_quat(spiral).as_matrix(), Rotation.from_euler("xyz", rolls, True).as_matrix()])
