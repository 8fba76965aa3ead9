"""From what was found at the sites to every point."""

from typing import Any

from anatomykit.cleaning.curve import Curve
from anatomykit.cleaning.findings import Findings
from anatomykit.cleaning.neighbourhoods import Neighbourhoods
from anatomykit.cleaning.planes import axis_by_axis, vectors_at
from anatomykit.cleaning.sites import Sites
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import each_batch
from anatomykit.compute.fusion import fused
from anatomykit.compute.progress import Progress
from anatomykit.geometry.vectors import dot, length

#: A site speaks for the points within this many scales along its plane.
_ALONG = 2.0
#: And this many scales across it, or this many of the surface's thicknesses.
_ACROSS, _THICKNESSES = 0.35, 4.5
#: Up to this misfit, no better site is looked for.
_SNUG = 0.6
#: Beside an outlier, only within this share of its radius, beyond which the surface may begin.
_CLEAR = 0.9
_CANDIDATES = 6
#: A difference of colour, in 8-bit levels, that counts as much as being at the limit of a site's reach.
_COLOUR_STEP = 60.0


def assign_to_sites(
    curve: Curve, colours: Array | None, sites: Sites, around: Neighbourhoods, found: Findings, progress: Progress
) -> tuple[Array, Array]:
    """For each point of the curve, the site that speaks for it and how ill it fits there: over 1 is off the surface.

    Most points lie on a site before or after them on the curve, among sites that agree. Only the rest need a search.
    """
    xp, stride = namespace(curve.points), sites.stride
    is_kept = xp.maximum(found.shape_doubts, found.colour_doubts) <= 1
    is_settled = around.around(is_kept.astype(xp.float32)) == is_kept
    site_colours = None if colours is None else axis_by_axis(colours[curve.order[sites.rows]])
    along = _ALONG * around.scales
    across = around.scales * xp.maximum(_ACROSS, _THICKNESSES * around.planes.roughness)
    # A clump of outliers has no plane for its points to be off.
    across = xp.where(is_settled & ~is_kept, along, across)
    snug = xp.where(is_kept, _SNUG, xp.minimum(_CLEAR * around.radii / along, _SNUG)) * is_settled
    normals = around.planes.normals.T
    middles = around.points.T + normals * dot(around.planes.centres, normals.T) / 2
    reaches = xp.concatenate([middles, normals / across, along[None]])
    assigned, misfits = (xp.empty(len(curve.ranks), dtype=kind) for kind in (xp.int32, xp.float32))

    def assign_beside(batch: slice) -> Array:
        ranks = curve.ranks[batch]
        site = assigned[batch] = xp.minimum((ranks + stride // 2) // stride, len(around) - 1)
        fits = misfits[batch] = _misfit(*curve.points[batch].T, *reaches.take(site, axis=1)) * (site * stride != ranks)
        rows = xp.flatnonzero(fits > snug.take(site))
        # The curve jumps, but seldom on both sides of a point.
        site, rows = xp.minimum(2 * (ranks[rows] // stride) + 1 - site[rows], len(around) - 1), batch.start + rows
        fits = _misfit(*vectors_at(curve.points, rows).T, *reaches.take(site, axis=1))
        assigned[rows], misfits[rows] = site, fits
        return rows[fits > snug.take(site)]

    def search(batch: slice) -> None:
        rows = unsure[batch]
        points = vectors_at(curve.points, rows)
        near = sites.index.query(points, _CANDIDATES)[1].T.copy()
        costs = fits = _misfit(*points.T, *reaches.take(near, axis=1))
        if colours is not None and site_colours is not None:
            steps = length(vectors_at(site_colours, near) - colours[curve.order[rows]].astype(xp.float32))
            costs = fits + (fits > 1) * 10 + steps / _COLOUR_STEP
        best = costs.argmin(axis=0), xp.arange(len(rows))
        assigned[rows], misfits[rows] = near[best], fits[best]

    unsure = xp.concatenate(each_batch(assign_beside, curve.ranks, 3, "Judging every point", progress.part(0, 0.3)))
    each_batch(search, unsure, 3 * _CANDIDATES, "Judging every point", progress.part(0.3, 1))
    return assigned, misfits


@fused
def _misfit(xp: Any, x: Array, y: Array, z: Array, *reach: Array) -> Array:
    """A site's `reach` is its middle, its normal divided by how far it reaches that way, and how far it reaches."""
    middle_x, middle_y, middle_z, across_x, across_y, across_z, along = reach
    x, y, z = x - middle_x, y - middle_y, z - middle_z
    return xp.maximum(xp.abs(x * across_x + y * across_y + z * across_z), xp.sqrt(x * x + y * y + z * z) / along)
