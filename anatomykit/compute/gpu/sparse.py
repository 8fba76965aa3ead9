"""Conjugate gradients with a diagonal preconditioner, on every right-hand side at once."""

from collections.abc import Callable

import cupy

from anatomykit.compute.arrays import Array
from anatomykit.compute.sparse import SparseMatrix

#: Of the preconditioned residual, relative to its first.
_TOLERANCE = 1e-10
_STEPS_PER_CHECK = 25
#: Exact arithmetic ends within one step per unknown. Rounding takes longer.
_MOST_STEPS_PER_UNKNOWN = 10


def conjugate_gradients(matrix: SparseMatrix) -> Callable[[Array], Array]:
    """The solver of a float64 matrix, for float64 right-hand sides, (n, k)."""
    inverse_diagonal = 1 / matrix.diagonal()[:, None]

    def solve(right: Array) -> Array:
        solution, residual = cupy.zeros_like(right), right.copy()
        direction = inverse_diagonal * residual
        energy = (residual * direction).sum(axis=0)
        goal = _TOLERANCE**2 * energy
        for step in range(1, _MOST_STEPS_PER_UNKNOWN * len(right) + _STEPS_PER_CHECK + 1):
            # A finished column stands still, since it would go on to divide zero by zero.
            is_done = energy <= goal
            image = matrix @ direction
            stride = cupy.where(is_done, 0, energy / (direction * image).sum(axis=0))
            solution += stride * direction
            residual -= stride * image
            downhill = inverse_diagonal * residual
            energy, before = (residual * downhill).sum(axis=0), energy
            direction = downhill + cupy.where(is_done, 0, energy / before) * direction
            if step % _STEPS_PER_CHECK == 0 and not (energy > goal).any():
                break
        if not (energy <= goal).all():
            raise ArithmeticError("the sparse solve did not converge")
        return solution

    return solve
