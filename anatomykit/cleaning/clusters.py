"""Stage 1: find the specimen on a coarse grid, and split what lies near it into clusters on a fine one."""

from dataclasses import dataclass

from anatomykit.cleaning.grid import grid_clusters
from anatomykit.cleaning.spacing import even_sample
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.graphs import connected_components
from anatomykit.compute.groups import count_by
from anatomykit.compute.progress import Progress
from anatomykit.geometry.vectors import length

#: The paper's r, which it leaves open.
_COARSE_FACTOR = 2.0
#: The share of points beyond each face of the box whose volume sets the coarse cell.
_TRIMMED = 0.05
#: How far beyond the specimen's box a point is still near, as a share of the box's diagonal.
_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Clusters:
    """`labels` gives each point's cluster. `sizes` and the mask `is_body` have a row for each cluster.

    Only points near the specimen are counted, so a far cluster has size 0.
    """

    labels: Array
    sizes: Array
    is_body: Array


def coarse_cell_side(points: Array) -> float:
    """The paper's r * cbrt(V / N), with V from a trimmed box so that far points cannot inflate it."""
    xp = namespace(points)
    low, high = xp.quantile(even_sample(points), xp.asarray([_TRIMMED, 1 - _TRIMMED]), axis=0)
    return _COARSE_FACTOR * (float((high - low).prod()) / len(points)) ** (1 / 3)


def near_specimen(points: Array, coarse: Clusters) -> Array:
    """The mask of points in or around the box of the bodies."""
    specimen = points[coarse.is_body[coarse.labels]]
    low, high = specimen.min(axis=0), specimen.max(axis=0)
    margin = _MARGIN * length(high - low)
    return ((points >= low - margin) & (points <= high + margin)).all(axis=1)


def find_clusters(points: Array, links: Array, side: float, body_share: float, progress: Progress) -> Clusters:
    """The clusters of touching cells of this `side`, joined also by `links`, (m, 2), between points.

    A body is a cluster with at least `body_share` of the largest one's points.
    """
    progress("Finding the specimen", 0)
    # A flat cloud has no volume, so the fine cell sets a floor.
    coarse = _connect(points, links, max(coarse_cell_side(points), 2 * side), body_share)
    near = near_specimen(points, coarse)
    progress("Connecting points", 0.4)
    return _connect(points, links, side, body_share, near)


def _connect(points: Array, links: Array, side: float, body_share: float, near: Array | None = None) -> Clusters:
    count, labels = grid_clusters(points, side)
    if len(links):
        ends = labels[links]
        ends = ends[ends[:, 0] != ends[:, 1]]
        count, merged = connected_components(count, ends[:, 0], ends[:, 1])
        labels = merged[labels]
    sizes = count_by(labels if near is None else labels[near], count)
    return Clusters(labels, sizes, sizes >= body_share * sizes.max())
