"""The paper's mean shift (Sun and Rong): balls that claim regions of like curvature and move to their mean."""

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import count_by, sum_by
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.geometry.vectors import dot
from anatomykit.parts.regions import UNCLAIMED, Regions, area_means


def claim_regions(
    regions: Regions,
    curvature: Array,
    seeds: Array,
    *,
    radius: float,
    tolerance: float,
    serial: bool,
    progress: Progress = SILENT,
) -> Array:
    """The index of the seed whose ball claimed each region, or UNCLAIMED. `radius` scales with the seed's shell."""
    xp = namespace(seeds)
    shell_count, shell = regions.shells
    squared_radii = radius**2 * sum_by(shell, regions.areas, shell_count)[shell]
    parts = xp.arange(len(seeds))
    labels = xp.full(len(regions), UNCLAIMED)
    labels[seeds] = parts
    turns = [parts[part : part + 1] for part in range(len(seeds))] if serial else [parts]
    for turn, moving in enumerate(turns):
        centres = regions.centres[seeds[moving]]
        while len(moving):
            progress("Growing parts", turn / len(turns))
            offsets = regions.centres - centres[:, None]
            squares = dot(offsets, offsets)
            middles = xp.where(labels == moving[:, None], squares, xp.inf).argmin(axis=1)[:, None]
            is_alike = xp.abs(curvature - curvature[middles]) < tolerance
            wants = is_alike & (squares <= squared_radii) & (labels == UNCLAIMED)
            # A region that two balls want goes to the nearer, and no ball reaches across a gap to another limb.
            nearer, is_wanted = xp.where(wants, squares, xp.inf).argmin(axis=0), wants.any(axis=0)
            is_joined = regions.touches_seed(seeds, xp.where(is_wanted, moving[nearer], labels))
            claimed = xp.flatnonzero(is_wanted & is_joined)
            winners = nearer[claimed]
            labels[claimed] = moving[winners]
            has_grown = xp.flatnonzero(count_by(winners, len(moving)))
            centres = area_means(winners, regions.areas[claimed], regions.centres[claimed], len(moving))[has_grown]
            moving = moving[has_grown]
    return labels
