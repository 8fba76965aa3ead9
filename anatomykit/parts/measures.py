"""The parts as solids: their areas, their volumes, and their surfaces with every opening closed."""

from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import sum_by
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.cavities import Body
from anatomykit.parts.regions import area_means
from anatomykit.parts.surface import Surface


class _Caps(NamedTuple):
    """Fans that close the parts. Triangle i runs from `middles[loops[i]]` to the vertices `heads[i]` and `tails[i]`."""

    parts: Array
    loops: Array
    heads: Array
    tails: Array
    middles: Array


def part_sizes(body: Body, input_labels: Array, count: int) -> tuple[Array, Array]:
    """Each part's area and volume. A cavity adds to the one and takes from the other."""
    xp = namespace(input_labels)
    areas, volumes = xp.zeros(count), xp.zeros(count)
    for surface, sign in (body.surface, 1), (body.cavities, -1):
        if surface is not None:
            labels = input_labels[surface.input_of_face]
            areas += sum_by(labels, surface.faces.areas, count) * surface.size**2
            volumes += sign * part_volumes(surface, labels, count)
    return areas, xp.maximum(volumes, 0)


def closed_parts(body: Body, input_labels: Array, count: int) -> list[Mesh]:
    """Each part as a closed host mesh, where the input lay."""
    vertices, faces, labels = _capped(body.surface, input_labels, count)
    if body.cavities is not None:
        inner_vertices, inner_faces, inner_labels = _capped(body.cavities, input_labels, count)
        faces = np.vstack([faces, len(vertices) + inner_faces[:, ::-1]])
        vertices, labels = np.vstack([vertices, inner_vertices]), np.append(labels, inner_labels)
    meshes = []
    for part in range(count):
        used, corners = np.unique(faces[labels == part].ravel(), return_inverse=True)
        meshes.append(Mesh(vertices[used], corners.reshape(-1, 3)))
    return meshes


def part_volumes(surface: Surface, labels: Array, count: int) -> Array:
    vertices, faces, xp = surface.mesh.vertices, surface.faces, namespace(labels)
    cones = sum_by(labels, dot(faces.centres, faces.normals) * faces.areas, count)
    if caps := _caps(surface, labels, count):
        fans = dot(caps.middles[caps.loops], xp.cross(vertices[caps.heads], vertices[caps.tails])) / 2
        cones += sum_by(caps.parts, fans, count)
    return xp.abs(cones) / 3 * surface.size**3


def _capped(surface: Surface, input_labels: Array, count: int) -> tuple[Array, Array, Array]:
    """World vertices, faces and each face's part."""
    vertices, faces, labels = surface.mesh.vertices, surface.mesh.faces, input_labels[surface.input_of_face]
    if caps := _caps(surface, labels, count):
        faces = np.vstack([faces, np.column_stack([len(vertices) + caps.loops, caps.heads, caps.tails])])
        vertices, labels = np.vstack([vertices, caps.middles]), np.concatenate([labels, caps.parts])
    return surface.to_world(vertices), faces, labels


def _caps(surface: Surface, labels: Array, count: int) -> _Caps | None:
    mesh, xp = surface.mesh, namespace(labels)
    cut_sides = surface.joins[:, surface.faces.crossings(labels)].ravel()
    sides = xp.unique(xp.concatenate([cut_sides, xp.flatnonzero(surface.is_rim)]))
    if len(sides) == 0:
        return None
    faces = sides // 3
    parts, tails, heads = labels[faces], mesh.faces[faces, sides % 3], mesh.faces[faces, (sides + 1) % 3]
    corners, ends = xp.unique(xp.concatenate([tails * count + parts, heads * count + parts]), return_inverse=True)
    loop_count, loop_of_corner = connected_components(len(corners), ends[: len(sides)], ends[len(sides) :])
    loops, starts, stops = loop_of_corner[ends[: len(sides)]], mesh.vertices[tails], mesh.vertices[heads]
    return _Caps(
        parts, loops, heads, tails, area_means(loops, length(stops - starts), (starts + stops) / 2, loop_count)
    )
