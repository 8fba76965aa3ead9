"""Each primitive on both devices, with small inputs on which a loss of precision or a wrong edge case shows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from anatomykit.compute import groups
from anatomykit.compute.arrays import Array, download, fft_for, host_stage, ndimage_for
from anatomykit.compute.dense import whitener
from anatomykit.compute.fields import central_changes, linear_values
from anatomykit.compute.graphs import Graph, connected_components
from anatomykit.compute.interpolation import interpolated, interpolated_grid
from anatomykit.compute.labelled_scans import ScanSampler
from anatomykit.compute.neighbourhoods import neighbourhood_rows
from anatomykit.compute.neighbours import NeighbourIndex
from anatomykit.compute.progress import Progress
from anatomykit.compute.sorting import stable_order
from anatomykit.compute.sparse import sparse_matrix, sparse_solver
from anatomykit.compute.surface import SurfaceIndex
from anatomykit.compute.trust import first_line

_SINGLE, _DOUBLE, _EXACT = 1e-5, 1e-9, 0.0


def disagreements(cupy: Any, progress: Progress) -> list[str]:
    """The names of the primitives whose results on the GPU are not the CPU's."""
    wrong = []
    for done, (name, (compute, tolerance)) in enumerate(COMPARISONS.items()):
        progress(f"Checking the GPU: {name}", done / len(COMPARISONS))
        expected = compute(np, np.random.default_rng(0))
        try:
            with host_stage("result"):
                found = download(compute(cupy, np.random.default_rng(0)))
        except Exception as error:
            raise RuntimeError(f"the GPU fails on {name}: {first_line(error)}") from error
        if not all(_agree(*pair, tolerance) for pair in zip(found, expected, strict=True)):
            wrong.append(name)
    return wrong


def _agree(found: Array, expected: Array, tolerance: float) -> bool:
    """To `tolerance` of the largest value. Whole numbers must be equal."""
    if expected.dtype.kind in "biu":
        return np.array_equal(found, expected)
    reach = tolerance * np.abs(expected[np.isfinite(expected)]).max()
    return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=reach, equal_nan=True)


def _extremes(xp: Any, random: Generator) -> list[Array]:
    """Values that differ only beyond float32's digits and range, and groups with no member."""
    labels = random.integers(0, 40, 2000)
    values = (1 + 1e-12 * random.normal(size=2000)) * np.resize([1, -1, 1e300, -1e-300, 0], 40)[labels]
    reductions = groups.min_by, groups.max_by, groups.argmin_by
    return [reduce(xp.asarray(labels), xp.asarray(values), 42) for reduce in reductions]


def _sums(xp: Any, random: Generator) -> list[Array]:
    labels, values = xp.asarray(random.integers(0, 5, 5000)), xp.asarray(random.random((5000, 3)))
    return [groups.sum_by(labels, values, 6), groups.count_by(labels, 6), values.sum(axis=0), xp.cumsum(values)]


def _sorting(xp: Any, random: Generator) -> list[Array]:
    """Many ties, between values that float32 cannot tell apart."""
    keys = random.integers(-9, 9, 3000)
    values = xp.asarray(1 + 1e-13 * keys)
    order = xp.argsort(values, kind="stable")
    return [order, stable_order(xp.asarray(keys)), xp.searchsorted(values[order], values), values.argmin()]


def _statistics(xp: Any, random: Generator) -> list[Array]:
    """Far more bins than values."""
    values, keys = xp.asarray(random.normal(size=1000)), xp.asarray(random.integers(0, 300, 1000) * 301)
    quantiles = xp.quantile(values, xp.asarray([0.05, 0.95]))
    return [xp.median(values), quantiles, xp.bincount(keys), *xp.unique(keys, return_inverse=True)]


def _neighbours(xp: Any, random: Generator) -> list[Array]:
    """A tight cluster with duplicates, inside a wide one; and enough points for every launch of a deep tree."""
    points = random.random((400, 3), dtype=np.float32) * np.repeat(np.array([1, 0.02], np.float32), 200)[:, None]
    cloud, many = xp.asarray(np.vstack([points, points[:20]])), xp.asarray(random.random((40_000, 3), np.float32))
    return [NeighbourIndex(cloud).query(cloud, 5)[0], NeighbourIndex(many[:5000]).nearest(many)[0]]


def _closest_points(xp: Any, random: Generator) -> list[Array]:
    """Crossing triangles, so that the nearest face is seldom the first one tried."""
    surface = SurfaceIndex(xp.asarray(random.random((90, 3))), xp.arange(90).reshape(30, 3))
    return [surface.closest(xp.asarray(random.normal(size=(40, 3)))).distances]


