"""Naming the modes: the one-to-one match with the examples' part centres that needs the least deformation."""

import numpy as np
import scipy

from anatomykit.compute.arrays import Array
from anatomykit.parts.examples import thresholds as tuned
from anatomykit.parts.examples.outlines import squared_distances

_STARTS, _ROUNDS = 150, 6


def name_modes(modes: Array, mode_sizes: Array, centres: Array, sizes: Array) -> Array:
    """For each mode, the index of its centre, or -1.

    The centres' displacement is a Gaussian process. A row of teeth also fits when shifted by one, so matching and
    regression alternate from many draws of that process, and the match with the highest posterior wins.
    """
    middle = centres - centres.mean(axis=0)
    affine = np.column_stack([middle, np.full(len(centres), 1 + np.sqrt(middle.var(axis=0).sum()))])
    smooth = np.exp(-squared_distances(centres, centres).astype(float) / tuned.CENTRE_WIDTH**2)
    kernel = tuned.CENTRE_AFFINE**2 * affine @ affine.T + tuned.CENTRE_BEND**2 * smooth
    noisy = kernel + tuned.CENTRE_NOISE**2 * np.eye(len(centres))
    # What a pair costs besides its displacement, compared with leaving both unmatched. A part may be cut or broken.
    costs = 2 * np.log1p((np.log(mode_sizes[:, None] / sizes) / tuned.SIZE_SPREAD) ** 2 / 3) - tuned.MATCH_GAIN
    draws = np.linalg.cholesky(noisy) @ np.random.default_rng(0).normal(size=(_STARTS, len(centres), 3))
    energies: dict[tuple[int, ...], float] = {}
    for moved in centres + draws * np.linspace(0, 1, _STARTS)[:, None, None]:
        for reach in tuned.CENTRE_NOISE * np.geomspace(4, 1.5, _ROUNDS):
            pairs = np.minimum(costs + ((modes[:, None] - moved) ** 2).sum(axis=2) / (2 * reach**2), 0)
            rows, columns = scipy.optimize.linear_sum_assignment(pairs)
            rows, columns = np.array([rows, columns])[:, pairs[rows, columns] < 0]
            gaps, covariance = modes[rows] - centres[columns], noisy[np.ix_(columns, columns)]
            weights = np.linalg.solve(covariance, gaps)
            moved = centres + kernel[:, columns] @ weights
        named = np.full(len(modes), -1)
        named[rows] = columns
        spread = 3 * np.linalg.slogdet(covariance / tuned.CENTRE_NOISE**2)[1]
        energies[tuple(named)] = ((gaps * weights).sum() + spread) / 2 + costs[rows, columns].sum()
    return np.array(min(energies, key=energies.__getitem__))
