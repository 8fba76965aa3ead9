"""Inner products of many short vectors."""

from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, on_device
from anatomykit.compute.fusion import fused


def dot(first: Array, second: Array) -> Array:
    """The inner products over the last axis. CuPy's `einsum` takes the host as long as six kernels."""
    if not on_device(first):
        return np.einsum("...d,...d->...", first, second)
    if first.shape[-1] == second.shape[-1] == 3:
        return _three_products(*(vectors[..., axis] for vectors in (first, second) for axis in range(3)))
    return (first * second).sum(axis=-1)


@fused
def _three_products(_: Any, x: Array, y: Array, z: Array, u: Array, v: Array, w: Array) -> Array:
    return x * u + y * v + z * w
