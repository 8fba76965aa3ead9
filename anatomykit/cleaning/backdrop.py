"""Stage 3: doubt attached regions that have the outliers' colour and do not lie in the surface."""

from anatomykit.cleaning.findings import all_of, any_of
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import VOLUMETRIC
from anatomykit.cleaning.protrusions import stance_on
from anatomykit.compute.arrays import Array, namespace, ndimage_for
from anatomykit.compute.groups import sum_by

_BINS = 32
#: A colour is suspect if its share of the outliers is this many times its share of the surface.
_SUSPECT = 4.5
#: Fewer votes than this teach less about the backdrop.
_FEW_VOTES = 40
#: About the density of a colour that covers 1% of the surface. None counts as rarer, or a few outliers could damn it.
_RARE = 2e-5
_LEAST_SITES = 4
#: A painted mark lies in the surface. A region goes if it rises at this sine, or this share is rim or rough.
_RISING, _RAGGED = 0.65, 0.2


def colour_density(colours: Array, weights: Array, blur: float) -> Array:
    """For each of the `colours`, the summed weights of those like it. `blur` is in 8-bit levels."""
    xp = namespace(colours)
    red, green, blue = (colours[:, channel].astype(xp.int32) * _BINS // 256 for channel in range(3))
    bins = (red * _BINS + green) * _BINS + blue
    sums = sum_by(bins, weights.astype(xp.float32), _BINS**3).reshape(_BINS, _BINS, _BINS)
    return ndimage_for(sums).gaussian_filter(sums, blur * _BINS / 256).ravel()[bins]


def doubt_backdrop(
    around: Neighbourhoods, colours: Array, attached: Array, trust: Array, votes: Array
) -> tuple[Array, Array]:
    """Each site's doubt and region. Only those in the mask `attached` may go.

    `trust` weighs the sites of the surface, and `votes` the outliers found so far.
    """
    xp = namespace(votes)
    among_outliers = colour_density(colours, votes, 8) / xp.maximum(votes.sum(), _FEW_VOTES)
    on_surface = colour_density(colours, trust, 8) / xp.maximum(trust.sum(), 1)
    odds = among_outliers / (on_surface + _RARE)
    suspect = attached & (odds > _SUSPECT)
    lumps, base = around.lumps(suspect, _LEAST_SITES), (trust > 0) & ~suspect
    if lumps.count == 0 or not base.any():
        return xp.zeros(len(votes)), lumps.pieces
    rising = stance_on(around, base, lumps).steepness / _RISING
    roughness = around.planes.roughness
    is_odd = (around.on_rim | (roughness > xp.maximum(VOLUMETRIC, 2 * xp.median(roughness)))).astype(xp.float32)
    ragged = lumps.mean(is_odd) / xp.maximum(_RAGGED, 3 * is_odd[base].mean())
    # True surface has rims and rough places too, so these need a colour that is twice as suspect.
    telling = lumps.mean(xp.minimum(odds / (2 * _SUSPECT), 3))
    return all_of(lumps.at_sites(any_of(rising, all_of(ragged, telling)) ** 2), odds / _SUSPECT), lumps.pieces
