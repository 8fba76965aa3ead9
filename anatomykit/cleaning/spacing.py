"""The distinct points of a cloud, and the length that every stage measures in."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.neighbours import NeighbourIndex

#: The points in a neighbourhood, besides its centre.
NEIGHBOURS = 16
_SAMPLE_SIZE = 4000
#: No lattice plane lies across this direction, so only equal points are equally far along it.
_SKEW = (0.2**0.5, 0.11**0.5, 0.03**0.5)
#: In neighbourhood radii. Farther points are drawn in to here, so that their squares fit float32.
_HORIZON = 1e9


def distinct_points(points: Array) -> tuple[Array, Array]:
    """One row for each position, in an order that does not depend on the input's, and each point's place among them.

    Repeated points, such as an STL's corners or a depth camera's zeros, would pass for dense surface.
    """
    xp = namespace(points)
    along = points[:, 0] * _SKEW[0] + points[:, 1] * _SKEW[1] + points[:, 2] * _SKEW[2]
    order = xp.argsort(along, kind="stable")
    ordered = points[order]
    is_new = xp.ones(len(points), dtype=bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    place = xp.empty(len(points), dtype=xp.int32)
    place[order] = xp.cumsum(is_new) - 1
    return order[is_new], place


def even_sample(points: Array) -> Array:
    return points[:: max(1, len(points) // _SAMPLE_SIZE)]


def in_neighbourhood_radii(points: Array) -> tuple[Array, float]:
    """Distinct points as float32 about their median, in units of the median neighbourhood's radius, and that radius."""
    xp = namespace(points)
    centred = points - xp.median(even_sample(points), axis=0)
    distances, _ = NeighbourIndex(centred).query(even_sample(centred), NEIGHBOURS + 1)
    radius = float(xp.median(distances[:, -1]))
    return (xp.clip(centred, -_HORIZON * radius, _HORIZON * radius) / radius).astype(xp.float32), radius
