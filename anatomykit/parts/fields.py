"""Functions on a shell that change fastest where a boundary is likely, so that their isolines are likely cuts."""

import numpy as np
from scipy import sparse

from anatomykit.compute.arrays import Array
from anatomykit.compute.graphs import Graph
from anatomykit.compute.sparse import sparse_solver
from anatomykit.parts.seeds import with_farthest
from anatomykit.parts.shells import PATCH_WIDTH
from anatomykit.parts.survey import Survey

#: A link with this chance of being a boundary conducts half as well as one with none.
_HALVING_CHANCE = 0.04
#: The detour, in patch widths, that a certain boundary costs a front.
_BOUNDARY_DETOUR = 30
_SOURCE_COUNT = 26
_MODE_COUNT = 6


def candidate_fields(survey: Survey, chances: Array, seeds: Array) -> Array:
    """Harmonic fields between salient points, and the lowest modes of the same operator: (fields, patches)."""
    regions, areas = survey.regions, survey.regions.areas
    hindered = Graph(len(regions), regions.first, regions.second, crossing_costs(regions.spans, chances))
    # Pockets that likely boundaries close off get a source too, though they may not stick out.
    sources = np.append(with_farthest(hindered, np.append(survey.core, survey.tips), _SOURCE_COUNT), seeds)
    laplacian = _laplacian(survey, chances)
    solve = sparse_solver(laplacian + sparse.diags_array(1e-6 * areas))
    currents = np.tile(-areas[:, None], len(sources))
    currents[sources, np.arange(len(sources))] += 1
    potentials = solve(currents).T
    # Every other source is paired with the core, and the rest with a source that little resistance parts them from.
    at_sources = potentials[:, sources]
    resistances = at_sources.diagonal() + at_sources.diagonal()[:, None] - at_sources - at_sources.T
    ranked, own = np.argsort(resistances, axis=1, kind="stable"), np.arange(len(sources))
    partners = np.where(own % 2, 0, ranked[:, 2])
    first, second = np.unique(np.sort([own, partners], axis=0), axis=1)
    dipoles = (potentials[first] - potentials[second])[first != second]
    modes = _lowest_modes(laplacian, areas, solve(areas[:, None] * (potentials.T - potentials @ areas)))
    return np.vstack([dipoles, potentials, modes])


def crossing_costs(spans: Array, chances: Array) -> Array:
    return spans + _BOUNDARY_DETOUR * PATCH_WIDTH * chances**2


def _laplacian(survey: Survey, chances: Array) -> sparse.csr_array:
    regions = survey.regions
    conductances = regions.borders / np.maximum(regions.spans, PATCH_WIDTH / 2) / (1 + (chances / _HALVING_CHANCE) ** 2)
    one_way = sparse.csr_array((conductances, (regions.first, regions.second)), (len(regions), len(regions)))
    both_ways = one_way + one_way.T
    return sparse.diags_array(both_ways.sum(axis=1)) - both_ways


def _lowest_modes(laplacian: sparse.csr_array, areas: Array, smooth: Array) -> Array:
    """The eigenvectors as far as the span of the `smooth` columns holds them."""
    smooth = smooth - areas @ smooth
    masses, mixes = np.linalg.eigh((smooth.T * areas) @ smooth)
    is_independent = masses > 1e-10 * masses[-1]
    basis = smooth @ (mixes[:, is_independent] / np.sqrt(masses[is_independent]))
    modes = (basis @ np.linalg.eigh(basis.T @ (laplacian @ basis))[1][:, :_MODE_COUNT]).T
    return modes * np.where((modes * modes * modes) @ areas < 0, -1, 1)[:, None]
