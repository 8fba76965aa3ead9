"""The parts as solids: their areas, their volumes, and their surfaces with every opening closed."""

from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import argmin_by, sum_by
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


def _open_sides(surface: Surface, labels: Array, count: int) -> tuple[Array, Array, Array]:
    """The part, tail and head of each side that no side of its own part runs back along."""
    faces, xp = surface.mesh.faces, namespace(labels)
    cut_sides = surface.joins[:, surface.faces.crossings(labels)].ravel()
    is_near = xp.zeros(len(surface.mesh.vertices), dtype=bool)
    for sides in cut_sides, xp.flatnonzero(surface.is_rim):
        is_near[faces[sides // 3, sides % 3]] = is_near[faces[sides // 3, (sides + 1) % 3]] = True
    # Where more than two faces share an edge, only counting all their sides tells whether a part is open there.
    rows, corners = xp.nonzero(is_near[faces] & xp.roll(is_near[faces], -1, axis=1))
    tails, heads = faces[rows, corners], faces[rows, (corners + 1) % 3]
    edges = xp.minimum(tails, heads) * len(is_near) + xp.maximum(tails, heads)
    keys, key = xp.unique(edges * count + labels[rows], return_inverse=True)
    ways = xp.where(tails < heads, 1.0, -1.0)
    surplus = sum_by(key, ways, len(keys))
    kept = argmin_by(key, -ways * surplus[key], len(keys))[surplus != 0]
    return labels[rows[kept]], tails[kept], heads[kept]


def _caps(surface: Surface, labels: Array, count: int) -> _Caps | None:
    mesh, xp = surface.mesh, namespace(labels)
    parts, tails, heads = _open_sides(surface, labels, count)
    if len(parts) == 0:
        return None
    corners, ends = xp.unique(xp.concatenate([tails * count + parts, heads * count + parts]), return_inverse=True)
    loop_count, loop_of_corner = connected_components(len(corners), ends[: len(parts)], ends[len(parts) :])
    loops, starts, stops = loop_of_corner[ends[: len(parts)]], mesh.vertices[tails], mesh.vertices[heads]
    return _Caps(
        parts, loops, heads, tails, area_means(loops, length(stops - starts), (starts + stops) / 2, loop_count)
    )
