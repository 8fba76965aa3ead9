"""The cuts that are proposed for a shell, whatever the count."""

from dataclasses import dataclass

import numpy as np

from anatomykit.compute.arrays import Array
from anatomykit.compute.groups import sum_by
from anatomykit.geometry.vectors import dot
from anatomykit.parts.fields import candidate_fields
from anatomykit.parts.isolines import shortlist, trace_isolines
from anatomykit.parts.regions import Regions
from anatomykit.parts.scorer import Network
from anatomykit.parts.shells import PATCH_WIDTH
from anatomykit.parts.survey import Survey


@dataclass(frozen=True, eq=False)
class Proposals:
    """Cut i parts the patches `sides[i]` from the rest, and crosses the `links` for which `rows` is i.

    `patch_columns` and `link_columns` are what is summed over a part and along a cut to describe them.
    """

    regions: Regions
    chances: Array
    sides: Array
    rows: Array
    links: Array
    features: Array
    patch_columns: Array
    link_columns: Array


def propose_cuts(survey: Survey, chances: Array, rate_loops: Network, seeds: Array) -> Proposals:
    regions = survey.regions
    isolines = trace_isolines(survey, chances, candidate_fields(survey, chances, seeds))
    kept, support = shortlist(isolines, rate_loops(isolines.features)[:, 0])
    sides = isolines.sides(kept)
    by_patch = np.ascontiguousarray(sides.T)
    crossed = np.flatnonzero(by_patch.take(regions.first, axis=0) != by_patch.take(regions.second, axis=0))
    links, rows = np.divmod(crossed, len(sides))
    features = np.column_stack([isolines.features[kept], np.log(support)])
    return Proposals(regions, chances, sides, rows, links, features, *_columns(survey, chances))


def _columns(survey: Survey, chances: Array) -> tuple[Array, Array]:
    """The moments of place and direction come first, in the order that `cutting` unpacks them."""
    regions, centres, normals = survey.regions, survey.regions.centres, survey.regions.normals
    ends = np.concatenate([regions.first, regions.second])
    likely = sum_by(ends, np.tile(chances * regions.borders, 2), len(regions)) / regions.areas * PATCH_WIDTH
    traits = [survey.thickness, survey.protrusion, likely, survey.traits]
    moments = [np.ones(len(regions)), centres, _outer(centres), normals, dot(centres, normals), _outer(normals)]
    patch_columns = (np.column_stack([*moments, *traits]) * regions.areas[:, None]).astype(np.float32)
    middles = (centres[regions.first] + centres[regions.second]) / 2
    around = (survey.broad_features[regions.first] + survey.broad_features[regions.second]) / 2
    return patch_columns, np.column_stack([middles, _outer(middles), chances, np.log(chances + 0.005), around])


def _outer(vectors: Array) -> Array:
    return (vectors[:, :, None] * vectors[:, None]).reshape(-1, 9)
