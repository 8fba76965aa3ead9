"""What a model is fitted to, and whether it can be that bone at that size."""

from dataclasses import dataclass, field

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.polymesh import LABEL, PolyMesh
from anatomykit.geometry.sampling import sample_surface
from anatomykit.shape_model.surfaces import outer_fragments

FEWEST_POINTS = 6
#: A few points to each vertex show all that a model can hold.
_MOST_POINTS_PER_VERTEX = 4


@dataclass(frozen=True, eq=False)
class Specimen:
    """Points, (n, 3), with the `labels` that some may have, or a surface if there are `faces`."""

    points: Array
    name: str = ""
    labels: Array = field(default_factory=lambda: np.zeros(0, "U1"))
    faces: Array | None = None

    @classmethod
    def of(cls, polymesh: PolyMesh) -> "Specimen":
        """On the host. A surface loses its cavities and the caps of its cut ends."""
        if polymesh.face_count and np.isfinite(polymesh.points).all():
            surface = outer_fragments(polymesh.triangles()[0])
            return cls(surface.vertices, polymesh.name, faces=surface.faces)
        return cls(polymesh.points, polymesh.name, polymesh.point_data.get(LABEL, np.zeros(0)).astype(str))

    def sample(self, vertex_count: int) -> Array:
        """The finite points, or enough of them, in random order so that any leading few are a sample too."""
        xp, random, most = namespace(self.points), np.random.default_rng(0), _MOST_POINTS_PER_VERTEX * vertex_count
        if self.faces is not None:
            return sample_surface(Mesh(self.points, self.faces), most, random)[0].astype(np.float64)
        rows = xp.flatnonzero(xp.isfinite(self.points).all(axis=1))
        if len(rows) < FEWEST_POINTS:
            raise InputError(f"a fit needs at least {FEWEST_POINTS} points, and it has {len(rows)}", self.name)
        chosen = random.choice(len(rows), min(len(rows), most), replace=False)
        return self.points[rows[xp.asarray(chosen)]].astype(np.float64)
