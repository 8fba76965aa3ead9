"""Sparse matrices and symmetric positive definite solves."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from anatomykit.compute.arrays import Array, on_device

#: A SciPy or CuPy `csr_matrix`. Both offer `@`, `+`, `-`, scaling, `.T` and `.diagonal()`.
SparseMatrix: TypeAlias = Any


def sparse_matrix(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> SparseMatrix:
    """A matrix of floating-point `values`, in which entries given more than once add up."""
    if on_device(values):
        from cupyx.scipy.sparse import coo_matrix

        return coo_matrix((values, (rows, columns)), shape=shape).tocsr()
    return sparse.csr_matrix((values, (rows, columns)), shape=shape)


def screened_laplacian(first: Array, second: Array, conductances: Array, leaks: Array) -> SparseMatrix:
    """The Laplacian of a graph on the host whose links have these ends, plus the diagonal of its nodes' `leaks`."""
    nodes, both = np.arange(len(leaks)), np.tile(conductances, 2)
    here, there = np.concatenate([first, second, nodes]), np.concatenate([second, first, nodes])
    entries = np.append(-both, leaks + np.bincount(here[: len(both)], both, len(leaks)))
    return sparse.csc_array((entries, (here, there)), (len(leaks), len(leaks)))


def sparse_solver(matrix: SparseMatrix) -> Callable[[Array], Array]:
    """The function that solves `matrix @ x = right` for `right` of (n,) or (n, k). It works in float64 inside."""
    solve_columns = _float64_solver(matrix if matrix.dtype == np.float64 else matrix.astype(np.float64))

    def solve(right: Array) -> Array:
        solution = solve_columns(right.reshape(len(right), -1).astype(np.float64, copy=False))
        return solution.reshape(right.shape).astype(np.result_type(matrix.dtype, right.dtype), copy=False)

    return solve


def _float64_solver(matrix: SparseMatrix) -> Callable[[Array], Array]:
    if on_device(matrix.data):
        from anatomykit.compute.gpu.sparse import conjugate_gradients

        return conjugate_gradients(matrix.tocsr())
    symmetric = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    # A mesh's factors have no dense blocks worth gathering.
    return splu(matrix.tocsc(), relax=1, panel_size=1, **symmetric).solve
