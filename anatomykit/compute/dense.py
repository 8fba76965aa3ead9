"""Dense symmetric positive definite systems."""

from scipy.linalg import cholesky, lapack

from anatomykit.compute.arrays import Array, namespace, on_device


def whitener(covariance: Array) -> Array:
    """The lower triangular W for which W.T @ W is the inverse of `covariance`, (n, n)."""
    xp = namespace(covariance)
    if on_device(covariance):
        return xp.linalg.inv(xp.linalg.cholesky(covariance))
    # The transpose is in LAPACK's own order, so it is copied only once and then inverted in place.
    factor = cholesky(covariance.T, check_finite=False)
    return lapack.get_lapack_funcs("trtri", (factor,))(factor, lower=False, overwrite_c=True)[0].T
