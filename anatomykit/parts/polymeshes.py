"""Putting a split back on the polygons and the named seeds that it came from."""

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.geometry.polymesh import LABEL, PolyMesh

#: The face array that holds each face's part.
PART_ARRAY = "part"


def face_labels(surface: PolyMesh, polygons: Array, triangle_labels: Array) -> Array:
    """Each face's label. A face of under three corners has no triangle, and follows the next face that has."""
    first_triangles = np.searchsorted(polygons, np.arange(surface.face_count))
    return triangle_labels[np.minimum(first_triangles, len(polygons) - 1)]


def part_names(count: int, seeds: PolyMesh | None) -> list[str]:
    """Each part's name: its seed's label where there is one, and else its number."""
    given = {} if seeds is None else dict(enumerate(map(str, seeds.point_data.get(LABEL, ()))))
    return [given.get(part) or f"Part {part}" for part in range(count)]
