"""Conjugate gradients with a diagonal preconditioner, on every right-hand side at once."""

from collections.abc import Callable
from typing import Any

import cupy

from anatomykit.compute.arrays import Array
from anatomykit.compute.fusion import fused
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
        solution, residual = cupy.zeros_like(right), right
        direction = inverse_diagonal * residual
        energy = (residual * direction).sum(axis=0)
        goal = _TOLERANCE**2 * energy
        for step in range(1, _MOST_STEPS_PER_UNKNOWN * len(right) + _STEPS_PER_CHECK + 1):
            image = matrix @ direction
            curvature = (direction * image).sum(axis=0)
            solution, residual, energies = _stepped(
                solution, residual, direction, image, inverse_diagonal, energy, curvature, goal
            )
            energy, before = energies.sum(axis=0), energy
            direction = _turned(direction, residual, inverse_diagonal, energy, before, goal)
            if step % _STEPS_PER_CHECK == 0 and not (energy > goal).any():
                break
        if not (energy <= goal).all():
            raise ArithmeticError("the sparse solve did not converge")
        return solution

    return solve


@fused
def _stepped(
    xp: Any,
    solution: Array,
    residual: Array,
    direction: Array,
    image: Array,
    inverse_diagonal: Array,
    energy: Array,
    curvature: Array,
    goal: Array,
) -> tuple[Array, Array, Array]:
    # A finished column stands still, since it would go on to divide zero by zero.
    stride = xp.where(energy <= goal, 0.0, energy / curvature)
    residual = residual - stride * image
    return solution + stride * direction, residual, residual * residual * inverse_diagonal


@fused
def _turned(
    xp: Any, direction: Array, residual: Array, inverse_diagonal: Array, energy: Array, before: Array, goal: Array
) -> Array:
    return inverse_diagonal * residual + xp.where(before <= goal, 0.0, energy / before) * direction
