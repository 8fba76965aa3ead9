"""From what was found at the sites to every point."""

from anatomykit.cleaning.batches import in_batches
from anatomykit.cleaning.findings import Findings
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.sites import Curve, Sites
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.progress import Progress
from anatomykit.geometry.vectors import dot, length

#: A site speaks for the points within this many scales along its plane.
_ALONG = 2.0
#: And this many scales across it, or this many of the surface's thicknesses.
_ACROSS, _THICKNESSES = 0.35, 4.5
#: Up to this misfit, no better site is looked for.
_SNUG = 0.6
_CANDIDATES = 6
#: A difference of colour, in 8-bit levels, that counts as much as being at the limit of a site's reach.
_COLOUR_STEP = 60.0


def assign_to_sites(
    curve: Curve, colours: Array | None, sites: Sites, around: Neighbourhoods, found: Findings, progress: Progress
) -> tuple[Array, Array]:
    """For each point of the curve, the site that speaks for it and how ill it fits there: over 1 is off the surface.

    Most points lie on the site beside them on the curve, among sites that agree. Only the rest need a search.
    """
    xp = namespace(curve.points)
    is_kept = xp.maximum(found.shape_doubts, found.colour_doubts) <= 1
    is_settled = around.around(is_kept.astype(xp.float32)) == is_kept
    site_colours = None if colours is None else colours[curve.order[sites.rows]]
    along = _ALONG * around.scales
    across = around.scales * xp.maximum(_ACROSS, _THICKNESSES * around.planes.roughness)
    # A clump of outliers has no plane for its points to be off.
    across = xp.where(is_settled & ~is_kept, along, across)
    middles = around.points + around.planes.normals * dot(around.planes.centres, around.planes.normals)[:, None] / 2

    def misfit(points: Array, site: Array) -> Array:
        offsets = points - middles.take(site, axis=0)
        heights = abs(dot(offsets, around.planes.normals.take(site, axis=0)))
        return xp.maximum(heights / across.take(site), length(offsets) / along.take(site))

    def assign(batch: slice) -> tuple[Array, ...]:
        points, ranks = curve.points[batch], curve.ranks[batch]
        site = xp.minimum((ranks + sites.stride // 2) // sites.stride, len(around) - 1)
        misfits = xp.where(ranks % sites.stride == 0, 0, misfit(points, site))
        rows = xp.flatnonzero(((misfits > _SNUG) | ~is_settled.take(site)) & (misfits > 0))
        near = sites.index.query(points[rows], _CANDIDATES)[1]
        costs = fits = misfit(points[rows][:, None], near)
        if colours is not None and site_colours is not None:
            own, theirs = colours[curve.order[batch][rows]].astype(xp.float32), site_colours.take(near, axis=0)
            costs = fits + (fits > 1) * 10 + length(own[:, None] - theirs) / _COLOUR_STEP
        best = xp.arange(len(rows)), costs.argmin(axis=1)
        site[rows], misfits[rows] = near[best], fits[best]
        return site, misfits

    site, misfits = in_batches(assign, curve.points, "Judging every point", progress)
    return site, misfits
