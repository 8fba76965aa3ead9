"""A surface as a graph of regions, which are its faces or patches of them, and labellings of that graph."""

from dataclasses import dataclass, replace
from functools import cached_property

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import Graph, connected_components
from anatomykit.compute.groups import sum_by
from anatomykit.geometry.vectors import dot, length, unit

UNCLAIMED = -1
#: A shell with less of the area than this is a speck, and no part of its own.
SPECK = 0.001
#: Gives a group of faces with no area a mean too.
_LEAST_AREA = 1e-30


@dataclass(frozen=True, eq=False)
class Regions:
    """Regions whose `areas` add up to 1. Link i joins `first[i]` and `second[i]` along a border `borders[i]` long."""

    centres: Array
    normals: Array
    areas: Array
    first: Array
    second: Array
    borders: Array

    def __len__(self) -> int:
        return len(self.areas)

    @cached_property
    def spans(self) -> Array:
        """The distance between the centres that each link joins."""
        return length(self.steps)

    @cached_property
    def bends(self) -> Array:
        """The angle by which the surface turns across each link: positive on a ridge, negative in a crease."""
        xp = namespace(self.areas)
        turns = xp.take(self.normals, self.second, axis=0) - xp.take(self.normals, self.first, axis=0)
        angles = xp.copysign(2 * xp.arcsin(xp.minimum(length(turns) / 2, 1)), dot(self.steps, turns))
        has_normal = dot(self.normals, self.normals) > 0.5
        return angles * (has_normal[self.first] & has_normal[self.second])

    @cached_property
    def graph(self) -> Graph:
        return Graph(len(self), self.first, self.second, self.spans)

    @cached_property
    def shells(self) -> tuple[int, Array]:
        """The number of separate surfaces, and each region's."""
        return connected_components(len(self), self.first, self.second)

    def smoothed(self, rounds: int) -> "Regions":
        """The same regions, with each normal averaged with its neighbours' this many times."""
        normals, count = self.normals, len(self)
        for _ in range(rounds):
            around = sum_by(self.first, normals[self.second], count) + sum_by(self.second, normals[self.first], count)
            normals = unit(normals + around)
        return replace(self, normals=normals)

    def crossings(self, labels: Array) -> Array:
        """The links on the boundaries between labels."""
        return namespace(labels).flatnonzero(labels[self.first] != labels[self.second])

    def within(self, labels: Array) -> "Regions":
        """The same regions, without the links between labels."""
        kept = namespace(labels).flatnonzero(labels[self.first] == labels[self.second])
        return replace(self, first=self.first[kept], second=self.second[kept], borders=self.borders[kept])

    def pieces(self, labels: Array) -> tuple[int, Array]:
        """The number of connected pieces that the labels make, and each region's."""
        within = namespace(labels).flatnonzero(labels[self.first] == labels[self.second])
        return connected_components(len(self), self.first[within], self.second[within])

    def touches_seed(self, seeds: Array, labels: Array) -> Array:
        """Whether each region is joined to a seed through regions of its own label."""
        count, piece = self.pieces(labels)
        is_seeded = namespace(labels).zeros(count, dtype=bool)
        is_seeded[piece[seeds]] = True
        return is_seeded[piece]

    def attached_to(self, seeds: Array, labels: Array) -> Array:
        """One connected piece around each seed. Strays and unclaimed regions take the nearest label on their shell."""
        xp = namespace(labels)
        is_held = self.touches_seed(seeds, labels)
        loose = xp.flatnonzero(~(is_held[self.first] & is_held[self.second]))
        first, second = self.first[loose], self.second[loose]
        ends = xp.concatenate([first, second])
        rim = xp.unique(ends[is_held[ends]])
        held = xp.where(is_held, labels, UNCLAIMED)
        if len(rim) == 0:
            return held
        nearest = Graph(len(self), first, second, self.spans[loose]).nearest_source(rim)[1]
        return xp.where(is_held | (nearest < 0), held, labels[nearest])

    @cached_property
    def steps(self) -> Array:
        """The vector from the first centre of each link to the second."""
        xp = namespace(self.areas)
        return xp.take(self.centres, self.second, axis=0) - xp.take(self.centres, self.first, axis=0)


def area_means(groups: Array, areas: Array, values: Array, count: int) -> Array:
    """Each group's mean of `values`, (n,) or (n, d), weighted by area; 0 for a group that does not occur."""
    xp = namespace(areas)
    weights = xp.maximum(areas, _LEAST_AREA)
    return (sum_by(groups, (values.T * weights).T, count).T / xp.maximum(sum_by(groups, weights, count), _LEAST_AREA)).T
