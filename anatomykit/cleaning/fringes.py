"""Doubt a rim that has taken on the colour of what lay behind it, as stereo matching makes outlines do."""

from anatomykit.cleaning.backdrop import colour_density
from anatomykit.cleaning.findings import HARMLESS, all_of
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import TINY, axis_by_axis, vectors_at
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import in_batches
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.geometry.vectors import length

#: The width of a fringe, in scales.
_WIDTH = 1.5
_REFERENCES, _MOST_CONTROLS = 12, 5000
#: In scales. A thin limb is all rim, and surface that is farther off than this says nothing of its colour.
_FARTHEST = 10.0
#: A site stands out if its colour is this far, in 8-bit levels, from that of all its references.
_CONTRAST = 42.0
#: A scan has a fringe if this share of its rim stands out, and this many times the share in the next band inwards.
_WIDESPREAD, _EXCESS = 0.06, 1.35
#: A rim that is smoother than this was measured well, so its colour is its own.
_CRISP = 0.045
#: A colour is the backdrop's if this share of the sites that have it stand out on the rim.
_CONFINED = 0.5
#: And they are spread over this share of the rim's extent.
_SPREAD = 0.65
#: Fewer sites than this, or than this share of the surface, are a mark that happens to lie on the rim.
_LEAST_SITES, _LEAST_SHARE = 150, 0.01


def doubt_fringes(around: Neighbourhoods, colours: Array, kept: Array) -> tuple[Array, Array]:
    """Each site's doubt as part of a fringe of one backdrop's colour, and as part of one of changing colours.

    A textured surface has contrast everywhere, so only an excess of it at the rim counts.
    """
    xp = namespace(kept)
    plain, varied, rim = xp.zeros(len(kept)), xp.zeros(len(kept)), xp.flatnonzero(kept & around.on_rim)
    if len(rim) < _LEAST_SITES / 2:
        return plain, varied
    depths = _depths(around, rim, kept) / _WIDTH
    bands = depths < 1, (depths >= 1) & (depths < 2), depths >= 2
    outer, inner, core = (xp.flatnonzero(kept & band) for band in bands)
    if min(len(inner), len(core)) < _REFERENCES:
        return plain, varied
    blurred = around.planes.roughness[outer].mean() / _CRISP
    if blurred**4 <= HARMLESS:
        return plain, varied
    contrast = _contrast(around, colours, outer, xp.concatenate([inner, core]))
    stands_out, enough = contrast > 1, xp.maximum(_LEAST_SHARE * kept.sum(), _LEAST_SITES)
    if stands_out.sum() < enough / 2:
        return plain, varied
    control = _contrast(around, colours, inner[:: 1 + len(inner) // _MOST_CONTROLS], core) > 1
    excess = stands_out.mean() / (_EXCESS * control.mean() + TINY)
    mismatched = all_of(excess, blurred)

    votes = xp.zeros(len(kept))
    votes[outer] = stands_out
    confined = (colour_density(colours, votes, 6) / (colour_density(colours, kept, 6) + 1))[outer] / _CONFINED
    explained = outer[stands_out & (confined > 1)]
    if len(explained):
        all_round = _all_round(around.points, explained, rim)
        plain[outer] = xp.minimum(confined, all_of(len(explained) / enough, mismatched, all_round) ** 4)
    # Where one backdrop explains the fringe, a rim of any other colour is a highlight or a mark.
    has_backdrop = stands_out.sum() < 4 * len(explained)
    all_round = _all_round(around.points, outer[stands_out], rim)
    fringed = all_of(stands_out.mean() / _WIDESPREAD, stands_out.sum() / enough, mismatched, all_round)
    varied[outer] = xp.minimum(contrast, fringed**4) * ~has_backdrop
    return plain, varied


def _all_round(points: Array, rows: Array, rim: Array) -> Array:
    """A backdrop shows all round the outline, and a thin part of its own colour in one place."""
    own, whole = (length(points[each] - points[each].mean(axis=0)).mean() for each in (rows, rim))
    return own / whole / _SPREAD


def _depths(around: Neighbourhoods, rim: Array, kept: Array) -> Array:
    """How far each site is from the rim, in scales; infinite for those that are over four neighbourhoods away."""
    xp = namespace(rim)
    is_near, depths = xp.zeros(len(kept), dtype=bool), xp.full(len(kept), xp.inf)
    is_near[rim] = True
    for _ in range(4):
        around.grow(is_near)
    rows = xp.flatnonzero(is_near & kept)
    depths[rows] = NeighbourIndex(around.points[rim]).nearest(around.points[rows])[0] / around.scales[rows]
    return depths


def _contrast(around: Neighbourhoods, colours: Array, rows: Array, references: Array) -> Array:
    """How far the colour of each of the `rows` is from the most similar of the `references` nearest to it."""
    points = around.points
    index = NeighbourIndex(vectors_at(points, references))
    levels = axis_by_axis(colours)

    def compare(batch: slice) -> tuple[Array, ...]:
        some = rows[batch]
        gaps, nearest = index.query(vectors_at(points, some), _REFERENCES, slack=0.1)
        steps = length(vectors_at(levels, references.take(nearest.T)) - vectors_at(levels, some)).min(axis=0)
        return (steps / _CONTRAST * (gaps[:, 0] < _FARTHEST * around.scales[some]),)

    return in_batches(compare, rows, 3 * _REFERENCES)[0]
