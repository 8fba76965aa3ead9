"""The frame in which the default method works: a shape at the origin, along its own axes and of size 1, in float32."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import principal_axes


@dataclass(frozen=True, eq=False)
class Frame:
    """A similarity, which mirrors if `axes`, (3, 3), do. `centre` stays in float64, so far origins lose nothing."""

    centre: Array
    axes: Array
    size: float

    @classmethod
    def of(cls, mesh: Mesh) -> "Frame":
        return cls(mesh.centroid, principal_axes(mesh.vertices, mesh.vertex_areas), mesh.size)

    def inward(self, points: Array) -> Array:
        return ((points - self.centre) @ self.axes / self.size).astype(np.float32)

    def outward(self, points: Array) -> Array:
        return points.astype(np.float64) @ self.axes.T * self.size + self.centre

    def mesh_inward(self, mesh: Mesh) -> Mesh:
        return mesh.moved(self.inward(mesh.vertices))


def inside_out(mesh: Mesh) -> Mesh:
    return Mesh(mesh.vertices, mesh.faces[:, ::-1], mesh.name)
