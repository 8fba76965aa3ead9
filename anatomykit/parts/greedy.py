"""The order in which a shell is cut: always the best cut that is left."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.parts.cutting import Options, divided, options_in
from anatomykit.parts.proposals import Proposals


class Cut(NamedTuple):
    """`labels` holds each patch's part after the cut. The new part has the highest number."""

    worth: float
    labels: Array
    separates_seeds: bool


class _Candidate(NamedTuple):
    separates_seeds: bool
    worth: float
    host: int
    halves: Array


def best_cuts(proposals: Proposals, worth_of: Callable[[Options], Array], seeds: Array) -> Iterator[Cut]:
    """First the cuts that come between seeds, and then the others."""
    labels, changed = np.zeros(len(proposals.regions), np.int64), [0]
    pool: list[_Candidate] = []
    while True:
        options = options_in(proposals, labels, np.array(changed))
        separates = options.halves[:, :, seeds].sum(axis=2).min(axis=1) > 0
        pool = [candidate for candidate in pool if candidate.host not in changed]
        pool += map(_Candidate, separates.tolist(), worth_of(options).tolist(), options.hosts.tolist(), options.halves)
        pool.sort(key=lambda candidate: candidate[:2])
        while pool:
            best = pool.pop()
            after = divided(proposals.regions, labels, best.halves)
            # Tidying a cut's crumbs can bring its seeds together again.
            if after is not None and (len(set(after[seeds])) > len(set(labels[seeds]))) == best.separates_seeds:
                break
        else:
            return
        labels, changed = after, [best.host, int(after.max())]
        yield Cut(best.worth, labels, best.separates_seeds)
