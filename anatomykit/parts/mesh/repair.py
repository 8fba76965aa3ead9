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
from anatomykit.geometry.topology import half_edges
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.mesh.dual_graph import DualGraph, area_means
from anatomykit.parts.thresholds import SEAM_EDGE_FRACTION, SEAM_WIDTH

_SEAM_NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class RepairedMesh:
    """A welded mesh that faces outwards, has area 1 and lies along its principal axes, so pose and unit drop out.

    Half-edge 3f + c runs from corner c of face f to the next. `twins`, (2, links), pairs those on one edge.
    Collapsed and repeated input faces are left out, and `face_of_input` gives them the nearest face that is not.
    `is_flipped` marks the faces that the input had facing inwards.
    """

    mesh: Mesh
    faces: DualGraph
    twins: Array
    is_flipped: Array
    input_of_face: Array
    face_of_input: Array
    centroid: Array
    axes: Array
    size: float

    @cached_property
    def is_boundary(self) -> Array:
        """Whether each half-edge lies on the boundary of a hole."""
        return _is_boundary(self.mesh.faces, self.twins)

    def from_world(self, points: Array) -> Array:
        return (points - self.centroid) @ self.axes / self.size

    def to_world(self, points: Array) -> Array:
        return points @ (self.size * self.axes.T) + self.centroid


def repair_mesh(mesh: Mesh, progress: Progress = SILENT) -> RepairedMesh:
    """Weld vertices, close narrow seams, drop degenerate and duplicate faces, orient, and normalise pose and size."""
    xp = namespace(mesh.vertices)
    if not xp.isfinite(mesh.vertices).all():
        raise InputError("some of its coordinates are NaN or infinite", mesh.name)
    progress("Welding", 0.0)
    welded = Mesh(mesh.vertices.astype(xp.float64), mesh.faces.astype(xp.int64), mesh.name).welded()
    if welded.size == 0:
        raise InputError("its faces have no area", mesh.name)
    progress("Joining faces", 0.3)
    kept, twins, is_manifold = _distinct_faces(welded)
    # The wider tolerance also collapses slivers, so it is used only on what the narrow one leaves open.
    for edge_fraction in 0, SEAM_EDGE_FRACTION:
        if (stitched := _close_seams(welded, welded.faces.take(kept, axis=0), twins, edge_fraction)) is not None:
            progress("Closing seams", 0.45)
            welded = stitched
            kept, twins, is_manifold = _distinct_faces(welded)
    distinct = welded if len(kept) == len(welded.faces) else Mesh(welded.vertices, welded.faces[kept], mesh.name)
    progress("Measuring faces", 0.6)
    centroid, axes, size = distinct.centroid, _principal_axes(distinct), distinct.size
    vertices = (distinct.vertices - centroid) @ axes / size
    tails, heads = (xp.take(vertices, ends[twins[0]], axis=0) for ends in half_edges(distinct.faces))
    faces = DualGraph(
        centres=(distinct.face_centres - centroid) @ (axes / size),
        normals=distinct.face_normals @ axes,
        areas=distinct.face_areas / size**2,
        first=twins[0] // 3,
        second=twins[1] // 3,
        border_lengths=length(heads - tails),
    )
    progress("Orienting faces", 0.85)
    corners = distinct.faces
    is_flipped = _faces_to_flip(faces, corners.ravel()[twins[0]] == corners.ravel()[twins[1]], is_manifold)
    if is_flipped.any():
        corners, twins = _flip_faces(corners, twins, is_flipped)
        faces = replace(faces, normals=faces.normals * xp.where(is_flipped, -1, 1)[:, None])
    normalised = Mesh(vertices, corners, mesh.name)
    return RepairedMesh(
        normalised, faces, twins, is_flipped, kept, _nearest_kept_faces(welded, kept), centroid, axes, size
    )


