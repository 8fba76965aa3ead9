"""A mesh as people save it, made into the clean surface that the other stages work on."""

from dataclasses import dataclass, replace
from functools import cached_property

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import argmin_by, min_by, sum_by
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.sorting import stable_order
from anatomykit.errors import InputError
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.regions import Regions, area_means

#: Exporters that round each face by itself leave seams. They are closed if narrower than this share of the size,
#: or this share of the shortest side of the faces there.
_SEAM_WIDTH, _SEAM_OF_SIDE = 1e-5, 0.05
_SEAM_NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class Surface:
    """A welded mesh that faces outwards, has area 1 and lies along its principal axes, so pose and unit drop out.

    Side 3f + c runs from corner c of face f to the next. `joins`, (2, links), pairs the sides that lie on one edge.
    Collapsed and repeated input faces are left out, and `face_of_input` gives them the nearest face that is not.
    `is_turned` marks the faces that the input had facing inwards.
    """

    mesh: Mesh
    faces: Regions
    joins: Array
    is_turned: Array
    input_of_face: Array
    face_of_input: Array
    centroid: Array
    axes: Array
    size: float

    @cached_property
    def is_rim(self) -> Array:
        """Whether each side lies on the rim of a hole."""
        return _is_rim(self.mesh.faces, self.joins)

    def from_world(self, points: Array) -> Array:
        return (points - self.centroid) @ self.axes / self.size

    def to_world(self, points: Array) -> Array:
        return points @ (self.size * self.axes.T) + self.centroid


def side_ends(faces: Array) -> tuple[Array, Array]:
    """The vertex at which each side starts, and the one at which it ends."""
    return faces.ravel(), namespace(faces).roll(faces, -1, axis=1).ravel()


def clean_surface(mesh: Mesh, progress: Progress = SILENT) -> Surface:
    xp = namespace(mesh.vertices)
    if not xp.isfinite(mesh.vertices).all():
        raise InputError("some of its coordinates are NaN or infinite", mesh.name)
    progress("Welding", 0.0)
    welded = Mesh(mesh.vertices.astype(xp.float64), mesh.faces.astype(xp.int64), mesh.name).welded()
    if welded.size == 0:
        raise InputError("its faces have no area", mesh.name)
    progress("Joining faces", 0.3)
    kept, joins, is_manifold = _distinct_faces(welded)
    # The wider reach also collapses slivers, so it is used only on what the narrow one leaves open.
    for share_of_side in 0, _SEAM_OF_SIDE:
        if (stitched := _stitched(welded, welded.faces[kept], joins, share_of_side)) is not None:
            progress("Closing seams", 0.45)
            welded = stitched
            kept, joins, is_manifold = _distinct_faces(welded)
    distinct = welded if len(kept) == len(welded.faces) else Mesh(welded.vertices, welded.faces[kept], mesh.name)
    progress("Measuring faces", 0.6)
    centroid, axes, size = distinct.centroid, _principal_axes(distinct), distinct.size
    vertices = (distinct.vertices - centroid) @ axes / size
    tails, heads = (xp.take(vertices, ends[joins[0]], axis=0) for ends in side_ends(distinct.faces))
    faces = Regions(
        centres=(distinct.face_centres - centroid) @ (axes / size),
        normals=distinct.face_normals @ axes,
        areas=distinct.face_areas / size**2,
        first=joins[0] // 3,
        second=joins[1] // 3,
        borders=length(heads - tails),
    )
    progress("Turning faces outwards", 0.85)
    corners = distinct.faces
    is_turned = _faces_inwards(faces, corners.ravel()[joins[0]] == corners.ravel()[joins[1]], is_manifold)
    if is_turned.any():
        corners, joins = _turned(corners, joins, is_turned)
        faces = replace(faces, normals=faces.normals * xp.where(is_turned, -1, 1)[:, None])
    upright = Mesh(vertices, corners, mesh.name)
    return Surface(upright, faces, joins, is_turned, kept, _stand_ins(welded, kept), centroid, axes, size)


