"""Aligning whole or cut surfaces with one reference surface by a similarity, on either side."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.topology import flip_faces
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.frames import UnitFrame
from anatomykit.shape_model.kernels import rms_radius
from anatomykit.shape_model.pose.search import PoseCandidates, ShapePoseSearch
from anatomykit.shape_model.surface_samples import sample_meshes

_SAMPLES, _REFERENCE_SAMPLES = 1000, 6000
#: So many of the search's best poses are scored with their normals, on so many points.
_RESCORED, _SCORED_POINTS = 3, 300


class AlignedBone(NamedTuple):
    """`frame` takes `mesh` onto the reference, in the reference's unit frame.

    `cost` is the mean squared distance that is left, with a difference of normals counted as a distance too.
    """

    mesh: Mesh
    frame: UnitFrame
    cost: float
    is_mirrored: bool

    def in_unit_frame(self) -> Mesh:
        return self.frame.mesh_to_unit(flip_faces(self.mesh) if self.is_mirrored else self.mesh)


class ReferenceBone:
    def __init__(self, mesh: Mesh) -> None:
        self.mesh, self.frame = mesh, UnitFrame.of(mesh)
        self.shape = self.frame.mesh_to_unit(mesh)
        self._radius = rms_radius(sample_meshes([self.shape], _SAMPLES).points[0])
        xp, vertices = namespace(mesh.vertices), self.shape.vertices[:, :, None]
        stretches = vertices * xp.eye(3, dtype=np.float32) * thresholds.ALIGNMENT_STRETCH_SD
        modes = xp.concatenate([vertices * thresholds.ALIGNMENT_SCALE_SD, stretches], axis=2)
        self._search = ShapePoseSearch(self.shape, modes)

    def align_meshes(
        self, meshes: Sequence[Mesh], sides: tuple[int, ...], *, are_whole: bool = True
    ) -> list[AlignedBone]:
        """Each mesh's best alignment for each side in turn: 1 as it is, and -1 for its mirror image.

        Meshes that may not be whole are also tried as parts, at about the reference's size.
        """
        xp = namespace(self.shape.vertices)
        samples, normals, _ = sample_meshes(meshes, _SAMPLES)
        centroids = samples.mean(axis=1)
        samples, cases = samples - centroids[:, None], list(itertools.product(meshes, sides))

        def scaled_to(sizes: Array) -> Array:
            return (samples / sizes[:, None, None]).astype(np.float32)

        def best_of(found: PoseCandidates, sizes: Array) -> list[AlignedBone]:
            per_case = (xp.repeat(each, len(sides), axis=0) for each in (samples, normals, centroids, sizes))
            return self._best_alignments(cases, found[:, :_RESCORED], *per_case)

        sizes = xp.sqrt(samples.var(axis=1).sum(axis=1)) / self._radius
        wholes = best_of(self._search.search_whole(scaled_to(sizes), normals, sides), sizes)
        if are_whole:
            return wholes
        sizes = xp.full(len(meshes), self.frame.size)
        each = [self._search.search_partial(points, (side,))[:1] for points in scaled_to(sizes) for side in sides]
        parts = best_of(PoseCandidates.joined(each)[:, None], sizes)
        return [min(pair, key=lambda bone: bone.cost) for pair in zip(parts, wholes, strict=True)]

    def align_from(self, start: AlignedBone) -> AlignedBone:
        """The nearest good alignment to a rough one."""
        xp, frame = namespace(self.shape.vertices), start.frame
        (samples,), (normals,), _ = sample_meshes([start.mesh], _SAMPLES)
        samples = samples - frame.centre
        found = self._search.refine_whole((samples / frame.size).astype(np.float32), normals, frame.axes.T)
        case = [(start.mesh, -1 if start.is_mirrored else 1)]
        return self._best_alignments(
            case, found, samples[None], normals[None], frame.centre[None], xp.full(1, frame.size)
        )[0]

    def align_mirror_image(self) -> AlignedBone:
        return self.align_meshes([self.mesh], (-1,))[0]

    def _best_alignments(
        self, cases: list[tuple[Mesh, int]], found: PoseCandidates,
        samples: Array, normals: Array, centroids: Array, sizes: Array,
    ) -> list[AlignedBone]:  # fmt: skip
        """Of each case's poses, (cases, poses), which were found for its centred samples over its size."""
        xp, axes = namespace(samples), found.poses.rotation.swapaxes(-1, -2).astype(np.float64)
        shifts = sizes[:, None, None] * (axes @ found.poses.translation[..., None])[..., 0]
        stretches = thresholds.ALIGNMENT_STRETCH_SD * found.scores[..., 1:]
        grown = sizes[:, None, None] * (1 + thresholds.ALIGNMENT_SCALE_SD * found.scores[..., :1] + stretches)
        posed = (samples[:, None, :_SCORED_POINTS] + shifts[:, :, None]) @ axes / grown[:, :, None]
        turned = thresholds.ALIGNMENT_NORMAL_LENGTH * normals[:, None, :_SCORED_POINTS] @ axes
        gaps = self._oriented.nearest(xp.concatenate([posed, turned], axis=-1).astype(np.float32), slack=0.3)[0]
        grown, costs = download(xp.stack([grown.mean(axis=-1), (gaps**2).mean(axis=-1)]))
        origins = centroids[:, None] - shifts
        return [
            AlignedBone(
                mesh,
                UnitFrame(origins[at, best], axes[at, best], float(grown[at, best])),
                float(costs[at, best]),
                side < 0,
            )
            for at, ((mesh, side), best) in enumerate(zip(cases, costs.argmin(axis=1).tolist(), strict=True))
        ]

    @cached_property
    def _oriented(self) -> NeighbourIndex:
        (points,), (normals,), _ = sample_meshes([self.shape], _REFERENCE_SAMPLES)
        columns = [points.astype(np.float32), thresholds.ALIGNMENT_NORMAL_LENGTH * normals]
        return NeighbourIndex(namespace(points).concatenate(columns, axis=1))
