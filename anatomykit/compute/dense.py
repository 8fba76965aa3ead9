"""Dense symmetric positive definite systems."""

from scipy.linalg import lapack

from anatomykit.compute.arrays import Array, namespace, on_device


def whitener(covariance: Array) -> Array:
    """The lower triangular W for which W.T @ W is the inverse of `covariance`, (n, n)."""
    xp = namespace(covariance)
    factor = xp.linalg.cholesky(covariance)
    if on_device(covariance):
        return xp.linalg.inv(factor)
    # The transpose is in LAPACK's own order, so it is inverted in place.
    return lapack.get_lapack_funcs("trtri", (factor,))(factor.T, lower=False, overwrite_c=True)[0].T
