"""The closest point on a triangle mesh, built on the neighbour search of either device."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.boxes import node_boxes, run_of_rows, tree_order
from anatomykit.compute.groups import argmin_by
from anatomykit.compute.neighbours import NeighbourIndex

#: The faces tried for an inexact answer.
_NEAR_FACES = 6
#: Point-triangle or point-box pairs tested in one batch: what fits a CPU's cache, and what keeps a GPU busy.
_HOST_PAIRS, _DEVICE_PAIRS = 1 << 15, 1 << 21


class SurfacePoints(NamedTuple):
    """For each query: the distance, the closest point, its face, and the weights of that face's three corners."""

    distances: Array
    points: Array
    faces: Array
    weights: Array


class SurfaceIndex:
    """Finds closest points: first on the face of the nearest site, then on any face whose box is nearer than that."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        self._corners = vertices[faces]
        sites, self._site_faces = _even_sites(self._corners)
        self._sites = NeighbourIndex(sites)
        self._pairs_at_once = _DEVICE_PAIRS if on_device(vertices) else _HOST_PAIRS

    def closest(self, queries: Array, exact: bool = True) -> SurfacePoints:
        """The closest points to `queries`, (n, 3). With `exact` off, only the few nearest faces are tested."""
        xp = namespace(queries)
        squared, faces, weights = self._among_nearest(queries, 1 if exact else _NEAR_FACES)
        for rows, rivals in self._faces_within(queries, squared) if exact else ():
            rival_squared, rival_weights = closest_on_triangles(queries[rows], self._corners[rivals])
            best = argmin_by(rows, rival_squared, len(queries))[rows] == xp.arange(len(rows))
            wins = xp.flatnonzero(best & (rival_squared < squared[rows]))
            rows = rows[wins]
            squared[rows], faces[rows], weights[rows] = rival_squared[wins], rivals[wins], rival_weights[wins]
        return SurfacePoints(xp.sqrt(squared), (weights[:, :, None] * self._corners[faces]).sum(axis=1), faces, weights)

    def _among_nearest(self, queries: Array, count: int) -> list[Array]:
        xp = namespace(queries)
        faces = self._site_faces[self._sites.query(queries, min(count, len(self._site_faces)))[1]]
        step = self._pairs_at_once // count
        batches = []
        for start in range(0, max(len(queries), 1), step):
            batch = slice(start, start + step)
            squared, weights = closest_on_triangles(queries[batch, None], self._corners[faces[batch]])
            best = xp.arange(len(squared)), squared.argmin(axis=1)
            batches.append((squared[best], faces[batch][best], weights[best]))
        return [xp.concatenate(column) for column in zip(*batches, strict=True)]

    def _faces_within(self, queries: Array, squared: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of query rows and faces, for each face whose box is nearer to a query than its `squared` distance."""
        xp = namespace(queries)
        boxes, leaf_faces = self._tree
        # Each step goes down two levels, so start at the level that leaves an even number. `width` is a level's nodes.
        width = 1 if len(leaf_faces).bit_length() % 2 else 2
        rows = xp.arange(width * len(queries))
        pending = [(rows // width, width + rows % width, width)]
        while pending:
            rows, nodes, width = pending.pop()
            if len(rows) > self._pairs_at_once // 4:
                half = len(rows) // 2
                pending += [(rows[:half], nodes[:half], width), (rows[half:], nodes[half:], width)]
            elif len(rows) and width == len(leaf_faces):
                yield rows, leaf_faces[nodes - width]
            elif len(rows):
                below, points = boxes.reshape(-1, 4, 2, 3)[nodes], queries[rows, None]
                gaps = xp.maximum(xp.maximum(below[:, :, 0] - points, points - below[:, :, 1]), 0)
                near = xp.flatnonzero(xp.einsum("nkd,nkd->nk", gaps, gaps) < squared[rows, None])
                pending.append((rows[near >> 2], 4 * nodes[near >> 2] + (near & 3), 4 * width))

    @cached_property
    def _tree(self) -> tuple[Array, Array]:
        """A tree with at most one face in a leaf: its boxes, and each leaf's face. An empty leaf is infinitely far."""
        xp = namespace(self._corners)
        count = len(self._corners)
        depth = max((count - 1).bit_length(), 2)
        first, second, third = (self._corners[:, corner] for corner in range(3))
        lows, highs = xp.minimum(xp.minimum(first, second), third), xp.maximum(xp.maximum(first, second), third)
        leaf_faces = xp.full(1 << depth, count)
        leaf_faces[run_of_rows(xp, count, depth)] = tree_order(lows + highs, depth - 2)
        nowhere = xp.full((1, 3), xp.inf, dtype=lows.dtype)
        lows, highs = xp.concatenate([lows, nowhere]), xp.concatenate([highs, -nowhere])
        return node_boxes(lows[leaf_faces], highs[leaf_faces]), leaf_faces


def closest_on_triangles(points: Array, corners: Array) -> tuple[Array, Array]:
    """Squared distance, (...), and corner weights, (..., 3), from points, (..., 3), to triangles, (..., 3, 3)."""
    xp = namespace(points)
    tiny = xp.finfo(corners.dtype).tiny
    side, other = corners[..., 1, :] - corners[..., 0, :], corners[..., 2, :] - corners[..., 0, :]
    offset = points - corners[..., 0, :]
    pairs = (side, side), (side, other), (other, other), (offset, side), (offset, other)
    ss, so, oo, ps, po = (xp.einsum("...d,...d->...", left, right) for left, right in pairs)

    def ratio(top: Array, bottom: Array) -> Array:
        return xp.minimum(xp.maximum(top, 0), xp.maximum(bottom, 0)) / xp.maximum(bottom, tiny)

    # The answer is the foot in the plane or lies on a side. All four candidates are points of the triangle.
    area = ss * oo - so * so
    inner = ratio(oo * ps - so * po, area)
    across = ratio(po - ps - so + ss, ss - 2 * so + oo)
    zero = xp.zeros_like(inner)
    u = xp.stack([inner, ratio(ps, ss), zero, 1 - across])
    v = xp.stack([xp.minimum(ratio(ss * po - so * ps, area), 1 - inner), zero, ratio(po, oo), across])
    best = (u * (u * ss + 2 * (v * so - ps)) + v * (v * oo - 2 * po)).argmin(axis=0)[None]
    u, v = xp.take_along_axis(u, best, axis=0)[0], xp.take_along_axis(v, best, axis=0)[0]
    gap = offset - u[..., None] * side - v[..., None] * other
    return xp.einsum("...d,...d->...", gap, gap), xp.stack([1 - u - v, u, v], axis=-1)


def _even_sites(corners: Array) -> tuple[Array, Array]:
    """Points spread evenly over the faces, several on a large one, and the face of each."""
    xp = namespace(corners)
    owners = xp.arange(len(corners))
    sites, site_faces, reach = [], [], None
    while len(corners):
        centres = corners.mean(axis=1)
        radii = xp.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
        reach = reach or 1.25 * float(xp.sqrt((radii * radii).mean()))
        small = radii <= reach
        sites.append(centres[small])
        site_faces.append(owners[small])
        corners, owners = _halved(corners[~small]), xp.tile(owners[~small], 2)
    return xp.concatenate(sites), xp.concatenate(site_faces)


def _halved(corners: Array) -> Array:
    """Each triangle as two, cut at the middle of its longest side."""
    xp = namespace(corners)
    longest = xp.linalg.norm(corners - xp.roll(corners, -1, axis=1), axis=2).argmax(axis=1)
    start, end, apex = (corners[xp.arange(len(corners)), (longest + turn) % 3] for turn in range(3))
    middle = (start + end) / 2
    return xp.concatenate([xp.stack([start, middle, apex], axis=1), xp.stack([middle, end, apex], axis=1)])
