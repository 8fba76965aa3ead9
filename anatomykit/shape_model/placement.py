"""Putting whole or cut bones onto one reference bone, mirrored if they are of the other side."""

from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.shape_model.frames import Frame
from anatomykit.shape_model.poses import rms_radius
from anatomykit.shape_model.search import PoseSearch

#: How much bones are taken to differ in scale, and in stretch along each axis, before any model of them exists.
_SCALE_DEVIATION, _STRETCH_DEVIATION = 0.08, 0.03
_SAMPLES = 1000
#: A bone is symmetric if its mirror image typically costs less than this many times as much as the bone itself.
_SYMMETRIC_BELOW = 1.3


class Placement(NamedTuple):
    """`frame` takes a mesh onto the reference, in the reference's own frame."""

    frame: Frame
    cost: float
    is_mirrored: bool


class Reference:
    def __init__(self, mesh: Mesh) -> None:
        xp = namespace(mesh.vertices)
        self.frame = Frame.of(mesh)
        self.shape = self.frame.mesh_inward(mesh)
        self._radius = rms_radius(_samples(self.shape))
        vertices = self.shape.vertices[:, :, None]
        stretches = vertices * xp.eye(3, dtype=np.float32) * _STRETCH_DEVIATION
        self._search = PoseSearch(self.shape, xp.concatenate([vertices * _SCALE_DEVIATION, stretches], axis=2))

    def place(self, mesh: Mesh, side: int, *, is_whole: bool = True) -> Placement:
        """The best placement of the mesh as it is, for side 1, or of its mirror image, for side -1."""
        samples = _samples(mesh)
        size = rms_radius(samples) / self._radius if is_whole else self.frame.size
        points = ((samples - mesh.centroid) / size).astype(np.float32)
        best = (self._search.on_whole if is_whole else self._search.anywhere)(points, (side,))[0]
        axes, shift = best.poses.rotation.T.astype(np.float64), best.poses.translation
        deviations, cost = download((best.deviations, best.costs))
        scale = 1 + _SCALE_DEVIATION * float(deviations[0]) + _STRETCH_DEVIATION * float(deviations[1:].mean())
        return Placement(Frame(mesh.centroid - size * (axes @ shift), axes, size * scale), float(cost), side < 0)


def is_symmetric(pairs: list[tuple[Placement, Placement]]) -> bool:
    """Whether these bones, each placed both ways, have no side, like a sacrum."""
    ratios = [max(same.cost, other.cost) / max(min(same.cost, other.cost), 1e-9) for same, other in pairs]
    return float(np.quantile(ratios, 0.5, method="lower")) < _SYMMETRIC_BELOW


def _samples(mesh: Mesh) -> Array:
    return sample_surface(mesh, _SAMPLES, np.random.default_rng(0))[0]
