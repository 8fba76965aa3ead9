"""Dense symmetric positive definite systems."""

import numpy as np
from scipy.linalg import cholesky, lapack

from anatomykit.compute.arrays import Array, namespace, on_device


def whitener(covariance: Array) -> Array:
    """The lower triangular W for which W.T @ W is the inverse of `covariance`, (..., n, n), which it may overwrite."""
    xp = namespace(covariance)
    if on_device(covariance):
        return xp.linalg.inv(xp.linalg.cholesky(covariance))
    invert = lapack.get_lapack_funcs("trtri", (covariance,))
    for index in np.ndindex(covariance.shape[:-2]):
        # The transpose is in LAPACK's own order, so nothing is copied.
        factor = cholesky(covariance[index].T, overwrite_a=True, check_finite=False)
        covariance[index] = invert(factor, lower=False, overwrite_c=True)[0].T
    return covariance
