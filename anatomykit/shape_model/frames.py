"""The unit frame, in which the default method works: a shape centred, on its principal axes, of size 1, in float32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import principal_axes


@dataclass(frozen=True, eq=False)
class UnitFrame:
    """A similarity, which mirrors if `axes`, (3, 3), do. `centre` stays in float64, so far origins lose nothing.

    Frames that are `stacked` act on a batch of point sets, (frames, n, 3).
    """

    centre: Array
    axes: Array
    size: Any

    @classmethod
    def of(cls, mesh: Mesh) -> "UnitFrame":
        return cls(mesh.centroid, principal_axes(mesh.vertices, mesh.vertex_areas), mesh.size)

    @classmethod
    def stacked(cls, frames: Sequence["UnitFrame"]) -> "UnitFrame":
        xp = namespace(frames[0].axes)
        centres, axes = xp.stack([each.centre for each in frames]), xp.stack([each.axes for each in frames])
        return cls(centres[:, None], axes, xp.asarray([each.size for each in frames])[:, None, None])

    def to_unit(self, points: Array) -> Array:
        return ((points - self.centre) @ self.axes / self.size).astype(np.float32)

    def to_world(self, points: Array) -> Array:
        return points.astype(np.float64) @ self.axes.swapaxes(-1, -2) * self.size + self.centre

    def mesh_to_unit(self, mesh: Mesh) -> Mesh:
        return mesh.moved(self.to_unit(mesh.vertices))
