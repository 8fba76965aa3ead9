"""Augmenting the PCA model with multi-scale Gaussian-process kernels, weighted by leave-one-person-out likelihood.

A few dozen modes cannot make a new person's bone, but each region of it does resemble a mixture of the same region in
the training bones. So the sample covariance is also localised by Gaussian kernels at several length scales, each with
a smooth isotropic term that is strongest where the bones differ most. The whole bone may also stretch, bend and twist.
"""

import numpy as np

from anatomykit.compute.arrays import Array, download, host_stage, namespace
from anatomykit.compute.groups import mean_by
from anatomykit.compute.progress import Progress
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.mesh import Mesh
from anatomykit.geometry.rigid import principal_axes
from anatomykit.geometry.sampling import farthest_points
from anatomykit.geometry.vectors import dot
from anatomykit.shape_model import thresholds
from anatomykit.shape_model.build.kernel_weights import fit_kernel_weights, leave_one_out_folds
from anatomykit.shape_model.frames import UnitFrame
from anatomykit.shape_model.kernels import gaussian_kernel, leading_modes, squared_distances
from anatomykit.shape_model.model import GaussianProcessPrior

_MOST_MODES, _MOST_LOCAL_MODES = 40, 20
#: Initial standard deviations of one bone's place among several, in radians and in sizes.
_BONE_ROTATION_SD, _BONE_TRANSLATION_SD = 0.03, 0.01


