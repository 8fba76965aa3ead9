"""Matrices that are zero away from a band, applied along one axis of an array."""

from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace

#: Rows in each dense product on a CPU. A GPU does the whole matrix at once.
_BLOCK = 16


class BandMatrix:
    """The float32 host `matrix`, for arrays in the namespace `xp`."""

    def __init__(self, matrix: Array, xp: Any) -> None:
        self.matrix, self._block = xp.asarray(matrix), _BLOCK if xp is np else len(matrix)
        self._transposed = matrix.T.copy() if xp is np else self.matrix.T
        self._starts = (matrix != 0).argmax(axis=1).tolist()
        self._stops = (matrix.shape[1] - (matrix[:, ::-1] != 0).argmax(axis=1)).tolist()
        self._is_identity = len(matrix) == matrix.shape[1] and np.trace(matrix) > 0.9999 * len(matrix)

    def times(self, values: Array, axis: int, rows: slice = slice(None)) -> Array:
        """The product's `rows` along an axis of the float32 values. It may be a view of them."""
        if self._is_identity:
            return values[(*[slice(None)] * axis, rows)]
        xp, (first, last, _) = namespace(values), rows.indices(len(self.matrix))
        before, side, after = values.shape[:axis], values.shape[axis], values.shape[axis + 1 :]
        values = values.reshape(*before, side, -1) if after else values.reshape(-1, side)

        def multiply(start: int, stop: int, out: Array | None) -> Array:
            band = slice(self._starts[start], self._stops[stop - 1])
            if after:
                return xp.matmul(self.matrix[start:stop, band], values[..., band, :], out=out)
            return xp.matmul(values[:, band], self._transposed[band, start:stop], out=out)

        if last - first <= self._block:
            return multiply(first, last, None).reshape(*before, last - first, *after)
        product = xp.empty((*before, last - first, *after), np.float32)
        flat = product.reshape(*before, last - first, -1) if after else product.reshape(-1, last - first)
        for start in range(first, last, self._block):
            stop = min(start + self._block, last)
            part = slice(start - first, stop - first)
            multiply(start, stop, flat[..., part, :] if after else flat[:, part])
        return product
