"""The default method: propose cuts on each shell, and take those that the fitted scorer rates highest.

It works on a few thousand patches however fine the mesh is, so all of it runs on the host.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.graphs import Graph
from anatomykit.compute.groups import argmin_by, sum_by
from anatomykit.compute.progress import Progress
from anatomykit.parts.coarse import CoarseParts
from anatomykit.parts.cutting import Proposals, propose_cuts
from anatomykit.parts.fields import crossing_costs
from anatomykit.parts.greedy import Cut, best_cuts
from anatomykit.parts.regions import UNCLAIMED, Regions
from anatomykit.parts.salient import SPECK
from anatomykit.parts.scorer import fitted_scorer
from anatomykit.parts.seeds import with_farthest
from anatomykit.parts.shells import Shell, shells_to_cut
from anatomykit.parts.survey import survey_of

#: How the scorer's three answers make a cut's worth: people cut along it, it keeps their parts whole, and they
#: separate what it separates.
WORTH_WEIGHTS = np.array([0.35, 0.35, 0.3])
#: With no count given, cutting stops at this worth.
LEAST_WORTH = 0.49
_DOUBTFUL_WORTH = 0.3


@dataclass(frozen=True, eq=False)
class ShellProposals:
    """`seeds` are the placed seeds that lie on the shell, among its own patches."""

    shell: Shell
    seeds: Array
    proposals: Proposals


def propose_on_shells(patches: Regions, placed: Array, progress: Progress) -> tuple[ShellProposals, ...]:
    scorer, shells, proposed = fitted_scorer(), shells_to_cut(patches), []
    for done, shell in enumerate(shells):
        progress("Proposing cuts", done / len(shells))
        survey, seeds = survey_of(shell.regions), np.flatnonzero(np.isin(shell.patches, placed))
        chances = scorer.links(survey.link_features())[:, 0].astype(float)
        proposed.append(ShellProposals(shell, seeds, propose_cuts(survey, chances, scorer.loops, seeds)))
    return tuple(proposed)


def chosen_parts(
    patches: Regions, proposed: tuple[ShellProposals, ...], placed: Array, count: int | None, progress: Progress
) -> CoarseParts:
    """Several placed seeds and no count give a part for each seed. Otherwise separate shells part before any is cut."""
    if count is None and len(placed) > 1:
        count = len(placed)
    labels = _whole_shells(patches, placed, count)
    made, worths = len(placed) + len(np.setdiff1d(labels, [*labels[placed], UNCLAIMED])), []
    for cut, shell in heapq.merge(
        *map(_cuts_on, proposed), key=lambda item: (-item[0].separates_seeds, -item[0].worth)
    ):
        progress("Choosing cuts", made / (count or made + 10))
        if not cut.separates_seeds and (cut.worth < LEAST_WORTH if count is None else made >= count):
            break
        labels[shell.patches[cut.labels == cut.labels.max()]] = labels.max() + 1
        made += not cut.separates_seeds
        worths.append(cut.worth)
    seeds = np.concatenate([placed, np.delete(_innermost(patches, labels), labels[placed])])
    labels, seeds = _one_seed_each(patches, proposed, labels, seeds, count or made)
    boundaries = len(seeds) - len(set(patches.shells[1][seeds]))
    if boundaries == 0:
        return CoarseParts(labels, seeds)
    weakest = min(worths) if len(worths) == boundaries else 0.0
    doubt = "At least one boundary follows no neck or crease, so the parts beside it may be arbitrary."
    warnings = (doubt,) if weakest < _DOUBTFUL_WORTH else ()
    return CoarseParts(labels, seeds, {"weakest_cut_percent": 100 * weakest}, warnings)


def _cuts_on(proposed: ShellProposals) -> Iterator[tuple[Cut, Shell]]:
    rate = fitted_scorer().cuts
    for cut in best_cuts(proposed.proposals, lambda options: rate(options.features) @ WORTH_WEIGHTS, proposed.seeds):
        yield cut, proposed.shell


def _whole_shells(patches: Regions, placed: Array, count: int | None) -> Array:
    """A label for each shell that has a seed, and for the largest others as far as the count allows."""
    shell_count, shell = patches.shells
    areas, seeded = sum_by(shell, patches.areas, shell_count), np.unique(shell[placed])
    by_size = np.argsort(-areas, kind="stable")
    others = by_size[~np.isin(by_size, seeded) & (areas[by_size] >= min(SPECK, areas.max()))]
    chosen = np.concatenate([seeded, others[: None if count is None else count - len(placed)]])
    label_of = np.full(shell_count, UNCLAIMED)
    label_of[chosen] = np.arange(len(chosen))
    return label_of[shell]


def _innermost(patches: Regions, labels: Array) -> Array:
    """The patch of each part that lies farthest from its boundaries."""
    crossings, depths = patches.crossings(labels), np.zeros(len(patches))
    if len(crossings):
        depths = patches.graph.nearest_source(np.append(patches.first[crossings], patches.second[crossings]))[0]
    return argmin_by(labels + 1, -depths, labels.max() + 2)[1:]


def _one_seed_each(
    patches: Regions, proposed: tuple[ShellProposals, ...], labels: Array, seeds: Array, count: int
) -> tuple[Array, Array]:
    """Where the proposals fall short of the seeds or the count, parts are shared out between fronts from seeds."""
    chances = np.zeros(len(patches.first))
    for item in proposed:
        chances[item.shell.links] = item.proposals.chances
    within = labels[patches.first] == labels[patches.second]
    graph = Graph(
        len(patches), patches.first[within], patches.second[within], crossing_costs(patches.spans, chances)[within]
    )
    seeds = with_farthest(graph, seeds, count)
    part_of = np.full(len(patches) + 1, UNCLAIMED)
    part_of[seeds] = np.arange(len(seeds))
    return part_of[graph.nearest_source(seeds)[1]], seeds
