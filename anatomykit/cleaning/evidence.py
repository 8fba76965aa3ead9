"""The evidence that a cluster is true surface. Every test is a ratio that passes from 1 up."""

from typing import NamedTuple

from anatomykit.cleaning.bodies import Clusters
from anatomykit.cleaning.findings import all_of, any_of
from anatomykit.cleaning.planes import TINY, VOLUMETRIC
from anatomykit.compute.arrays import Array, namespace

#: The widest gap to a true fragment, in its own spans and at most one of the body's. A clean scan doubles it.
REACH = 5.0
#: The body can hide most of a limb, so a large, smooth cluster that faces its rim may be this many times as far off.
_HIDDEN = 1.6
#: From this size, or up to this roughness, facing the surface's rim is enough. Others must also line up with it.
_SUBSTANTIAL, _SMOOTH = 100, 0.045
#: A smooth cluster of this size, and this share of the largest, is true surface wherever near the body it lies.
_AMPLE, _AMPLE_SHARE = 450, 0.03
#: A scan is in fragments from this many true ones. Mismatched ones are rougher than `_TIDY`.
_MANY, _TIDY = 3, 0.11
#: One less the flatness of a strip that bends through 100 degrees.
_CURL = 0.35
#: The flatness of a bowl whose rim slopes at 55 degrees.
_WRAPPED = 0.5
#: A specimen can hide as much of itself as it is wide, which is this many of its spans.
_WIDTH = 2.0
#: Seen beyond what is hidden, a part has this many sites, and is this smooth or has less flatness than `_BENT`.
_GLIMPSE, _CRISP, _BENT = 30, 0.07, 0.7
#: A sparse part has between these multiples of the usual radius, and is smoother than a solid.
_SPARSE, _SPARSEST, _SOLID = 1.6, 10.0, 0.275


class View(NamedTuple):
    """Each cluster's gap to the kept surface, and the shares of it that face the rim, line up with it, and touch."""

    gaps: Array
    facing: Array
    lined_up: Array
    touching: Array


def continues(clusters: Clusters, view: View, flatness: Array, usual_roughness: Array, kept_count: Array) -> Array:
    """How well each cluster continues the surface."""
    xp, sizes, roughness = namespace(flatness), clusters.sizes, clusters.roughness
    sheet_like = xp.maximum(VOLUMETRIC, 1.5 * usual_roughness) / roughness
    substantial = xp.maximum(xp.minimum(sizes / _SUBSTANTIAL, 1), _SMOOTH / roughness)
    alike = xp.minimum(xp.maximum(2.5 * usual_roughness, VOLUMETRIC / 2) / roughness + (sizes / _AMPLE) ** 2, 1)

    facing = 2 * xp.minimum(view.facing, substantial**2)
    # Outliers come as clumps and as nearly flat sheets, and never curl like a finger or the inside of a mouth.
    curled = all_of((1 - flatness) / _CURL, (0.9 * sheet_like) ** 4, 2 * sizes / _SUBSTANTIAL)
    ample = all_of(
        (1 + facing) * sizes / xp.maximum(_AMPLE_SHARE * sizes.max(), _AMPLE), 2 * usual_roughness / roughness
    )
    stretch = xp.maximum(2 - clusters.dirt, _HIDDEN * (all_of(ample, facing) > 1))
    near = xp.minimum(REACH * clusters.spans, clusters.body_span) * stretch / view.gaps
    matched = alike * any_of(facing, 2 * view.lined_up)
    fits = any_of(matched, all_of(any_of(curled, ample), near / (1 + clusters.dirt / 2)))
    # Where a scan has no plain outliers and is in fragments throughout, another tidy one is true.
    lenient = all_of(_TIDY / roughness, (1 - clusters.dirt) / 0.6, kept_count / _MANY)
    return all_of(any_of(fits, lenient), near, sheet_like**4)


def differs_in_spacing(clusters: Clusters, view: View, usual_radius: Array) -> Array:
    """How well each cluster passes for a part that only its spacing cuts off: a dense detail, or a sparse limb."""
    sizes, roughness, sparseness = clusters.sizes, clusters.roughness, clusters.radii / usual_radius
    sparse = all_of(sparseness / _SPARSE, _SPARSEST / sparseness, clusters.radii / view.gaps)
    # Both sides of a thin part share a sparse neighbourhood, which is then nearly as rough as haze.
    surface_like = any_of(_TIDY / roughness, all_of(2 * view.facing, _SOLID / roughness))
    return any_of(view.touching / 0.6, all_of(sparse, surface_like, sizes / (_AMPLE_SHARE * sizes.max())))


def stands_alone(clusters: Clusters, view: View, flatness: Array, usual_roughness: Array) -> Array:
    """How well each cluster passes for a body: one side of a second specimen, or a part whose root is hidden."""
    xp, sizes, roughness = namespace(flatness), clusters.sizes, clusters.roughness
    is_smooth = roughness < xp.maximum(_TIDY, 1.5 * usual_roughness).clip(0, VOLUMETRIC)
    is_specimen = is_smooth & (flatness < _WRAPPED) & (sizes >= _SUBSTANTIAL)

    crisp = (_TIDY + clusters.dirt * (_CRISP - _TIDY)) / roughness
    large = sizes / xp.maximum(_AMPLE_SHARE * sizes.max(), _SUBSTANTIAL)
    in_place = all_of(crisp, any_of(large, all_of(2 * view.facing, sizes / _GLIMPSE)))
    bent = all_of((1 - flatness) / (1 - _BENT), _TIDY / roughness, 2 * sizes / _SUBSTANTIAL)
    # A thin tube is as rough as a flattened clump, so it passes only where there are no plain outliers.
    tube = all_of(_WRAPPED / xp.maximum(flatness, TINY), VOLUMETRIC / roughness, sizes / _SUBSTANTIAL)
    tube = all_of(tube, (1 - clusters.dirt) / 0.6)
    reach = clusters.body_span * (_WIDTH + (1 - clusters.dirt) * (sizes >= _SUBSTANTIAL))
    return xp.where(is_specimen, xp.inf, all_of(any_of(in_place, bent, tube), reach / view.gaps))
