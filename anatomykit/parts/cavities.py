"""Telling the walls of closed cavities, which a thresholded label map is full of, from the surface around them."""

from dataclasses import dataclass, replace

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot
from anatomykit.parts.regions import SPECK, area_means
from anatomykit.parts.surface import Surface, clean_surface

#: A shell is enclosed if this share of it lies behind the nearest face of another.
_ENCLOSED = 0.85
_NEIGHBOUR_SLACK = 0.2


@dataclass(frozen=True, eq=False)
class Body:
    """Only `surface` is split. Its `face_of_input` gives each face of a cavity's wall the nearest of its own."""

    surface: Surface
    cavities: Surface | None


def body_of(mesh: Mesh, progress: Progress = SILENT) -> Body:
    """A cavity is an enclosed shell that faces the other way than the largest. One that faces the same way is solid."""
    whole = clean_surface(mesh, progress.part(0, 0.8))
    xp, faces = namespace(whole.joins), whole.faces
    count, shell = faces.shells
    if count == 1:
        return Body(whole, None)
    was_inwards = area_means(shell, faces.areas, whole.is_turned.astype(xp.float64), count) > 0.5
    areas = sum_by(shell, faces.areas, count)
    is_opposed = was_inwards != was_inwards[areas.argmax(axis=0, keepdims=True)]
    can_enclose = ~is_opposed & (areas >= xp.minimum(SPECK, areas.max()))
    opposed, others = xp.flatnonzero(is_opposed[shell]), xp.flatnonzero(can_enclose[shell])
    if len(opposed) == 0:
        return Body(whole, None)
    progress("Finding cavities", 0.8)
    nearest = others[NeighbourIndex(faces.centres[others]).nearest(faces.centres[opposed], _NEIGHBOUR_SLACK)[1]]
    is_behind = dot(faces.centres[opposed] - faces.centres[nearest], faces.normals[nearest]) < 0
    is_wall = (area_means(shell[opposed], faces.areas[opposed], is_behind.astype(xp.float64), count) > _ENCLOSED)[shell]
    if not (faces.areas * is_wall).any():
        return Body(whole, None)
    stand_ins = xp.arange(len(faces))
    stand_ins[opposed] = xp.where(is_wall[opposed], nearest, opposed)
    progress("Finding cavities", 0.85)
    outer = _among(mesh, whole.input_of_face[~is_wall])
    outer_faces = outer.face_of_input[xp.cumsum(~is_wall)[stand_ins[whole.face_of_input]] - 1]
    progress("Finding cavities", 0.95)
    return Body(replace(outer, face_of_input=outer_faces), _among(mesh, whole.input_of_face[is_wall]))


def _among(mesh: Mesh, inputs: Array) -> Surface:
    surface = clean_surface(replace(mesh, faces=mesh.faces[inputs]))
    return replace(surface, input_of_face=inputs[surface.input_of_face])
