"""Moving boundaries onto short, concave paths by minimum cuts (Katz and Tal, 2003)."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.groups import max_by
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.parts.regions import Regions

#: Katz and Tal's eta: how much a ridge counts against a crease of the same angle.
_RIDGE_WEIGHT = 0.1
#: SciPy's maximum flow takes 32-bit integers. This is the mean capacity of a link in a band.
_CAPACITY_STEPS = 200


def crease_capacities(regions: Regions) -> Array:
    """The cost of cutting each link: its border's length, lowered where the surface is concave."""
    xp = namespace(regions.areas)
    sharpness = (1 - xp.cos(regions.bends)) * xp.where(regions.bends < 0, 1, _RIDGE_WEIGHT)
    typical = sharpness.sum() / max(len(sharpness), 1)
    return regions.borders / (1 + sharpness / xp.maximum(typical, 1e-12))


def refine(
    regions: Regions, labels: Array, seeds: Array, capacities: Array, width: float, progress: Progress = SILENT
) -> Array:
    """The labels with each boundary cut anew within `width` of where it was. Seed i stays in part i."""
    xp = namespace(labels)
    crossings = regions.crossings(labels)
    if len(crossings) == 0 or width == 0:
        return labels
    progress("Cutting boundaries", 0.0)
    boundary = _nearest_boundaries(regions, labels, seeds, crossings, width)
    links = xp.flatnonzero((boundary[regions.first] >= 0) | (boundary[regions.second] >= 0))
    band, ends = xp.unique(xp.concatenate([regions.first[links], regions.second[links]]), return_inverse=True)
    with host_stage("minimum cut"):
        ends, costs, boundary, cut = download((ends.reshape(2, -1), capacities[links], boundary[band], labels[band]))
        pairs = np.unique(boundary[boundary >= 0])
        for done, pair in enumerate(pairs):
            progress("Cutting boundaries", done / len(pairs))
            low, high = divmod(int(pair), len(seeds))
            _cut_between(cut, low, high, boundary == pair, ends, costs)
    labels = labels.copy()
    labels[band] = xp.asarray(cut)
    progress("Cutting boundaries", 1.0)
    return regions.attached_to(seeds, labels)


def _nearest_boundaries(regions: Regions, labels: Array, seeds: Array, crossings: Array, width: float) -> Array:
    """For each region that may change sides, its two parts as `low * len(seeds) + high`; -1 for the others."""
    xp = namespace(labels)
    first, second = regions.first[crossings], regions.second[crossings]
    pairs = xp.minimum(labels[first], labels[second]) * len(seeds) + xp.maximum(labels[first], labels[second])
    pair_at = xp.full(len(labels), -1, dtype=xp.int32)
    xp.maximum.at(pair_at, xp.concatenate([first, second]), xp.tile(pairs.astype(xp.int32), 2))
    distances, nearest = regions.graph.nearest_source(xp.flatnonzero(pair_at >= 0), 2 * width)
    # The deeper half of a small part stays, or the cheapest cut would be a ring round its seed.
    depths = max_by(labels + 1, xp.minimum(distances, 2 * width), len(seeds) + 1)[labels + 1]
    boundary = xp.where(distances < depths / 2, pair_at[nearest], -1)
    boundary[seeds] = -1
    return boundary


def _cut_between(labels: Array, low: int, high: int, is_free: Array, ends: Array, costs: Array) -> None:
    """Share the free regions between two parts, in place, at the least cost."""
    free = np.flatnonzero(is_free)
    source, sink = len(free), len(free) + 1
    node = np.select([labels == low, labels == high], [source, sink], -1).astype(np.int32)
    node[free] = np.arange(len(free))
    links = np.flatnonzero(is_free[ends].any(axis=0) & (node[ends] >= 0).all(axis=0))
    first, second = node[ends[:, links]]
    if not all(terminal in first or terminal in second for terminal in (source, sink)):
        return
    steps = np.ceil(_CAPACITY_STEPS * costs[links] / costs[links].mean()).astype(np.int32)
    one_way = sparse.csr_array((steps, (first, second)), shape=(sink + 1, sink + 1))
    network = one_way + one_way.T
    spare = (network - csgraph.maximum_flow(network, source, sink).flow) > 0
    reached = csgraph.breadth_first_order(spare, source, return_predecessors=False)
    labels[free] = high
    labels[free[reached[1:]]] = low
