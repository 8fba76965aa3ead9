"""What a mesh's faces add: they say what hangs together, however far apart its points are."""

from anatomykit.cleaning.findings import Findings
from anatomykit.cleaning.sites import Curve
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import argmin_by, count_by, mean_by, sum_by
from anatomykit.geometry.vectors import dot, length

#: A shell with this share of the largest one's area is a body, however few its points.
_BODY_SHARE = 0.15
#: A doubtful point is a spike if it is this many times as far from the ring of its neighbours as that ring is wide.
_SPIKE = 10.0


def follow_faces(curve: Curve, links: Array, found: Findings) -> Findings:
    """Every point of a shell is as safe as its safest, but for spikes. `links`, (m, 2), join rows of the curve."""
    xp = namespace(links)
    is_spike = _spikes(curve.points, links, found.shape_doubts)
    links = links[~(is_spike[links[:, 0]] | is_spike[links[:, 1]])]
    count, shell_of_cell = connected_components(curve.cell_count, curve.ranks[links[:, 0]], curve.ranks[links[:, 1]])
    shells = shell_of_cell[curve.ranks]
    safest = found.at(argmin_by(shells, found.shape_doubts, count))
    edges = curve.points[links[:, 0]] - curve.points[links[:, 1]]
    areas = sum_by(shells[links[:, 0]], dot(edges, edges), count)
    is_body = (areas > _BODY_SHARE * areas.max()) & (safest.shape_doubts > 1)
    bodies = xp.where(is_body, found.bodies.max() + xp.cumsum(is_body), safest.bodies)
    return found._replace(
        shape_doubts=(safest.shape_doubts * ~is_body)[shells],
        bodies=bodies.astype(xp.int32)[shells],
        pieces=safest.pieces[shells],
    )


def _spikes(points: Array, links: Array, doubts: Array) -> Array:
    xp, count = namespace(points), len(points)
    is_doubtful = doubts > 1
    links = links[is_doubtful[links[:, 0]] != is_doubtful[links[:, 1]]]
    tips, ring = xp.where(is_doubtful[links[:, :1]], links, links[:, ::-1]).T
    middles = mean_by(tips, points[ring], count)
    widths = mean_by(tips, length(points[ring] - middles[tips]), count)
    is_spike = xp.zeros(count, dtype=bool)
    is_spike[tips] = (length(points[tips] - middles[tips]) > _SPIKE * widths[tips]) & (widths[tips] > 0)
    return is_spike & (count_by(tips, count) > 2)
