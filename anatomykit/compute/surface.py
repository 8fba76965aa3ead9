"""The closest point on a triangle mesh, built on the neighbour search of either device."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from anatomykit.compute.arrays import Array, namespace, on_device
from anatomykit.compute.boxes import node_boxes, run_of_rows, tree_order
from anatomykit.compute.fusion import fused
from anatomykit.compute.groups import argmin_by
from anatomykit.compute.neighbours import NeighbourIndex

#: The faces tried for an inexact answer.
_NEAR_FACES = 6
#: A face is cut until no piece's radius is over this many times the faces' RMS radius.
_SITE_REACH = 1.25
#: Point-triangle or point-box pairs tested in one batch: what fits a CPU's cache, and what keeps a GPU busy.
_HOST_PAIRS, _DEVICE_PAIRS = 1 << 14, 1 << 21


class SurfacePoints(NamedTuple):
    """For each query: the distance, the closest point, its face, and the weights of that face's three corners."""

    distances: Array
    points: Array
    faces: Array
    weights: Array


class SurfaceIndex:
    """Finds closest points: first on the face of the nearest site, then on any face whose box is nearer than that."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        self._corners = namespace(vertices).take(vertices, faces, axis=0)
        sites, self._site_faces = _even_sites(self._corners)
        self._sites = NeighbourIndex(sites)
        self._pairs_at_once = _DEVICE_PAIRS if on_device(vertices) else _HOST_PAIRS

    def closest(self, queries: Array, exact: bool = True) -> SurfacePoints:
        """The closest points to `queries`, (..., 3). With `exact` off, only the few nearest faces are tested."""
        xp, shape, queries = namespace(queries), queries.shape[:-1], queries.reshape(-1, 3)
        squared, faces, weights = self._among_nearest(queries, 1 if exact else _NEAR_FACES)
        for rows, rivals in self._faces_within(queries, squared) if exact else ():
            rival_squared, rival_weights = closest_on_triangles(queries[rows], self._corners[rivals])
            best = argmin_by(rows, rival_squared, len(queries))[rows] == xp.arange(len(rows))
            wins = xp.flatnonzero(best & (rival_squared < squared[rows]))
            rows = rows[wins]
            squared[rows], faces[rows], weights[rows] = rival_squared[wins], rivals[wins], rival_weights[wins]
        found = xp.sqrt(squared), (weights[:, None] @ self._corners[faces])[:, 0], faces, weights
        return SurfacePoints(*(values.reshape(shape + values.shape[1:]) for values in found))

    def _among_nearest(self, queries: Array, count: int) -> list[Array]:
        xp = namespace(queries)
        faces = self._site_faces[self._sites.query(queries, min(count, len(self._site_faces)))[1]]
        step = self._pairs_at_once // count
        batches = []
        for start in range(0, max(len(queries), 1), step):
            batch = slice(start, start + step)
            squared, weights = closest_on_triangles(queries[batch, None], xp.take(self._corners, faces[batch], axis=0))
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
    vectors = points, *(corners[..., corner, :] for corner in range(3))
    coordinates = (vector[..., axis] for vector in vectors for axis in range(3))
    squared, *weights = _on_triangle(float(xp.finfo(corners.dtype).tiny), *coordinates)
    return squared, xp.stack(weights, axis=-1)


@fused
def _on_triangle(xp: Any, tiny: float, *coordinates: Array) -> tuple[Array, ...]:
    """The coordinates are those of the point, and then of each corner."""
    offset, side, other = ([coordinates[at + axis] - coordinates[3 + axis] for axis in range(3)] for at in (0, 6, 9))
    pairs = (side, side), (side, other), (other, other), (offset, side), (offset, other)
    ss, so, oo, ps, po = (x * a + y * b + z * c for (x, y, z), (a, b, c) in pairs)

    def ratio(top: Array, bottom: Array) -> Array:
        bottom = xp.maximum(bottom, tiny)
        return xp.minimum(xp.maximum(top, 0), bottom) / bottom

    def excess(u: Array, v: Array) -> Array:
        return u * (u * ss + 2 * (v * so - ps)) + v * (v * oo - 2 * po)

    # The answer is the foot in the plane or lies on a side. All four candidates are points of the triangle.
    area = ss * oo - so * so
    u = ratio(oo * ps - so * po, area)
    v = xp.minimum(ratio(ss * po - so * ps, area), 1 - u)
    least, zero, across = excess(u, v), 0 * u, ratio(po - ps - so + ss, ss - 2 * so + oo)
    for rival in (ratio(ps, ss), zero), (zero, ratio(po, oo)), (1 - across, across):
        rivals = excess(*rival)
        is_nearer = rivals < least
        u, v, least = xp.where(is_nearer, rival[0], u), xp.where(is_nearer, rival[1], v), xp.minimum(rivals, least)
    x, y, z = (offset[axis] - u * side[axis] - v * other[axis] for axis in range(3))
    return x * x + y * y + z * z, 1 - u - v, u, v


def _even_sites(corners: Array) -> tuple[Array, Array]:
    """Points spread evenly over the faces, several on a large one, and the face of each."""
    xp = namespace(corners)
    owners, corners = xp.arange(len(corners)), xp.ascontiguousarray(corners.transpose(1, 2, 0))
    pieces, turns, reach = [], xp.arange(3)[:, None], None
    while len(owners):
        centres = corners.sum(axis=0) / 3
        arms = ((corners - centres) ** 2).sum(axis=1)
        radii = arms.max(axis=0)
        reach = _SITE_REACH**2 * radii.mean() if reach is None else reach
        is_large = radii > reach
        pieces.append((centres.T, owners, is_large))
        # Each is cut at the middle of its longest side, which is opposite the corner nearest to its centre.
        large = xp.flatnonzero(is_large)
        apex, start, end = corners[(arms[:, large].argmin(axis=0) + turns) % 3, :, large].swapaxes(1, 2)
        middle = (start + end) / 2
        corners = xp.stack([start, middle, middle, end, apex, apex], axis=1).reshape(3, 3, -1).swapaxes(0, 1)
        owners = xp.tile(owners[large], 2)
    sites, owners, is_large = map(xp.concatenate, zip(*pieces, strict=True))
    small = xp.flatnonzero(~is_large)
    return xp.take(sites, small, axis=0), owners[small]
