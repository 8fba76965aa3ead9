"""The closest point on a triangle mesh, built on the neighbour search of either device."""

from typing import NamedTuple

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex

_FIRST_CANDIDATES = 6
#: Point-triangle pairs tested in one batch, which bounds the memory.
_PAIRS_AT_ONCE = 1 << 19


class SurfacePoints(NamedTuple):
    """For each query: the distance, the closest point, its face, and the weights of that face's three corners."""

    distances: Array
    points: Array
    faces: Array
    weights: Array


class SurfaceIndex:
    """Finds closest points by testing the faces whose sites, spread evenly over the mesh, are nearest."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        self._corners = vertices[faces]
        sites, self._site_faces, self._reach = _even_sites(self._corners)
        self._sites = NeighbourIndex(sites)

    def closest(self, queries: Array, exact: bool = True) -> SurfacePoints:
        """The closest points to `queries`, (n, 3). With `exact` off, only the few nearest faces are tested."""
        xp = namespace(queries)
        site_count = len(self._site_faces)
        count = min(_FIRST_CANDIDATES, site_count)
        distances, faces, weights, horizon = self._among_nearest(queries, count)
        unsure = xp.arange(len(queries))
        while exact and count < site_count:
            # A face not yet tested has its sites beyond the horizon, and each of its points within reach of one.
            unsure = unsure[horizon - self._reach < distances[unsure]]
            if len(unsure) == 0:
                break
            count = min(3 * count, site_count)
            distances[unsure], faces[unsure], weights[unsure], horizon = self._among_nearest(queries[unsure], count)
        return SurfacePoints(distances, (weights[:, :, None] * self._corners[faces]).sum(axis=1), faces, weights)

    def _among_nearest(self, queries: Array, count: int) -> list[Array]:
        xp = namespace(queries)
        step = max(1, _PAIRS_AT_ONCE // count)
        batches = []
        for start in range(0, max(len(queries), 1), step):
            batch = queries[start : start + step]
            site_distances, sites = self._sites.query(batch, count)
            faces = self._site_faces[sites]
            squared, weights = closest_on_triangles(batch[:, None], self._corners[faces])
            best = xp.arange(len(batch)), squared.argmin(axis=1)
            batches.append((xp.sqrt(squared[best]), faces[best], weights[best], site_distances[:, -1]))
        return [xp.concatenate(column) for column in zip(*batches, strict=True)]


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


def _even_sites(corners: Array) -> tuple[Array, Array, float]:
    """Sites, their faces, and a distance within which every point of a face has one of that face's sites."""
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
    return xp.concatenate(sites), xp.concatenate(site_faces), reach or 0.0


def _halved(corners: Array) -> Array:
    """Each triangle as two, cut at the middle of its longest side."""
    xp = namespace(corners)
    longest = xp.linalg.norm(corners - xp.roll(corners, -1, axis=1), axis=2).argmax(axis=1)
    start, end, apex = (corners[xp.arange(len(corners)), (longest + turn) % 3] for turn in range(3))
    middle = (start + end) / 2
    return xp.concatenate([xp.stack([start, middle, apex], axis=1), xp.stack([middle, end, apex], axis=1)])