def _graphs(xp: Any, random: Generator) -> list[Array]:
    """With loops, lone nodes and edges of no length."""
    first, second = xp.asarray(random.integers(0, 200, (2, 220)))
    lengths = xp.asarray(random.random(220) * (random.random(220) > 0.2))
    # So many threads hang on the same few roots that a lost update would show.
    crowded = connected_components(50_000, *xp.asarray(random.integers(0, 50_000, (2, 40_000))))[1]
    distances = Graph(200, first, second, lengths).distances(first[:3])
    return [connected_components(200, first, second)[1], crowded, distances]


def _dense_algebra(xp: Any, random: Generator) -> list[Array]:
    """Batches, since CuPy has other code for them."""
    factors = random.normal(size=(4, 6, 9))
    matrices, right = xp.asarray(factors @ factors.swapaxes(1, 2)), xp.asarray(factors)
    values, vectors = xp.linalg.eigh(matrices)
    left, singular, rows = xp.linalg.svd(right, full_matrices=False)
    rebuilt = (vectors * values[:, None]) @ vectors.swapaxes(1, 2), (left * singular[:, None]) @ rows
    return [xp.linalg.solve(matrices, right), whitener(matrices.copy()), values, singular, *rebuilt]


def _single_products(xp: Any, random: Generator) -> list[Array]:
    first, second = xp.asarray(random.standard_normal((2, 64, 64), dtype=np.float32))
    return [first @ second]


def _sparse_solve(xp: Any, random: Generator) -> list[Array]:
    """A screened Laplacian, whose diagonal is given as many entries that must add up."""
    first, second = random.integers(0, 60, (2, 200))
    weights, nodes = random.random(200), np.arange(60)
    rows, columns = np.r_[first, second, first, second, nodes], np.r_[first, second, second, first, nodes]
    entries = np.r_[weights, weights, -weights, -weights, np.full(60, 0.1)]
    matrix = sparse_matrix(xp.asarray(entries), xp.asarray(rows), xp.asarray(columns), (60, 60))
    return [sparse_solver(matrix)(xp.asarray(random.normal(size=(60, 2))))]


def _interpolation(xp: Any, random: Generator) -> list[Array]:
    """Across the far end of a long image, where a float32 index has lost its fraction."""
    voxels = xp.asarray(random.random((2, 3, 20_000), dtype=np.float32))
    matrix = np.array([[0.4, 0.01, 0, -0.3], [0.02, 0.7, 0, 0.1], [0, 0.03, 0.37, 19_995.123]])
    halfway = xp.asarray(np.array([[0, 1], [1, 2], [19_000.4999, 19_000.5001]]))
    grids = [interpolated_grid(voxels, matrix, (4, 4, 14), outside=outside) for outside in (None, math.nan)]
    field = linear_values(voxels[..., :5], xp.asarray(random.uniform(-1, 5, (2, 50)).astype(np.float32)))
    scans = [(voxels[None, ..., :side], voxels[None, ..., :side] > 0.5, voxels[..., :side] > 0.7) for side in (4, 9)]
    stored = ScanSampler([(*each[:2], each[2].astype(np.uint8)) for each in scans], np.array([True, False, False]))
    views = stored.at(
        np.array([1, 0]), xp.asarray(random.uniform(-1, 5, (2, 3, 50)).astype(np.float32)), np.eye(2, dtype=int)
    )
    return [*grids, interpolated(voxels, halfway, order=0), field, *views]


def _filters(xp: Any, random: Generator) -> list[Array]:
    values = random.random((7, 12, 9), dtype=np.float32)
    voxels, dense, sparse = xp.asarray(values), xp.asarray(values > 0.05), xp.asarray(values > 0.7)
    ndimage, fft = ndimage_for(voxels), fft_for(voxels)
    return [
        ndimage.gaussian_filter(voxels, (0.5, 1.0, 4.0), mode="nearest", truncate=3.0),
        ndimage.distance_transform_edt(dense, sampling=(2.5, 0.7, 1.0)),
        ndimage.label(sparse)[0],
        central_changes(voxels, slice(0, 7)),
        neighbourhood_rows(voxels.reshape(1, 7, 4, 3, 9), (3, 1, 3)),
        fft.irfftn(fft.rfftn(voxels), values.shape),
    ]


#: What to compute from a namespace and a source of inputs, and how far the two devices may differ.
COMPARISONS: dict[str, tuple[Callable[[Any, Generator], list[Array]], float]] = {
    "least and greatest values": (_extremes, _EXACT),
    "sums": (_sums, _DOUBLE),
    "sorting": (_sorting, _EXACT),
    "medians and counts": (_statistics, _DOUBLE),
    "nearest neighbours": (_neighbours, _SINGLE),
    "closest surface points": (_closest_points, _DOUBLE),
    "components and geodesics": (_graphs, _DOUBLE),
    "dense linear algebra": (_dense_algebra, _DOUBLE),
    "float32 matrix products": (_single_products, _SINGLE),
    "sparse solves": (_sparse_solve, 1e-7),
    "interpolation": (_interpolation, _SINGLE),
    "image filters": (_filters, _SINGLE),
}
