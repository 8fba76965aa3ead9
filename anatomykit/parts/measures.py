"""The size of each part, and how well the boundaries follow the shape."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import sum_by
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.regions import Regions, area_means
from anatomykit.parts.surface import Surface, side_ends

#: A cut seeks out every dent, so its hollows are judged on smoothed normals.
_SMOOTHING_ROUNDS = 3


def part_areas(surface: Surface, labels: Array, count: int) -> Array:
    return sum_by(labels, surface.faces.areas, count) * surface.size**2


def part_volumes(surface: Surface, labels: Array, count: int) -> Array:
    """The volume of each part once every opening is closed by a fan from its middle."""
    mesh, faces, xp = surface.mesh, surface.faces, namespace(labels)
    cones = sum_by(labels, dot(faces.centres, faces.normals) * faces.areas, count)
    cut_sides = surface.joins[:, faces.crossings(labels)].ravel()
    sides = xp.unique(xp.concatenate([cut_sides, xp.flatnonzero(surface.is_rim)]))
    if len(sides):
        part = labels[sides // 3]
        tails, heads = (ends[sides] for ends in side_ends(mesh.faces))
        corners, ends = xp.unique(xp.concatenate([tails * count + part, heads * count + part]), return_inverse=True)
        loop_count, loop_of_corner = connected_components(len(corners), ends[: len(sides)], ends[len(sides) :])
        loop = loop_of_corner[ends[: len(sides)]]
        starts, stops = mesh.vertices[tails], mesh.vertices[heads]
        middles = area_means(loop, length(stops - starts), (starts + stops) / 2, loop_count)
        cones += sum_by(part, dot(middles[loop], xp.cross(stops, starts)) / 2, count)
    return xp.abs(cones) / 3 * surface.size**3


def concave_share(regions: Regions, labels: Array) -> float | None:
    """The share of the boundaries' length that runs in a hollow, or None if there is no boundary."""
    crossings = regions.crossings(labels)
    if len(crossings) == 0:
        return None
    borders = regions.borders[crossings]
    return float((borders * (regions.smoothed(_SMOOTHING_ROUNDS).bends[crossings] < 0)).sum() / borders.sum())
