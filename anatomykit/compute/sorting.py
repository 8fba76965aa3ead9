"""Stable orders by plain sorts, which are several times faster than `argsort` and `lexsort` on the CPU."""

from anatomykit.compute.arrays import Array, namespace


def stable_order(keys: Array, *ties: Array) -> Array:
    """The rows in rising order of `keys`, then of each of `ties`, then of their place. All are 32-bit integers."""
    xp = namespace(keys)
    before = stable_order(*ties) if ties else None
    packed = ((keys if before is None else keys[before]).astype(xp.int64) << 32) + xp.arange(len(keys))
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed if before is None else before[packed]


def ranks_of(values: Array) -> Array:
    """How many distinct values are less than each."""
    xp, order = namespace(values), values.argsort()
    ordered, ranks = values[order], xp.zeros(len(values), dtype=xp.int64)
    ranks[order[1:]] = xp.cumsum(ordered[1:] != ordered[:-1])
    return ranks
