"""Stable orders by plain sorts, which are several times faster than `argsort` and `lexsort` on the CPU."""

from anatomykit.compute.arrays import Array, namespace


def stable_order(keys: Array, *ties: Array, bits: int = 32) -> Array:
    """The rows in rising order of `keys`, then of each of `ties`, then of their place. All are 32-bit integers.

    If none is negative and they need fewer `bits`, one sort may serve two of them.
    """
    xp, row_bits = namespace(keys), len(keys).bit_length()
    if ties and 2 * bits + row_bits < 64:
        keys, ties = (keys.astype(xp.int64, copy=False) << bits) + ties[0], ties[1:]
    before = stable_order(*ties, bits=bits) if ties else None
    packed = (keys if before is None else keys.take(before)).astype(xp.int64, copy=False) << row_bits
    packed += xp.arange(len(keys))
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed if before is None else before.take(packed)


def ranks_of(values: Array) -> Array:
    """How many distinct values are less than each."""
    xp, order = namespace(values), values.argsort()
    ordered, ranks = values[order], xp.zeros(len(values), dtype=xp.int64)
    ranks[order[1:]] = xp.cumsum(ordered[1:] != ordered[:-1])
    return ranks
