"""Looking up many places in a flat array. No index is checked: one out of range gives some other place's value."""

from collections.abc import Sequence

from anatomykit.compute.arrays import Array, namespace, on_device


def gathered(values: Array, indices: Array) -> Array:
    # NumPy wraps by repeated subtraction, which never ends for an index that was made from NaN.
    return values.take(indices) if on_device(values) else values.take(indices, mode="clip")


class Neighbourhoods:
    """The flat `values` at some fixed `offsets`, none negative, from any place."""

    def __init__(self, values: Array, offsets: Sequence[int]) -> None:
        self._values, self._offsets = values, namespace(values).asarray(offsets)

    def at(self, indices: Array) -> list[Array]:
        """For each offset, the values that far after `indices`, (n,)."""
        if on_device(indices):
            return list(gathered(self._values, indices + self._offsets[:, None]))
        # Shifted views share one array of indices, which stays in the cache.
        return [gathered(self._values[offset:], indices) for offset in self._offsets.tolist()]
