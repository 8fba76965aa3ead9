"""The effect of all a kernel's threads at once, where running them in turn would need fewer launches than a GPU."""

import numpy as np

from anatomykit.compute import neighbourhoods


def _relax(count, starts, heads, lengths, limit, fields, width, predecessors, sweep, last_change):
    """No thread sees what another wrote in this sweep, which is the slowest that a GPU can be."""
    if last_change[0] < sweep - 1 or len(heads) == 0:
        return
    tails = np.flatnonzero(np.diff(starts))
    offers = fields[heads] + lengths[:, None]
    best = np.full_like(fields, np.inf)
    best[tails] = np.minimum.reduceat(offers, starts[tails])
    is_lower = (best < fields) & (best <= limit)
    owners = np.repeat(np.arange(len(fields)), np.diff(starts))
    taken = np.flatnonzero(is_lower[owners, 0] & (offers[:, 0] == best[owners, 0]))
    predecessors[owners[taken]] = heads[taken]
    fields[is_lower] = best[is_lower]
    if is_lower.any():
        last_change[0] = sweep


def neighbourhood_rows(_, values, channels, *sizes_and_rows):
    *sizes, rows = (each if each.ndim else int(each) for each in sizes_and_rows)
    rows[:] = neighbourhoods.neighbourhood_rows(values.reshape(-1, *sizes[:3], channels), sizes[3:])


WHOLE_KERNELS = {"neighbourhood_rows": neighbourhood_rows, "relax": _relax}
