"""Batches of poses, on the host: small steps from them, the distances between them, and even spreads of them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anatomykit.compute.arrays import Array, download
from anatomykit.geometry.rigid import Rigid, fit_rigid, principal_axes, rotations_by
from anatomykit.geometry.vectors import length
from anatomykit.registration.steps import Steps

#: The overlap at which a pose keeps about half of its agreement.
_SCANT_OVERLAP = 0.3


@dataclass(frozen=True, eq=False)
class Body:
    """What a pose moves, reduced to the mean, (d,), and the covariance, (d, d), of its points."""

    centre: Array
    spread: Array

    @classmethod
    def of(cls, points: Array) -> "Body":
        centre = points.mean(axis=0)
        return cls(*download((centre, (points - centre).T @ (points - centre) / len(points))))

    @cached_property
    def radius(self) -> float:
        return math.sqrt(float(self.spread.trace()))

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.centre, self.radius)

    def offsets(self, points: Array, dtype: type = float) -> Array:
        """Points, (n, d), as homogeneous columns about the centre, (d + 1, n)."""
        offsets: Array = np.ones((len(self.centre) + 1, len(points)), dtype)
        offsets[:-1] = points.T - self.centre[:, None]
        return offsets

    def matrices(self, poses: Rigid) -> Array:
        """The poses as matrices, (k, d, d + 1), that act on `offsets`."""
        centres = poses.rotation @ self.centre + poses.translation
        return np.concatenate([poses.rotation, centres[..., None]], axis=2)

    def poses(self, matrices: Array) -> Rigid:
        return Rigid.about(matrices[..., :-1], self.centre, matrices[..., -1])

    def stepped(self, poses: Rigid, steps: Array) -> Rigid:
        """The poses after `steps`, (k, p), in the body's own frame."""
        return self.poses(self.matrices(poses) @ self.steps.matrices(steps))

    def distances(self, first: Rigid, second: Rigid) -> Array:
        """The RMS distance between the body's points under each of one batch of poses and each of another."""
        turns = first.rotation[:, None] - second.rotation
        shifts = turns @ self.centre + first.translation[:, None] - second.translation
        return (((turns @ self.spread) * turns).sum(axis=(2, 3)).clip(0, None) + (shifts**2).sum(axis=2)) ** 0.5

    def blended(self, poses: Rigid, weights: Array) -> Rigid:
        """The pose, as a batch of one, that takes the body nearest to where the weighted `poses` do."""
        arms = np.eye(len(self.centre)) * self.radius
        corners = self.centre + np.concatenate([arms, -arms])
        return fit_rigid(corners, (poses.apply(corners) * (weights / weights.sum())[:, None, None]).sum(axis=0))[None]

    def best_apart(self, poses: Rigid, scores: Array, count: int, gap: float) -> Array:
        """The indices of the `count` best poses, in order. One within `gap` of a better one comes after all others."""
        order = np.argsort(-scores)[: 4 * count]
        repeats = np.tril(self.distances(poses[order], poses[order]) < gap, -1).any(axis=1)
        return order[np.argsort(repeats, kind="stable")[:count]]


@dataclass(frozen=True, eq=False)
class Peaks:
    """A batch of poses, with the agreement under each and the share of the points that it rests on."""

    poses: Rigid
    agreement: Array
    overlap: Array

    @property
    def scores(self) -> Array:
        return score_of(self.agreement, self.overlap)

    @property
    def best(self) -> Rigid:
        """The highest pose, as a batch of one."""
        return self.poses[self.scores.argmax(axis=0, keepdims=True)]

    def __add__(self, other: "Peaks") -> "Peaks":
        join = np.concatenate
        poses = joined(self.poses, other.poses)
        return Peaks(poses, join([self.agreement, other.agreement]), join([self.overlap, other.overlap]))


def score_of(agreement: Array, overlap: Array) -> Array:
    """Agreement alone would favour a lucky corner, and its sum over the overlap a wrong pose that overlaps more."""
    return agreement * (1 + _SCANT_OVERLAP) * overlap / (overlap + _SCANT_OVERLAP)


def zones_of(points: Array) -> Array:
    """Each point's zone, of 2 ** d, after halving the points along each of their main axes."""
    few = points[:: len(points) // 2000 | 1]
    axes = principal_axes(few).T
    beyond = axes @ points.T > np.sort(axes @ few.T)[:, len(few) // 2, None]
    return np.add.reduce([side.astype(int) << bit for bit, side in enumerate(beyond[::-1])])


def joined(*batches: Rigid) -> Rigid:
    join = np.concatenate
    return Rigid(join([batch.rotation for batch in batches]), join([batch.translation for batch in batches]))


def even_rotations(count: int, dimension: int) -> Array:
    """Rotations spread evenly over all there are, on the host. In 3D they follow Alexa's super-Fibonacci spiral."""
    ranks = np.arange(count) + 0.5
    if dimension == 2:
        return rotations_by(2 * math.pi * ranks[:, None] / count)
    inner, outer = np.sqrt(ranks / count), np.sqrt(1 - ranks / count)
    first, second = 2 * math.pi * ranks / math.sqrt(2), 2 * math.pi * ranks / 1.533751168755204
    axes = np.column_stack([inner * np.sin(first), inner * np.cos(first), outer * np.sin(second)])
    return rotations_by(axes * (2 * np.arccos(outer * np.cos(second)) / length(axes))[:, None])
