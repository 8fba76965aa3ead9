"""The prior's covariance function, for displacements along given directions, in the unit frame."""

import numpy as np

from anatomykit.compute.arrays import Array, namespace
from anatomykit.compute.batches import batches_of
from anatomykit.compute.threads import map_on_cores
from anatomykit.shape_model.barycentric import BarycentricPoints
from anatomykit.shape_model.kernels import gaussian_kernel, leading_modes, pose_jacobian, squared_distance_blocks
from anatomykit.shape_model.model import GaussianProcessPrior


class PriorCovariance:
    """Of a prior whose mean, once rotated onto `axes`, has these `vertices`. Arguments may have a batch axis first."""

    def __init__(self, prior: GaussianProcessPrior, axes: Array, vertices: Array) -> None:
        # The basis stays on the model's own axes, as rotating the few vectors that go in and out costs less.
        self._vertices, self._axes = vertices, axes.astype(np.float32)
        self._basis = prior.basis.astype(np.float32, copy=False)
        (_, global_columns), *self._local_kernels = prior.kernels()
        #: So many leading basis fields act on the whole bone at once. The others are local.
        self.global_count = global_columns.stop

    def leading_modes(self, count: int) -> Array:
        """The likeliest ways, (n, 3, count), in which the whole bone varies."""
        return self._axes.T @ leading_modes(self._basis[:, :, : self.global_count], count)

    def jacobian(self, where: Array | slice | BarycentricPoints, directions: Array) -> Array:
        """How far each basis field moves these vertices, or points on the mesh, along the directions: (m, c)."""
        basis = where.interpolate(self._basis) if isinstance(where, BarycentricPoints) else self._basis[where]
        return ((directions @ self._axes.T)[..., None, :] @ basis)[..., 0, :]

    def global_jacobian(self, jacobian: Array, arms: Array, directions: Array) -> Array:
        """The columns of the global fields, and then those of the pose about a pivot."""
        parts = jacobian[..., : self.global_count], pose_jacobian(arms, directions)
        return namespace(jacobian).concatenate(parts, axis=-1)

    def displacements(self, rows: Array | slice, positions: Array, dual_coefficients: Array) -> Array:
        """The posterior mean at these vertices, from the observations' positions, (m, 3), and coefficients, (m, c)."""
        xp, vertices, basis = namespace(positions), self._vertices[rows], self._basis[rows]
        whole = dual_coefficients[..., : self.global_count].sum(axis=-2, keepdims=True)

        def displace(part: slice) -> Array:
            weights = xp.empty((*vertices[..., part, :].shape[:-1], dual_coefficients.shape[-1]), dtype=np.float32)
            weights[..., : self.global_count] = whole
            for block, squared in squared_distance_blocks(vertices[..., part, :], positions):
                for length_scale, columns in self._local_kernels:
                    kernel = gaussian_kernel(squared, length_scale)
                    weights[..., block, columns] = kernel @ dual_coefficients[..., columns]
            return (basis[..., part, :, :] @ weights[..., None])[..., 0] @ self._axes

        parts = batches_of(vertices, positions[..., 0].size, axis=-2)
        return xp.concatenate(map_on_cores(displace, parts, positions), axis=-2)

    def local(self, positions: Array, jacobian: Array, other_positions: Array, other_jacobian: Array) -> Array:
        """The covariance, (m, m'), that the local fields give two sets of directed displacements."""
        total = namespace(positions).zeros((*positions.shape[:-1], other_positions.shape[-2]), dtype=np.float32)
        others = other_jacobian.swapaxes(-1, -2).copy()

        def fill(part: slice) -> None:
            for block, squared in squared_distance_blocks(positions[..., part, :], other_positions):
                rows, own = total[..., part, :][..., block, :], jacobian[..., part, :][..., block, :]
                for length_scale, columns in self._local_kernels:
                    term = gaussian_kernel(squared, length_scale)
                    term *= own[..., columns] @ others[..., columns, :]
                    rows += term

        map_on_cores(fill, batches_of(positions, other_positions[..., 0].size, axis=-2), positions)
        return total
