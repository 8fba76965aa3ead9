"""The variance of each of the prior's kernels, by the likelihood of people who are left out."""

import functools
from collections.abc import Sequence

import numpy as np

from anatomykit.compute.arrays import Array, download, namespace
from anatomykit.compute.batches import map_in_groups
from anatomykit.compute.dense import whitener
from anatomykit.compute.progress import SILENT, Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.topology import join_shapes
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.kernels import gaussian_kernel, pose_jacobian, squared_distances

_FOLDS, _FOLD_POINTS, _FOLDS_TOGETHER = 12, 240, 3
#: The fixed-point rule converges slowly, so its middle iterations are over-relaxed.
_RELAXATIONS = (1, 2, 2, 2, 1)


def leave_one_out_folds(deviations: Array, groups: Array) -> list[tuple[int, Array]]:
    """A shape of each person, and the shapes that predict it, if there are enough to vary.

    Those lack the person of the likest shape too, who may be the same one without our being told.
    """
    rows = deviations[:, :: max(deviations.shape[1] // 500, 1)].reshape(len(deviations), -1)
    people = np.sort(np.unique(groups, return_index=True)[1])
    people = people[np.linspace(0, len(people) - 1, min(len(people), _FOLDS)).astype(int)]
    squared = download(squared_distances(rows[namespace(rows).asarray(people)], rows))
    is_own = groups[people, None] == groups
    likest = groups[np.where(is_own, np.inf, squared).argmin(axis=1)]
    is_other = ~is_own & (groups != likest[:, None])
    return [(int(at), np.flatnonzero(row)) for at, row in zip(people, is_other, strict=True) if row.sum() >= 3]


def fit_kernel_weights(
    shape: Mesh, bands: list[Array], powers: list[Array], warps: list[Array],
    people: list[tuple[int, Array]], progress: Progress,
) -> Array:  # fmt: skip
    """Each kernel's variance, by the fixed-point rule for variance components (MacKay, 1992) on held-out people."""
    local = (weight for kernel in thresholds.LOCAL_KERNELS for weight in kernel[2:])
    weights = initial = np.array([thresholds.GLOBAL_PCA_WEIGHT, *local, *[1] * len(warps)])

    xp, extra = namespace(shape.vertices), thresholds.WEIGHT_PSEUDOCOUNT
    folds_of = functools.partial(_held_out_folds, shape, bands, powers, warps)
    groups = map_in_groups(lambda some, _: [folds_of(some)], people, shape.vertices, SILENT, _FOLDS_TOGETHER)
    for done, relaxation in enumerate(_RELAXATIONS if groups else ()):
        progress("Learning the prior", done / len(_RELAXATIONS))
        uploaded = xp.asarray(weights.astype(np.float32))
        sums = download(map_on_cores(functools.partial(_likelihood_gradient_terms, uploaded), groups, uploaded))
        # Rounding can leave either below zero where one bone is quite unlike the others.
        quadratic, trace = np.maximum(np.sum(sums, axis=0, dtype=float), 0)
        ratios = (weights * quadratic + extra * initial / weights) / (weights * trace + extra)
        weights = weights * ratios * np.clip(ratios, 0.5, 2) ** (relaxation - 1)
    return weights


def _likelihood_gradient_terms(weights: Array, folds: tuple[Array, Array, Array]) -> Array:
    """For each kernel C, over a batch of folds: alpha.T @ C @ alpha, where alpha is K^-1 y, and trace(K^-1 C)."""
    kernels, fixed, observed = folds
    root = whitener((weights @ kernels).reshape(fixed.shape) + fixed)
    alpha = (root.swapaxes(1, 2) @ (root @ observed[:, :, None])).astype(np.float32)
    products = alpha * alpha.swapaxes(1, 2), (root.swapaxes(1, 2) @ root).astype(np.float32)
    return namespace(weights).stack([(kernels @ each.reshape(len(root), -1, 1)).sum(axis=(0, 2)) for each in products])


def _held_out_folds(
    shape: Mesh, bands: list[Array], powers: list[Array], warps: list[Array], people: Sequence[tuple[int, Array]]
) -> tuple[Array, Array, Array]:
    """For bones probed without noise: each kernel as the others give it, the fixed covariance, and the data y."""
    xp, count = namespace(shape.vertices), len(shape.vertices)
    numbers, own = xp.asarray([number for number, _ in people]), xp.arange(len(people))[:, None]
    is_other = np.array([np.isin(np.arange(len(bands[0])), others) for _, others in people], np.float32)[:, None]
    known = is_other.sum(axis=2, keepdims=True)
    means, roots = xp.asarray(np.stack([is_other / known, is_other / np.sqrt(known - 1)]))
    rows = _probed_vertices(shape, [number for number, _ in people])
    bones = join_shapes(shape.faces, shape.vertices + bands[0][numbers])
    positions, normals = shape.vertices[rows], bones.vertex_normals[own * count + rows]
    squared, cosines = squared_distances(positions, positions), normals @ normals.swapaxes(1, 2)
    whole, *details = [dot(band[:, rows], normals).swapaxes(0, 1) for band in bands]

    def covariance(factors: Array) -> Array:
        return factors.swapaxes(1, 2) @ factors

    def sample_covariance(values: Array) -> Array:
        return covariance(roots.swapaxes(1, 2) * (values - means @ values))

    kernels = [sample_covariance(whole)]
    for (length_scale, *_), detail, power in zip(thresholds.LOCAL_KERNELS, details, powers, strict=True):
        window, amplitude = gaussian_kernel(squared, length_scale), xp.sqrt(means @ power[:, rows].swapaxes(0, 1))
        kernels += [window * sample_covariance(detail), window * cosines * (amplitude.swapaxes(1, 2) * amplitude)]
    kernels += [covariance((normals[:, :, None] @ warp[rows])[:, :, 0].swapaxes(1, 2)) for warp in warps]
    similarity = [pose_jacobian(positions, normals), thresholds.SCALE_SD * dot(positions, normals)[..., None]]
    fixed = covariance(xp.concatenate(similarity, axis=2).astype(np.float64).swapaxes(1, 2))
    fixed += (1e-7 + 1e-5 * kernels[0].max(axis=(1, 2), keepdims=True)) * xp.eye(rows.shape[1])
    observed = whole[own[:, 0], numbers] - (means @ whole)[:, 0]
    return xp.stack(kernels, axis=1).reshape(len(people), len(kernels), -1), fixed, observed.astype(np.float64)


def _probed_vertices(shape: Mesh, seeds: list[int]) -> Array:
    """A row for each seed. Half cluster round a few others, so that the short length scales are put to the test too."""
    xp, count = namespace(shape.vertices), len(shape.vertices)
    randoms = [np.random.default_rng(seed) for seed in seeds]
    spread, ranks = (
        xp.asarray(np.array([random.permutation(among)[: _FOLD_POINTS // 2] for random in randoms]))
        for among in (count, max(count // 12, 1))
    )
    to_clusters = squared_distances(shape.vertices[spread[:, :8]], shape.vertices).min(axis=1)
    return xp.concatenate([spread, xp.take_along_axis(xp.argsort(to_clusters, axis=1), ranks, axis=1)], axis=1)
