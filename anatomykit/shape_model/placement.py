"""Putting whole or cut bones onto one reference bone, mirrored if they are of the other side."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.progress import Progress
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.shape_model.frames import Frame, inside_out
from anatomykit.shape_model.parallel import in_parallel
from anatomykit.shape_model.poses import rms_radius
from anatomykit.shape_model.registration import Registration, Target
from anatomykit.shape_model.search import PoseSearch

#: How much bones are taken to differ in scale, and in stretch along each axis, before any model of them exists.
_SCALE_DEVIATION, _STRETCH_DEVIATION = 0.08, 0.03
_SAMPLES = 1000
#: A bone is symmetric if its own mirror image costs less than this share of what another person's bone does.
_SYMMETRIC = 0.6
#: A side is plain if the other costs this many times as much. If not, a deformation must favour mirroring by this much.
_PLAIN_SIDE, _MIRRORING_GAIN = 1.8, 1.15


class Placement(NamedTuple):
    """`frame` takes `mesh` onto the reference, in the reference's own frame."""

    mesh: Mesh
    frame: Frame
    cost: float
    is_mirrored: bool

    def target(self, vertex_count: int = 0) -> Target:
        moved = self.frame.mesh_inward(self.mesh)
        return Target(inside_out(moved) if self.is_mirrored else moved, vertex_count)


class Reference:
    def __init__(self, mesh: Mesh) -> None:
        xp = namespace(mesh.vertices)
        self.mesh, self.frame = mesh, Frame.of(mesh)
        self.shape = self.frame.mesh_inward(mesh)
        self._radius = rms_radius(_samples(self.shape))
        vertices = self.shape.vertices[:, :, None]
        stretches = vertices * xp.eye(3, dtype=np.float32) * _STRETCH_DEVIATION
        self._search = PoseSearch(self.shape, xp.concatenate([vertices * _SCALE_DEVIATION, stretches], axis=2))

    @cached_property
    def registration(self) -> Registration:
        return Registration(self.shape)

    def place(self, mesh: Mesh, side: int = 1, *, is_whole: bool = True) -> Placement:
        """The best placement of the mesh as it is, for side 1, or of its mirror image, for side -1."""
        samples = _samples(mesh)
        size = rms_radius(samples) / self._radius if is_whole else self.frame.size
        points = ((samples - mesh.centroid) / size).astype(np.float32)
        best = (self._search.on_whole if is_whole else self._search.anywhere)(points, (side,))[0]
        axes, shift = best.poses.rotation.T.astype(np.float64), best.poses.translation
        deviations, cost = download((best.deviations, best.costs))
        scale = 1 + _SCALE_DEVIATION * float(deviations[0]) + _STRETCH_DEVIATION * float(deviations[1:].mean())
        return Placement(mesh, Frame(mesh.centroid - size * (axes @ shift), axes, size * scale), float(cost), side < 0)

    def is_symmetric(self, placements: Sequence[Placement]) -> bool:
        """Whether this kind of bone has no side, like a sacrum, given other people's bones placed on it."""
        between_people = float(np.quantile([placement.cost for placement in placements], 0.5, method="higher"))
        return self.place(self.mesh, -1).cost < _SYMMETRIC * between_people

    def better_side(self, same: Placement, other: Placement) -> Placement:
        """A bone that is twisted unlike the reference suits both sides badly, until it is allowed to deform."""
        if max(same.cost, other.cost) > _PLAIN_SIDE * min(same.cost, other.cost):
            return min(same, other, key=lambda placement: placement.cost)
        as_it_is, mirrored = (self.registration.misfit(placement.target()) for placement in (same, other))
        return other if _MIRRORING_GAIN * mirrored < as_it_is else same


def place_all(
    reference: Reference, meshes: Sequence[Mesh], progress: Progress, *, are_whole: bool = True
) -> tuple[list[Placement], bool]:
    """Each bone on its better side, and whether the bone is symmetric, in which case none is mirrored."""

    def both_ways(mesh: Mesh, waiting: Progress) -> list[Placement]:
        waiting("Aligning the bones", 0)
        return [reference.place(mesh, side, is_whole=are_whole) for side in (1, -1)]

    def better(pair: list[Placement], waiting: Progress) -> Placement:
        waiting("Telling left from right", 0)
        return reference.better_side(*pair)

    like = reference.shape.vertices
    pairs = in_parallel(both_ways, meshes, progress.part(0, 0.7), like)
    if reference.is_symmetric([min(pair, key=lambda placement: placement.cost) for pair in pairs]):
        return [same for same, _ in pairs], True
    return in_parallel(better, pairs, progress.part(0.7, 1), like), False


def _samples(mesh: Mesh) -> Array:
    return sample_surface(mesh, _SAMPLES, np.random.default_rng(0))[0]
