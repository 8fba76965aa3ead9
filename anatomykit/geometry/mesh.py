"""Triangle meshes."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.compute.sorting import ranks_of, stable_order
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.vectors import cross, dot, length, unit


@dataclass(frozen=True, eq=False)
class Mesh:
    """`vertices` is (n, 3) and `faces` (m, 3), anticlockwise from outside. `name` is what messages call the mesh."""

    vertices: Array
    faces: Array
    name: str = ""

    def moved(self, vertices: Array) -> "Mesh":
        return dataclasses.replace(self, vertices=vertices)

    @cached_property
    def area_vectors(self) -> Array:
        """Each face's normal times its area."""
        first, second, third = self._corners()
        return cross(second - first, third - first) / 2

    @cached_property
    def face_areas(self) -> Array:
        return length(self.area_vectors)

    @cached_property
    def face_normals(self) -> Array:
        return unit(self.area_vectors)

    @cached_property
    def face_centres(self) -> Array:
        first, second, third = self._corners()
        return (first + second + third) / 3

    @cached_property
    def vertex_areas(self) -> Array:
        return self._onto_vertices(self.face_areas) / 3

    @cached_property
    def vertex_normals(self) -> Array:
        return unit(self._onto_vertices(self.area_vectors))

    @cached_property
    def centroid(self) -> Array:
        """The centre of the surface, which does not depend on how finely each region is meshed."""
        return self.face_areas @ self.face_centres / self.face_areas.sum()

    @cached_property
    def size(self) -> float:
        """The root of the area: the length that lengths on this mesh are measured against."""
        return float(self.face_areas.sum()) ** 0.5

    @cached_property
    def volume(self) -> float:
        """The enclosed volume; negative if the mesh is inside out."""
        return float(dot(self.face_centres - self.centroid, self.area_vectors).sum()) / 3

    def welded(self) -> "Mesh":
        """The same faces in the same order, with coincident vertices merged and unused ones dropped."""
        xp = namespace(self.vertices)
        is_used = xp.zeros(len(self.vertices), dtype=bool)
        is_used[self.faces.ravel()] = True
        used = xp.flatnonzero(is_used)
        ranks = map_on_cores(lambda axis: ranks_of(self.vertices[:, axis][used]), (2, 1, 0), used)
        order = used[stable_order(*ranks, bits=len(used).bit_length())]
        ordered = xp.take(self.vertices, order, axis=0)
        x, y, z = (ordered[1:] != ordered[:-1]).T
        is_new = xp.ones(len(order), dtype=bool)
        is_new[1:] = x | y | z
        renumbered = xp.zeros(len(self.vertices), dtype=self.faces.dtype)
        renumbered[order] = xp.cumsum(is_new) - 1
        return Mesh(xp.take(ordered, xp.flatnonzero(is_new), axis=0), renumbered[self.faces], self.name)

    def _corners(self) -> Array:
        # Taking rows is several times faster than indexing them.
        return namespace(self.faces).take(self.vertices, self.faces.T, axis=0)

    def _onto_vertices(self, per_face: Array) -> Array:
        per_corner = namespace(per_face).repeat(per_face, 3, axis=0)
        return sum_by(self.faces.ravel(), per_corner, len(self.vertices)).astype(per_face.dtype, copy=False)
