"""Stage 1: find the specimen on a coarse grid, and split what lies near it into clusters on a fine one."""

from dataclasses import dataclass

from anatomykit.cleaning.curve import even_sample
from anatomykit.cleaning.published.grid import grid_clusters
from anatomykit.cleaning.reasons import is_near
from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.groups import count_by
from anatomykit.compute.progress import Progress

#: The paper's r, which it leaves open.
_COARSE_FACTOR = 2.0
#: The share of points beyond each face of the box whose volume sets the coarse cell.
_TRIMMED = 0.05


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


def find_clusters(points: Array, side: float, progress: Progress) -> Clusters:
    """The clusters of touching cells of this `side`, of which the largest is the body."""
    progress("Finding the specimen", 0)
    # A flat cloud has no volume, so the fine cell sets a floor.
    coarse = _connect(points, max(coarse_cell_side(points), 2 * side))
    near = is_near(points, points[coarse.is_body[coarse.labels]])
    progress("Connecting points", 0.4)
    return _connect(points, side, near)


def _connect(points: Array, side: float, near: Array | None = None) -> Clusters:
    count, labels = grid_clusters(points, side)
    sizes = count_by(labels if near is None else labels[near], count)
    return Clusters(labels, sizes, namespace(points).arange(count) == sizes.argmax())
