"""A line scanner's strokes. The gaps between them hide how pieces join, but chance seldom lays points in a row."""

from typing import NamedTuple

from anatomykit.cleaning.curve import even_sample
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import VOLUMETRIC, planes_around
from anatomykit.cleaning.sites import Sites
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import in_batches
from anatomykit.compute.groups import mean_by

#: A point is in a stroke if it and this many neighbours have less than this breadth.
_RUN, _STRAIGHT = 4, 0.02
#: A stub is too short to look straight, but its points are within this many of a stroke's steps of each other.
_STUB = 3.0
#: What the doubt of a piece is divided by, if half of it is in strokes.
_RELIEF = 4.0


class Strokes(NamedTuple):
    """Masks of the sites. Both are all false unless the strokes `are_most` of the scan."""

    is_straight: Array
    may_be_stub: Array
    are_most: bool

    def relief(self, pieces: Array, dirt: Array) -> Array:
        """What to divide each site's doubt by. Strays can pair up by chance, so stubs count only in a clean scan."""
        if not self.are_most:
            return namespace(pieces).ones(len(pieces))
        credit = namespace(pieces).maximum(self.is_straight, self.may_be_stub * (1 - dirt))
        return 1 + (_RELIEF - 1) * (4 * mean_by(pieces, credit, len(pieces)) - 1).clip(0, 1)[pieces]


def find_strokes(sites: Sites, around: Neighbourhoods) -> Strokes:
    xp, points = namespace(sites.rows), sites.index.points

    def measure(centres: Array) -> tuple[Array, Array]:
        _, distances, planes = planes_around(sites.finest, centres, _RUN)
        return planes.breadth < _STRAIGHT, distances[1]

    is_straight, steps = measure(even_sample(points))
    if is_straight.mean(dtype=xp.float32) < 0.5:
        none = xp.zeros(len(points), dtype=bool)
        return Strokes(none, none, False)
    is_straight, gaps = in_batches(lambda batch: measure(points[batch]), points, 3 * _RUN)
    return Strokes(is_straight, (gaps < _STUB * xp.median(steps)) & (around.planes.roughness < VOLUMETRIC), True)
