"""A bone's true outer surface: without islands, marrow cavities, or the flat ends that the edge of a scan leaves.

These run on the host, before a job's arrays go to its device.
"""

import itertools
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, ndimage_for
from anatomykit.compute.groups import sum_by
from anatomykit.geometry import topology
from anatomykit.geometry.image import Image
from anatomykit.geometry.mesh import Mesh
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.preprocess.cut_ends import CutPlane, clip_mesh, find_cuts, find_open_end
from anatomykit.shape_model.preprocess.shells import MeshComponents, weld_mesh


class OuterSurface(NamedTuple):
    """`mesh` faces outward, and is open where it was cut. `closed` keeps the caps, unless they hid a cavity.

    `open` has only its small holes filled. `has_rim` says that much of it is open, and not by a cut.
    """

    mesh: Mesh
    closed: Mesh
    open: Mesh
    cuts: tuple[CutPlane, ...] = ()
    has_rim: bool = False
    has_open_cut: bool = False


def extract_outer_surface(shell: Mesh, *, detects_cuts: bool = True) -> OuterSurface:
    """One of `sizeable_shells`, with its holes filled and its cut ends opened."""
    closed, holes = _fill_holes(shell)
    open_cuts = [find_open_end(closed, hole) if detects_cuts else None for hole in holes]
    rims = sum(closed.face_areas[hole].sum() for hole, cut in zip(holes, open_cuts, strict=True) if cut is None)
    is_kept = np.ones(len(closed.faces), bool)
    for hole in holes:
        is_kept[hole] = False
    with_holes = topology.select_faces(closed, is_kept) if holes else closed
    cuts = find_cuts(closed, [cut for cut in open_cuts if cut]) if detects_cuts else ()
    found = OuterSurface(closed, closed, with_holes, cuts, rims > thresholds.RIM_AREA * shell.size**2, any(open_cuts))
    if not cuts:
        return found
    opened = clip_mesh(closed, cuts)
    # Opening a cut frees the wall of a marrow cavity that ran out through it.
    outside = _largest_component(opened)
    return found._replace(mesh=outside, closed=closed if outside.size > 0.95 * opened.size else outside)


def outer_fragments(mesh: Mesh) -> Mesh:
    """A specimen that may be in several pieces, without its cavities and the caps on its cut ends."""
    mesh = weld_mesh(mesh)
    components = MeshComponents(mesh)
    if components.is_inward[components.largest]:
        mesh = topology.flip_faces(mesh)
    is_kept = np.ones(len(mesh.faces), bool)
    for component in np.flatnonzero(components.areas > 0.05 * components.areas.max()):
        for cut in find_cuts(topology.select_faces(mesh, components.of_face == component)):
            is_kept &= (components.of_face != component) | (cut.heights(mesh.face_centres) < 0)
    if not is_kept.all() or components.is_inward[components.largest]:
        mesh = topology.select_faces(mesh, is_kept)
        components = MeshComponents(mesh)
    can_enclose = (components.volumes >= 0) & (components.areas > 0.05 * components.areas.max())
    # An open, concave fragment can lie behind another's rim, but is then beside its box.
    solid, centres = mesh.face_centres[can_enclose[components.of_face]], components.centres
    is_within = ((solid.min(axis=0, initial=np.inf) < centres) & (centres < solid.max(axis=0, initial=-np.inf))).all(1)
    faces = mesh.face_centres, mesh.face_normals, mesh.face_areas, components.of_face
    is_wall = topology.find_cavity_walls(*faces, is_within & (components.volumes < 0), can_enclose)[0]
    return topology.select_faces(mesh, ~is_wall)


def fill_cavities(mask: Image) -> Image:
    """The mask with its cavities filled, even those that leak through a gap of a voxel or two in the cortex."""
    ndimage = ndimage_for(mask.voxels)
    box = tuple(
        slice(max(side.start - 3, 0), side.stop + 3) for side in ndimage.find_objects(mask.voxels.view("u1"))[0]
    )
    solid = mask.voxels[box]
    labels, count = ndimage.label(~ndimage.maximum_filter(solid, 3))
    # The outside reaches several sides of the box. A cavity that the scan cuts open reaches one.
    sides_reached = np.zeros(count + 1, int)
    for axis, end in itertools.product(range(labels.ndim), (0, -1)):
        sides_reached[np.unique(labels.take(end, axis))] += 1
    is_cavity = (sides_reached < 2) & (np.arange(count + 1) > 0)
    if not is_cavity.any():
        return mask
    voxels = mask.voxels.copy()
    voxels[box] |= ndimage.maximum_filter(is_cavity[labels], 5) & ~ndimage.maximum_filter(
        ~is_cavity[labels] & (labels > 0), 3
    )
    return mask.with_voxels(voxels)


def _largest_component(mesh: Mesh) -> Mesh:
    components = MeshComponents(mesh)
    component = (
        mesh if len(components.areas) == 1 else topology.select_faces(mesh, components.of_face == components.largest)
    )
    return topology.flip_faces(component) if components.is_inward[components.largest] else component


def _fill_holes(mesh: Mesh) -> tuple[Mesh, list[Array]]:
    """The mesh with a fan of faces over each hole, and the numbers of the faces of each that could be a cut."""
    tails, heads = topology.boundary_edges(mesh)
    if len(tails) == 0:
        return mesh, []
    fans = topology.hole_fans(mesh.vertices, tails, heads)
    closed = Mesh(np.concatenate([mesh.vertices, fans.centres]), np.concatenate([mesh.faces, fans.faces]), mesh.name)
    areas = sum_by(fans.loops, closed.face_areas[len(mesh.faces) :], len(fans.centres))
    large = np.flatnonzero(areas > thresholds.MIN_CUT_AREA * mesh.size**2)
    return closed, [len(mesh.faces) + np.flatnonzero(fans.loops == hole) for hole in large]