def _distinct_faces(mesh: Mesh) -> tuple[Array, Array, Array]:
    """The faces that are neither collapsed nor repeats, with their `_joins`."""
    xp = namespace(mesh.faces)
    a, b, c = mesh.faces.T
    is_kept = (a != b) & (b != c) & (c != a)
    kept = xp.flatnonzero(is_kept)
    joins, is_manifold = _joins(mesh.faces[kept], len(mesh.vertices))
    if is_manifold.all():
        return kept, joins, is_manifold
    crowded = kept[xp.unique(joins[:, ~is_manifold] // 3)]
    corners = xp.sort(mesh.faces[crowded], axis=1)
    order = xp.lexsort(corners.T)
    repeats = crowded[order[1:][(corners[order[1:]] == corners[order[:-1]]).all(axis=1)]]
    if len(repeats) == 0:
        return kept, joins, is_manifold
    is_kept[repeats] = False
    kept = xp.flatnonzero(is_kept)
    return kept, *_joins(mesh.faces[kept], len(mesh.vertices))


def _joins(faces: Array, vertex_count: int) -> tuple[Array, Array]:
    """Pairs of sides on one edge, chained where more than two faces meet, and whether each pair has its edge alone."""
    xp = namespace(faces)
    tails, heads = side_ends(faces)
    low, high = xp.minimum(tails, heads), xp.maximum(tails, heads)
    order = stable_order(low, high)
    is_repeat = xp.pad(xp.diff((low * vertex_count + high)[order]) == 0, 1)
    places = xp.flatnonzero(is_repeat)
    return xp.stack([order[places - 1], order[places]]), ~(is_repeat[places - 1] | is_repeat[places + 1])


def _is_rim(faces: Array, joins: Array) -> Array:
    is_rim = namespace(joins).ones(faces.size, dtype=bool)
    is_rim[joins.ravel()] = False
    return is_rim


def _stitched(mesh: Mesh, faces: Array, joins: Array, share_of_side: float) -> Mesh | None:
    """The mesh with rim vertices merged where only rounding parts them, or None if there are none such."""
    xp = namespace(joins)
    sides = xp.flatnonzero(_is_rim(faces, joins))
    if len(sides) == 0:
        return None
    rim, starts = xp.unique(faces.ravel()[sides], return_inverse=True)
    corners = mesh.vertices[faces[sides // 3]]
    shortest = min_by(starts, length(corners - xp.roll(corners, 1, axis=1)).min(axis=1), len(rim))
    gaps, near = NeighbourIndex(mesh.vertices[rim]).query(mesh.vertices[rim], min(len(rim), _SEAM_NEIGHBOURS))
    widths = xp.maximum(_SEAM_WIDTH * mesh.size, share_of_side * shortest)
    rows, columns = xp.nonzero(gaps < xp.minimum(widths[:, None], widths[near]))
    count, group = connected_components(len(rim), rows, near[rows, columns])
    if count == len(rim):
        return None
    renumbered = xp.arange(len(mesh.vertices))
    renumbered[rim] = rim[argmin_by(group, xp.zeros(len(rim)), count)][group]
    return Mesh(mesh.vertices, renumbered[mesh.faces], mesh.name)


def _faces_inwards(faces: Regions, disagree: Array, is_manifold: Array) -> Array:
    """Which faces to turn over so that neighbours agree and each sheet encloses a positive volume.

    The two faces of a link `disagree` if their sides run the same way along it.
    """
    xp, count = namespace(disagree), len(faces)
    links = xp.flatnonzero(is_manifold)
    first, second, disagree = faces.first[links], faces.second[links], disagree[links]
    if disagree.any():
        # Each face has a front and a back node, and a sheet that can be oriented falls into two components.
        sheet_count, sides = connected_components(
            2 * count,
            xp.concatenate([first, first + count]),
            xp.concatenate([second + count * disagree, second + count * ~disagree]),
        )
        sheet, is_turned = xp.minimum(sides[:count], sides[count:]), sides[:count] > sides[count:]
    else:
        is_whole = len(links) == len(is_manifold)
        sheet_count, sheet = faces.shells if is_whole else connected_components(count, first, second)
        is_turned = xp.zeros(count, dtype=bool)
    middles = area_means(sheet, faces.areas, faces.centres, sheet_count)
    cones = dot(faces.centres - xp.take(middles, sheet, axis=0), faces.normals) * faces.areas
    return is_turned ^ (sum_by(sheet, xp.where(is_turned, -cones, cones), sheet_count) < 0)[sheet]


def _turned(faces: Array, joins: Array, is_turned: Array) -> tuple[Array, Array]:
    """Swapping a face's last two corners also swaps its first and last sides."""
    xp = namespace(faces)
    swapped = xp.roll(faces[:, ::-1], 1, axis=1)
    renumbered = xp.where(is_turned[joins // 3], joins + 2 - 2 * (joins % 3), joins)
    return xp.where(is_turned[:, None], swapped, faces), renumbered


def _principal_axes(mesh: Mesh) -> Array:
    xp = namespace(mesh.vertices)
    offsets = mesh.face_centres - mesh.centroid
    axes = xp.linalg.eigh((offsets.T * mesh.face_areas) @ offsets)[1]
    return axes * xp.sign(xp.linalg.det(axes))


def _stand_ins(mesh: Mesh, kept: Array) -> Array:
    xp = namespace(kept)
    stand_ins = xp.full(len(mesh.faces), -1)
    stand_ins[kept] = xp.arange(len(kept))
    if len(kept) < len(mesh.faces):
        dropped = xp.flatnonzero(stand_ins < 0)
        stand_ins[dropped] = NeighbourIndex(mesh.face_centres[kept]).nearest(mesh.face_centres[dropped])[1]
    return stand_ins
