"""Mean shift as a cue: balls on the two sides of a boundary move apart, and balls within a part move together."""

from collections.abc import Callable, Sequence

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.sparse import screened_laplacian, sparse_solver
from anatomykit.compute.threads import map_on_cores
from anatomykit.geometry.vectors import dot, length, unit
from anatomykit.parts.graph.sites import SiteGraph
from anatomykit.parts.learned.features import Features


def ball_mean(sites: SiteGraph, radius: float, likeness: Array | float = 1) -> Callable[[Array], Array]:
    """The function that averages values, (sites, d), over a soft geodesic ball round each site.

    A ball is one implicit step of diffusion. It spreads through a link in proportion to its `likeness`.
    """
    conductances = radius**2 * likeness * sites.borders / sites.steps
    solve = sparse_solver(screened_laplacian(sites.first, sites.second, conductances, sites.sizes))
    return lambda values: solve(sites.sizes[:, None] * values)


def drift_features(sites: SiteGraph, radii: Sequence[float]) -> Features:
    """How far the balls at a link's two ends draw apart in one and two steps. Likely boundaries confine them."""
    ends = np.array([sites.first, sites.second])

    def drift(number: int) -> Features:
        radius = radii[number]
        mean = ball_mean(sites, radius, (1 - sites.ratings) ** 4 + 1e-4)
        once = mean(sites.centres)
        twice, shifts = mean(once), (once - sites.centres) / radius
        (apart, further, moves, ways) = (each.take(ends, axis=0) for each in (once, twice, shifts, unit(shifts)))
        return {
            f"drift{number}_once": np.log(length(apart[0] - apart[1]) / sites.steps + 0.01),
            f"drift{number}_twice": np.log(length(further[0] - further[1]) / radius + 0.003),
            f"drift{number}_cosine": dot(*ways),
            f"drift{number}_together": length(moves[0] + moves[1]),
        }

    return {name: each for found in map_on_cores(drift, range(len(radii)), ends) for name, each in found.items()}
