"""What a mesh's faces add: they say what hangs together, however far apart its points are."""

from anatomykit.cleaning.curve import Curve
from anatomykit.cleaning.findings import Findings
from anatomykit.cleaning.neighbourhoods import Links
from anatomykit.cleaning.planes import vectors_at
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import in_batches
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import argmin_by, count_by, mean_by, sum_by
from anatomykit.geometry.vectors import dot, length

#: A shell with this share of the largest one's area is a body, however few its points.
_BODY_SHARE = 0.15
#: A doubtful point is a spike if it is this many times as far from the ring of its neighbours as that ring is wide.
_SPIKE = 10.0


def follow_faces(curve: Curve, links: Links, found: Findings) -> Findings:
    """Every point of a shell is as safe as its safest, but for spikes. `links` join rows of the curve."""
    xp = namespace(curve.points)
    is_spike = _spikes(curve.points, links, found.shape_doubts)
    is_sound = ~xp.logical_or(*links.through(is_spike))
    # The edges of a spike become loops, which join nothing and have no length.
    links = Links(links.first, xp.where(is_sound, links.second, links.first))
    count, shell_of_cell = connected_components(curve.cell_count, *links.through(curve.ranks))
    shells = shell_of_cell[curve.ranks]
    safest = found.at(argmin_by(shells, found.shape_doubts, count))

    def measure(batch: slice) -> tuple[Array, ...]:
        edges = vectors_at(curve.points, links.first[batch]) - vectors_at(curve.points, links.second[batch])
        return shells.take(links.first[batch]), dot(edges, edges)

    shell_of_edge, squares = in_batches(measure, links.first, 3)
    areas = sum_by(shell_of_edge, squares, count)
    is_body = (areas > _BODY_SHARE * areas.max()) & (safest.shape_doubts > 1)
    bodies = xp.where(is_body, found.bodies.max() + xp.cumsum(is_body), safest.bodies)
    return found._replace(
        shape_doubts=(safest.shape_doubts * ~is_body)[shells],
        bodies=bodies.astype(xp.int32)[shells],
        pieces=safest.pieces[shells],
    )


def _spikes(points: Array, links: Links, doubts: Array) -> Array:
    xp, count = namespace(points), len(points)
    is_doubtful = doubts > 1
    first, second = links.where(xp.logical_xor(*links.through(is_doubtful)))
    tips, ring = xp.where(is_doubtful[first], first, second), xp.where(is_doubtful[first], second, first)
    middles = mean_by(tips, points[ring], count)
    widths = mean_by(tips, length(points[ring] - middles[tips]), count)
    is_spike = xp.zeros(count, dtype=bool)
    is_spike[tips] = (length(points[tips] - middles[tips]) > _SPIKE * widths[tips]) & (widths[tips] > 0)
    return is_spike & (count_by(tips, count) > 2)