def _distinct_faces(mesh: Mesh) -> tuple[Array, Array, Array]:
    """The faces that are neither collapsed nor repeats, with their `_twin_half_edges`."""
    xp = namespace(mesh.faces)
    a, b, c = mesh.faces.T
    kept = xp.flatnonzero((a != b) & (b != c) & (c != a))
    tails, heads = half_edges(mesh.faces.take(kept, axis=0))
    low, high = xp.minimum(tails, heads), xp.maximum(tails, heads)
    order = stable_order(low, high, bits=len(mesh.vertices).bit_length())
    edges = (low * len(mesh.vertices) + high).take(order)
    twins, is_manifold = _twin_half_edges(order, edges)
    if is_manifold.all():
        return kept, twins, is_manifold
    non_manifold = xp.unique(twins[:, ~is_manifold] // 3)
    corners = xp.sort(mesh.faces[kept[non_manifold]], axis=1)
    rows = xp.lexsort(corners.T)
    repeats = non_manifold[rows[1:][(corners[rows[1:]] == corners[rows[:-1]]).all(axis=1)]]
    if len(repeats) == 0:
        return kept, twins, is_manifold
    is_first = xp.ones(len(kept), dtype=bool)
    is_first[repeats] = False
    stays = xp.repeat(is_first, 3)
    places = xp.flatnonzero(stays.take(order))
    return kept[is_first], *_twin_half_edges((xp.cumsum(stays) - 1).take(order.take(places)), edges.take(places))


def _twin_half_edges(order: Array, edges: Array) -> tuple[Array, Array]:
    """Pairs of half-edges on one edge, chained where more than two faces meet, and whether each edge is manifold.

    `order` lists the half-edges so that their `edges` rise.
    """
    xp = namespace(edges)
    is_repeat = xp.pad(edges[1:] == edges[:-1], 1)
    places = xp.flatnonzero(is_repeat)
    pairs = xp.stack([order.take(places - 1), order.take(places)])
    return pairs, ~(is_repeat.take(places - 1) | is_repeat.take(places + 1))


def _is_boundary(faces: Array, twins: Array) -> Array:
    is_boundary = namespace(twins).ones(faces.size, dtype=bool)
    is_boundary[twins.ravel()] = False
    return is_boundary


def _close_seams(mesh: Mesh, faces: Array, twins: Array, edge_fraction: float) -> Mesh | None:
    """The mesh with boundary vertices merged where only rounding parts them, or None if there are none such."""
    xp = namespace(twins)
    edges = xp.flatnonzero(_is_boundary(faces, twins))
    if len(edges) == 0:
        return None
    boundary, starts = xp.unique(faces.ravel()[edges], return_inverse=True)
    corners = mesh.vertices[faces[edges // 3]]
    shortest = min_by(starts, length(corners - xp.roll(corners, 1, axis=1)).min(axis=1), len(boundary))
    gaps, near = NeighbourIndex(mesh.vertices[boundary]).query(
        mesh.vertices[boundary], min(len(boundary), _SEAM_NEIGHBOURS)
    )
    widths = xp.maximum(SEAM_WIDTH * mesh.size, edge_fraction * shortest)
    rows, columns = xp.nonzero(gaps < xp.minimum(widths[:, None], widths[near]))
    count, group = connected_components(len(boundary), rows, near[rows, columns])
    if count == len(boundary):
        return None
    renumbered = xp.arange(len(mesh.vertices))
    renumbered[boundary] = boundary[argmin_by(group, xp.zeros(len(boundary)), count)][group]
    return Mesh(mesh.vertices, renumbered[mesh.faces], mesh.name)


def _faces_to_flip(faces: DualGraph, disagree: Array, is_manifold: Array) -> Array:
    """Which faces to flip so that neighbours agree and each sheet encloses a positive volume.

    The two faces of a link `disagree` if their half-edges run the same way along it.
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
        sheet, is_flipped = xp.minimum(sides[:count], sides[count:]), sides[:count] > sides[count:]
    else:
        is_whole = len(links) == len(is_manifold)
        sheet_count, sheet = faces.shells if is_whole else connected_components(count, first, second)
        is_flipped = xp.zeros(count, dtype=bool)
    centroids = area_means(sheet, faces.areas, faces.centres, sheet_count)
    cones = dot(faces.centres - xp.take(centroids, sheet, axis=0), faces.normals) * faces.areas
    return is_flipped ^ (sum_by(sheet, xp.where(is_flipped, -cones, cones), sheet_count) < 0)[sheet]


def _flip_faces(faces: Array, twins: Array, is_flipped: Array) -> tuple[Array, Array]:
    """Swapping a face's last two corners also swaps its first and last half-edges."""
    xp = namespace(faces)
    swapped = xp.roll(faces[:, ::-1], 1, axis=1)
    renumbered = xp.where(is_flipped[twins // 3], twins + 2 - 2 * (twins % 3), twins)
    return xp.where(is_flipped[:, None], swapped, faces), renumbered


def _principal_axes(mesh: Mesh) -> Array:
    xp = namespace(mesh.vertices)
    offsets = mesh.face_centres - mesh.centroid
    axes = xp.linalg.eigh((offsets.T * mesh.face_areas) @ offsets)[1]
    return axes * xp.sign(xp.linalg.det(axes))


def _nearest_kept_faces(mesh: Mesh, kept: Array) -> Array:
    xp = namespace(kept)
    substitutes = xp.full(len(mesh.faces), -1)
    substitutes[kept] = xp.arange(len(kept))
    if len(kept) < len(mesh.faces):
        dropped = xp.flatnonzero(substitutes < 0)
        substitutes[dropped] = NeighbourIndex(mesh.face_centres[kept]).nearest(mesh.face_centres[dropped])[1]
    return substitutes
