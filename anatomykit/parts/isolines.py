"""The isolines of the fields, measured all at once, and the shortlist of those most like a person's cut."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from anatomykit.compute.arrays import Array
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.regions import Regions
from anatomykit.parts.shells import PATCH_WIDTH
from anatomykit.parts.survey import Survey

_LEVELS = 48
#: No cut takes off less than this share of a shell.
LEAST_AREA = 0.001
#: Where the neck's profile is read, in radii of the loop towards its smaller side.
_PROFILE_STEPS = (-3, -1, -0.4, 0.4, 1, 3)
_MOST_PEAKS, _SHORTLIST = 500, 96


@dataclass(frozen=True, eq=False)
class Isolines:
    """Isoline i parts the patches for which `steps[fields[i]] <= levels[i]` from the others.

    Two isolines with nearly the same `signatures` are the same cut.
    """

    steps: Array
    fields: Array
    levels: Array
    features: Array
    signatures: Array

    def sides(self, rows: Array) -> Array:
        return self.steps[self.fields[rows]] <= self.levels[rows, None]


def trace_isolines(survey: Survey, chances: Array, fields: Array) -> Isolines:
    regions = survey.regions
    steps = _stepped(fields, regions.areas)
    slots = (steps + _LEVELS * np.arange(len(steps))[:, None]).ravel()
    layers = np.bincount(slots, np.tile(regions.areas, len(steps)), _LEVELS * len(steps)).reshape(-1, _LEVELS)
    below = layers.cumsum(axis=1)
    field, level = np.nonzero((layers > 0) & (np.abs(below - 0.5) < 0.5 - LEAST_AREA))
    sums = sums_along(regions, steps, _link_columns(survey, chances))[field, level]
    lengths, area = np.maximum(sums[:, 0], 1e-3 * PATCH_WIDTH), below[field, level]
    middles, normals, squares, means = np.split(sums[:, 1:] / lengths[:, None], [3, 6, 7], axis=1)
    radii = np.sqrt(np.maximum(squares[:, 0] - dot(middles, middles), 0)) + PATCH_WIDTH / 4
    smaller = np.minimum(area, 1 - area)
    profile = _profile(field, area, lengths, np.column_stack([np.log(lengths), means[:, [0, 4, 6]]]))
    sizes = np.log([lengths, smaller, lengths / np.sqrt(smaller), lengths / radii]).T
    whole = np.broadcast_to(survey.whole, (len(field), len(survey.whole)))
    features = np.column_stack([sizes, means, length(normals), length(middles), profile, whole]).astype(np.float32)
    signatures = np.column_stack([middles, radii, np.sqrt(smaller)])
    return Isolines(steps, field, level.astype(np.uint8), features, signatures)


def sums_along(regions: Regions, steps: Array, columns: Array) -> Array:
    """The integral of each column, (links, n), along each isoline: (fields, levels, n)."""
    by_patch = np.ascontiguousarray(steps.T)
    here, there = by_patch.take(regions.first, axis=0), by_patch.take(regions.second, axis=0)
    # A link lies on every isoline from its lower end's level to its higher end's.
    crossed = np.flatnonzero(here != there)
    here, there = here.take(crossed), there.take(crossed)
    offsets = (_LEVELS * (crossed % len(steps))).astype(np.int32)
    starts = np.searchsorted(crossed, len(steps) * np.arange(len(columns) + 1)).astype(np.int32)
    weighted, ones = (columns * regions.borders[:, None]).astype(np.float32), np.ones(len(crossed), np.float32)
    entering, leaving = (
        sparse.csc_array((ones, offsets + ends, starts), (_LEVELS * len(steps), len(columns))) @ weighted
        for ends in (np.minimum(here, there), np.maximum(here, there))
    )
    return (entering - leaving).reshape(len(steps), _LEVELS, -1).cumsum(axis=1)


def shortlist(isolines: Isolines, ratings: Array) -> tuple[Array, Array]:
    """The best distinct isolines, and how many fields proposed each."""
    same_field = np.diff(isolines.fields) == 0
    rises = np.diff(ratings) > 0
    peaks = np.flatnonzero(np.append(True, rises | ~same_field) & np.append(~rises | ~same_field, True))
    peaks = peaks[np.argsort(-ratings[peaks], kind="stable")[:_MOST_PEAKS]]
    signatures = isolines.signatures[peaks]
    is_same = cdist(signatures, signatures, "sqeuclidean") < (0.4 * PATCH_WIDTH) ** 2
    is_open = np.ones(len(peaks), bool)
    kept: list[int] = []
    while is_open.any() and len(kept) < _SHORTLIST:
        kept.append(int(is_open.argmax()))
        is_open &= ~is_same[kept[-1]]
    return peaks[kept], is_same[kept].sum(axis=1)


def _stepped(fields: Array, areas: Array) -> Array:
    """Each patch's level in each field. Levels are spread half by area and half by value, which finds steep places."""
    scaled = np.ascontiguousarray(fields) - fields.min(axis=1, keepdims=True)
    scaled /= scaled.max(axis=1, keepdims=True) + 1e-30
    order = np.argsort(scaled, axis=1)
    shares = np.empty(scaled.shape)
    shares.ravel()[order + len(areas) * np.arange(len(fields))[:, None]] = areas.take(order).cumsum(axis=1)
    return np.minimum((scaled + shares) * (_LEVELS / 2), _LEVELS - 1).astype(np.uint8)


def _link_columns(survey: Survey, chances: Array) -> Array:
    regions = survey.regions
    at_patches = np.column_stack([regions.centres, regions.normals, survey.thickness, survey.protrusion])
    at_links = (at_patches[regions.first] + at_patches[regions.second]) / 2
    place = [np.ones(len(chances)), at_links[:, :6], dot(at_links[:, :3], at_links[:, :3])]
    likelihood = [chances, np.log(chances + 0.005), chances**2, np.minimum(chances, 0.15)]
    return np.column_stack([*place, *likelihood, survey.bends[:, 1:4], at_links[:, 6:]])


def _profile(field: Array, area: Array, lengths: Array, values: Array) -> Array:
    """How the values change on either side of each isoline, and how far its field goes on, in radii of the loop."""
    along = np.append(0, np.cumsum(np.abs(np.diff(area)) * 2 / (lengths[1:] + lengths[:-1]) + 1e-9))
    start, stop = along[np.searchsorted(field, field)], along[np.searchsorted(field, field, "right") - 1]
    radii = np.where(area < 0.5, -lengths, lengths) / (2 * np.pi)
    places = np.clip(along + np.array(_PROFILE_STEPS)[:, None] * radii, start, stop)
    changes = [np.interp(places, along, column) - column for column in values.T]
    room = np.where(area < 0.5, [along - start, stop - along], [stop - along, along - start])
    return np.vstack([*changes, np.log(room / np.abs(radii) + 0.1)]).T
