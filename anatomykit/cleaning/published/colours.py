"""Stage 3: cluster the colours, and find the clusters that belong to the background."""

import numpy as np
from scipy.cluster.vq import vq

from anatomykit.cleaning.published.grid import occupied_cells, touching_sets
from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.groups import argmin_by, count_by, sum_by
from anatomykit.geometry.vectors import length

#: The side, in 8-bit levels, of the bins that stand in for their points, and of the cells whose density is compared.
_BIN_SIDE, _CELL_SIDE = 4, 8
_BINS = 256 // _BIN_SIDE
_MOST_ROUNDS = 100


def colour_clusters(colours: Array) -> tuple[int, Array]:
    """The number of k-means clusters among uint8 `colours`, (n, 3), and each point's cluster."""
    xp = namespace(colours)
    red, green, blue = (colours[:, channel].astype(xp.int32) // _BIN_SIDE for channel in range(3))
    bins = (red * _BINS + green) * _BINS + blue
    counts = count_by(bins, _BINS**3)
    used = xp.flatnonzero(counts)
    means = sum_by(bins, colours, _BINS**3)[used] / counts[used][:, None]
    with host_stage("colour k-means"):
        count, cluster_of_used = _k_means(*download((means, counts[used])))
    cluster_of_bin = xp.zeros(_BINS**3, dtype=xp.int32)
    cluster_of_bin[used] = xp.asarray(cluster_of_used)
    return count, cluster_of_bin[bins]


def dense_region_starts(colours: Array, weights: Array) -> Array:
    """For each connected region of colour cells that hold more than the average, the colour nearest its centroid."""
    keys, cell = occupied_cells(colours, _CELL_SIDE)
    is_dense = sum_by(cell, weights, len(keys)) > weights.sum() / len(keys)
    count, region_of_dense = touching_sets(keys[is_dense])
    inside = is_dense[cell]
    colours, weights, region = colours[inside], weights[inside], region_of_dense[np.cumsum(is_dense)[cell[inside]] - 1]
    centroids = _centroids(region, colours, weights, count)
    return colours[argmin_by(region, length(colours - centroids[region]), count)]


def attached_by_colour(colours: Array, kept: Array, colour_share: float) -> tuple[Array, bool]:
    """The mask of kept points in colour clusters of which over `colour_share` are already outliers.

    A cluster with over half of the kept points is the specimen's own colour. The flag says if one was spared.
    """
    count, labels = colour_clusters(colours)
    sizes, on_surface = count_by(labels, count), count_by(labels[kept], count)
    is_suspect = sizes - on_surface > colour_share * sizes
    is_own = on_surface > on_surface.sum() / 2
    return kept & (is_suspect & ~is_own)[labels], bool((is_suspect & is_own).any())


def _k_means(colours: Array, weights: Array) -> tuple[int, Array]:
    """SciPy's k-means takes no weights, and importing scikit-learn's takes longer than cleaning most scans."""
    centres, labels = dense_region_starts(colours, weights), np.zeros(len(colours), np.int32)
    for _ in range(_MOST_ROUNDS if len(centres) > 1 else 0):
        before, labels = labels, vq(colours, centres, check_finite=False)[0]
        if np.array_equal(before, labels):
            break
        centres = _centroids(labels, colours, weights, len(centres))
    return max(len(centres), 1), labels


def _centroids(labels: Array, colours: Array, weights: Array, count: int) -> Array:
    totals = np.maximum(sum_by(labels, weights, count), 1)
    return sum_by(labels, colours * weights[:, None], count) / totals[:, None]
