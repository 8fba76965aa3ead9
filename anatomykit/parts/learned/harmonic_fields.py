"""Functions on a shell that change fastest where a boundary is likely, so that their isolines are likely cuts."""

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.graphs import Graph
from anatomykit.compute.sparse import screened_laplacian, sparse_solver
from anatomykit.compute.threads import side_by_side
from anatomykit.geometry.sampling import farthest_nodes
from anatomykit.parts import thresholds
from anatomykit.parts.learned.descriptors import ShellDescriptors
from anatomykit.parts.mesh.dual_graph import DualGraph
from anatomykit.parts.thresholds import PATCH_WIDTH


def harmonic_fields(descriptors: ShellDescriptors, probabilities: Array) -> Array:
    """Fields, (fields, patches), of a graph Laplacian whose links conduct poorly where they are likely boundaries.

    They are the potential of a point source at each salient patch, and the differences between pairs of those.
    `probabilities`, (links,), are those of being a boundary.
    """
    graph, areas = descriptors.shell.graph, descriptors.shell.graph.areas
    paths = Graph(len(graph), graph.first, graph.second, link_costs(graph, probabilities))
    # Pockets that likely boundaries close off get a source too, though they may not stick out.
    salient = np.append(descriptors.core, descriptors.extremities)
    laplacian = screened_laplacian(graph.first, graph.second, _conductances(graph, probabilities), 1e-6 * areas)
    sources, solve = side_by_side(
        areas, lambda: farthest_nodes(paths, salient, thresholds.FIELD_SOURCES), lambda: sparse_solver(laplacian)
    )
    currents = np.tile(-areas[:, None], len(sources))
    currents[sources, np.arange(len(sources))] += 1
    potentials = solve(currents).T
    # Every other source is paired with the core, and the rest with one at a low effective resistance.
    at_sources = potentials[:, sources]
    resistances = at_sources.diagonal() + at_sources.diagonal()[:, None] - at_sources - at_sources.T
    ranked, own = np.argsort(resistances, axis=1, kind="stable"), np.arange(len(sources))
    partners = np.where(own % 2, 0, ranked[:, 2])
    first, second = np.unique(np.sort([own, partners], axis=0), axis=1)
    dipoles = (potentials[first] - potentials[second])[first != second]
    return np.vstack([dipoles, potentials])


def link_costs(graph: DualGraph, probabilities: Array) -> Array:
    """Each link's length, with a detour where it is likely to be a boundary."""
    return graph.link_lengths + thresholds.BOUNDARY_DETOUR * PATCH_WIDTH * probabilities**2


def _conductances(graph: DualGraph, probabilities: Array) -> Array:
    open_links = graph.border_lengths / np.maximum(graph.link_lengths, PATCH_WIDTH / 2)
    return open_links / (1 + (probabilities / thresholds.HALF_CONDUCTANCE_PROBABILITY) ** 2)
