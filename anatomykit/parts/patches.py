"""Coarsening regions into patches of even size that stop at creases."""

from dataclasses import dataclass

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import Graph
from anatomykit.compute.groups import argmin_by, sum_by
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.vectors import length, unit
from anatomykit.parts.regions import Regions, area_means

#: The detour, in patch widths per radian, that keeps a patch from growing across a crease or a ridge.
_CREASE_COST, _RIDGE_COST = 1.5, 0.3
#: A grid cell that the surface only grazes, by less than this share of its side squared, starts no patch.
_GRAZED = 0.15
_CELL_BITS = 20


@dataclass(frozen=True, eq=False)
class Patches:
    """`patch_of` gives each fine region's patch, and `sites` the fine region from which each patch grew."""

    regions: Regions
    patch_of: Array
    sites: Array


def coarsen(
    fine: Regions, width: float | Array, required_sites: Array | None = None, progress: Progress = SILENT
) -> Patches:
    """Geodesic Voronoi cells `width` across: one number, or one for each region. A required site gets its own."""
    xp = namespace(fine.areas)
    widths = xp.broadcast_to(xp.asarray(width), fine.areas.shape)
    sites = _spread_sites(fine, widths)
    sites = xp.unique(sites if required_sites is None else xp.concatenate([sites, required_sites]))
    progress("Making patches", 0.4)
    detours = widths[fine.first] * xp.maximum(-_CREASE_COST * fine.bends, _RIDGE_COST * fine.bends)
    nearest = Graph(len(fine), fine.first, fine.second, fine.spans + detours).nearest_source(sites)[1]
    progress("Making patches", 0.9)
    numbers = xp.zeros(len(fine), dtype=xp.int64)
    numbers[sites] = xp.arange(len(sites))
    patch_of = numbers[nearest]
    return Patches(_merged(fine, patch_of, len(sites)), patch_of, sites)


def _spread_sites(fine: Regions, widths: Array) -> Array:
    """The middle region of each piece that a grid cuts from the surface, and at least one on every shell."""
    xp = namespace(fine.areas)
    # Rounding centres a cell on the origin, so that the grid does not depend on which way each axis points.
    x, y, z = xp.rint(fine.centres / widths[:, None]).astype(xp.int64).T
    count, piece = fine.pieces((x << 2 * _CELL_BITS) + (y << _CELL_BITS) + z)
    middles = area_means(piece, fine.areas, fine.centres, count)
    # The middle of a piece of two like faces is as near to one as to the other. Rounding leaves that to their order.
    gaps = xp.around(length(fine.centres - xp.take(middles, piece, axis=0)) / widths, 3)
    sites = argmin_by(piece, gaps, count).astype(xp.int64)
    areas = sum_by(piece, fine.areas, count)
    shell_count, shell = fine.shells
    is_kept = areas > _GRAZED * widths[sites] ** 2
    is_kept[argmin_by(shell[sites], -areas, shell_count)] = True
    return sites[is_kept]


def _merged(fine: Regions, patch_of: Array, count: int) -> Regions:
    xp = namespace(patch_of)
    crossings = fine.crossings(patch_of)
    first, second = patch_of[fine.first[crossings]], patch_of[fine.second[crossings]]
    pairs, link = xp.unique(xp.minimum(first, second) * count + xp.maximum(first, second), return_inverse=True)
    return Regions(
        centres=area_means(patch_of, fine.areas, fine.centres, count),
        normals=unit(sum_by(patch_of, fine.normals * fine.areas[:, None], count)),
        areas=sum_by(patch_of, fine.areas, count),
        first=pairs // count,
        second=pairs % count,
        borders=sum_by(link, fine.borders[crossings], len(pairs)),
    )