def learn_prior(
    shapes: Array,
    faces: Array,
    groups: Array,
    roughness: float,
    progress: Progress,
    bone_of_vertex: Array | None = None,
) -> GaussianProcessPrior:
    """Learn a Gaussian-process morphable model (Luethi et al., 2018) with localised sample covariances.

    Parameters
    ----------
    shapes : (s, n, 3), aligned, in millimetres. Any beyond the subjects are their mirror images, in order.
    groups : a number for each subject, on the host, which is the same for one person's.
    roughness : the RMS detail that the vertices cannot hold, in millimetres.
    bone_of_vertex : (n,), from 0. Several bones may each turn and shift by themselves.
    """
    xp, mean = namespace(shapes), Mesh(shapes.mean(axis=0), faces)
    frame = UnitFrame(mean.centroid, xp.eye(3), mean.size)
    shape = frame.mesh_to_unit(mean)
    deviations = frame.to_unit(shapes) - shape.vertices
    length_scales, counts, _, _ = zip(*thresholds.LOCAL_KERNELS, strict=True)
    sampled = shape.vertices[:: max(len(shape.vertices) // 1500, 1)]
    with host_stage("small sets"):
        centres = sampled[xp.asarray(farthest_points(download(sampled), 300))]
    pooling = gaussian_kernel(squared_distances(shape.vertices, centres), thresholds.AMPLITUDE_LENGTH)
    details = map_on_cores(lambda count: _high_pass_filter(shape, deviations, centres[:count]), counts, pooling)
    powers = [_local_power(shape, detail, pooling) for detail in details]
    folds = leave_one_out_folds(deviations, np.tile(groups, len(shapes) // len(groups)))
    warps = _global_warps(shape) + ([] if bone_of_vertex is None else _bone_motions(shape, bone_of_vertex))
    variances = fit_kernel_weights(shape, [deviations, *details], powers, warps, folds, progress)
    weights, warp_weights = np.split(variances**0.5, [-len(warps)])
    warps = [weight * warp for weight, warp in zip(warp_weights.tolist(), warps, strict=True)]
    modes = _pca_modes(deviations, _MOST_MODES) * float(weights[0])
    bases = [xp.concatenate([modes, thresholds.SCALE_SD * shape.vertices[:, :, None], *warps], axis=2)]

    def local_basis(band: int) -> Array:
        learnt, smooth = weights[1 + 2 * band : 3 + 2 * band].tolist()
        isotropic = smooth * xp.sqrt(powers[band].mean(axis=0))[:, None, None] * xp.eye(3, dtype=np.float32)
        return xp.concatenate([learnt * _pca_modes(details[band], _MOST_LOCAL_MODES), isotropic], axis=2)

    bases += map_on_cores(local_basis, range(len(details)), pooling)
    column_scales = np.repeat([0, *length_scales], [basis.shape[2] for basis in bases])
    # Rounded as it is stored, so that a model gives one answer before and after it is saved.
    rounded = xp.concatenate(map_on_cores(lambda basis: basis.astype(np.float16), bases, pooling), axis=2)
    return GaussianProcessPrior(mean.vertices, rounded, column_scales, roughness / mean.size)


def _global_warps(shape: Mesh) -> list[Array]:
    """Stretches along the principal axes, and bends and a twist of the longest: each (n, 3, c), at its initial size."""
    xp, axes = namespace(shape.vertices), principal_axes(shape.vertices, shape.vertex_areas).astype(np.float32)
    x, y, z = (shape.vertices @ axes).T
    along, zero = x / xp.sqrt(shape.vertex_areas @ x**2), 0 * x
    kinds = (
        (thresholds.STRETCH_SD, [(x, zero, zero), (zero, y, zero), (zero, zero, z)]),
        (thresholds.BEND_SD, [(-along * y, along * x / 2, zero), (-along * z, zero, along * x / 2)]),
        (thresholds.TWIST_SD, [(zero, -along * z, along * y)]),
    )
    return [sd * axes @ xp.stack([xp.stack(field, axis=1) for field in fields], axis=2) for sd, fields in kinds]


def _bone_motions(shape: Mesh, bone_of_vertex: Array) -> list[Array]:
    """Each of several bones' rotations about its centre, and their translations, as `_global_warps`."""
    xp, count = namespace(shape.vertices), int(bone_of_vertex.max()) + 1
    if count == 1:
        return []
    arms = (shape.vertices - mean_by(bone_of_vertex, shape.vertices, count)[bone_of_vertex]).astype(np.float32)
    axes, is_own = xp.eye(3, dtype=np.float32)[None], bone_of_vertex[:, None] == xp.arange(count)
    kinds = _BONE_ROTATION_SD * xp.cross(arms[:, None], axes), _BONE_TRANSLATION_SD * axes
    return [(kind[:, :, None] * is_own[:, None, :, None]).reshape(len(arms), 3, -1) for kind in kinds]


def _high_pass_filter(shape: Mesh, deviations: Array, centres: Array) -> Array:
    """The deviations less their fit by radial basis functions and an affine map; with no centres, by scale alone."""
    xp, vertices, areas = namespace(deviations), shape.vertices, shape.vertex_areas[:, None]
    if len(centres) == 0:
        growth = (deviations * (vertices * areas)).sum(axis=(1, 2)) / (vertices**2 * areas).sum()
        return deviations - growth[:, None, None] * vertices
    radial = gaussian_kernel(squared_distances(vertices, centres), len(centres) ** -0.5)
    basis = xp.concatenate([radial, vertices, xp.ones_like(areas)], axis=1)
    system = (basis.T @ (basis * areas)).astype(np.float64) + 1e-3 / len(centres) * xp.eye(basis.shape[1])
    columns = deviations.transpose(1, 0, 2).reshape(len(vertices), -1)
    smooth = basis @ xp.linalg.solve(system, (basis.T @ (columns * areas)).astype(np.float64)).astype(np.float32)
    return deviations - smooth.reshape(len(vertices), -1, 3).transpose(1, 0, 2)


def _local_power(shape: Mesh, detail: Array, pooling: Array) -> Array:
    """Each shape's mean squared detail along the normals around each vertex, (s, n)."""
    squared = dot(detail, shape.vertex_normals) ** 2
    local = (squared @ pooling / pooling.sum(axis=0)) @ pooling.T / pooling.sum(axis=1)
    return (1 - thresholds.UNIFORM_AMPLITUDE) * local + thresholds.UNIFORM_AMPLITUDE * squared.mean()


def _pca_modes(deviations: Array, most: int) -> Array:
    """(n, 3, k), each of one standard deviation."""
    freedom = len(deviations) - 1
    return leading_modes(deviations.transpose(1, 2, 0), min(most, freedom)) / freedom**0.5
