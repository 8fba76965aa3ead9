"""Cutting a shell one isoline at a time, each judged by the two parts that it would make."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anatomykit.compute.arrays import Array
from anatomykit.compute.groups import sum_by
from anatomykit.geometry.vectors import dot, length
from anatomykit.parts.isolines import LEAST_AREA
from anatomykit.parts.proposals import Proposals
from anatomykit.parts.regions import Regions
from anatomykit.parts.shells import PATCH_WIDTH

#: How far from an earlier cut a new one still feels it.
_REACH = 0.15
#: A cut that breaks off further pieces is refused if they outweigh this share of its smaller part.
_MOST_CRUMBS = 0.3


@dataclass(frozen=True, eq=False)
class Options:
    """Proposals that would divide a part, their host: `halves[i]` holds its two halves, the smaller first.

    `crossings` is (options, links), with the length that each crosses within that part.
    """

    hosts: Array
    halves: Array
    crossings: sparse.csr_array
    features: Array


def options_in(proposals: Proposals, labels: Array, parts: Array) -> Options:
    """The proposals that run mostly within one of these parts, described as cuts of that part."""
    regions, rows, links = proposals.regions, proposals.rows, proposals.links
    count, borders, at = len(proposals.sides), regions.borders[links], labels[regions.first[links]]
    is_within = at == labels[regions.second[links]]
    lengths = np.stack([sum_by(rows, borders * (is_within & (at == part)), count) for part in parts], axis=1)
    shares = lengths / sum_by(rows, borders, count)[:, None]
    chosen, host = np.nonzero(shares > 0.3)
    hosts, sides = parts[host], proposals.sides[chosen]
    halves = np.stack([sides, ~sides], axis=1) & (labels == hosts[:, None])[:, None]
    sums = (halves.reshape(-1, len(labels)).astype(np.float32) @ proposals.patch_columns).astype(float)
    sums = sums.reshape(len(chosen), 2, proposals.patch_columns.shape[1])
    usable = np.flatnonzero(sums[:, :, 0].min(axis=1) > LEAST_AREA)
    chosen, host, hosts, halves, sums = chosen[usable], host[usable], hosts[usable], halves[usable], sums[usable]
    option_of = np.full((count, labels.max() + 1), -1)
    option_of[chosen, hosts] = np.arange(len(chosen))
    option = option_of[rows, at]
    used = np.flatnonzero(is_within & (option >= 0))
    crossings = sparse.csr_array((borders[used], (option[used], links[used])), (len(chosen), len(regions.first)))
    cut_lengths = lengths[chosen, host]
    rims, nearness = _earlier_cuts(regions, labels)
    along = crossings @ proposals.link_columns / cut_lengths[:, None]
    near = crossings @ nearness / cut_lengths[:, None]
    sums = np.concatenate([sums, (halves[:, :, rims[0]] @ rims[1])[:, :, None]], axis=2)
    swapped = sums[:, 0, 0] > sums[:, 1, 0]
    sums[swapped], halves[swapped] = sums[swapped, ::-1], halves[swapped, ::-1]
    described = _described(sums, along[:, :3], along[:, 3:12].reshape(-1, 3, 3), cut_lengths)
    features = np.column_stack([proposals.features[chosen], shares[chosen, host], near, along[:, 12:], described])
    return Options(hosts, halves, crossings, features)


def divided(regions: Regions, labels: Array, halves: Array) -> Array | None:
    """The labels with the first half as a new part, and every part connected; None if the host would shatter."""
    new = labels.max() + 1
    trial = np.where(halves[0], new, labels)
    count, piece = regions.pieces(trial)
    if count == new + 1:
        return trial
    areas = sum_by(piece, regions.areas, count)
    anchors = np.array([(areas[piece] * (trial == part)).argmax() for part in range(new + 1)])
    kept = areas[piece[anchors[[labels[anchors[new]], new]]]]
    if regions.areas @ halves.any(axis=0) - kept.sum() > _MOST_CRUMBS * kept.min():
        return None
    return regions.within(labels).attached_to(anchors, trial)


def _earlier_cuts(regions: Regions, labels: Array) -> tuple[tuple[Array, Array], Array]:
    """The patches beside them with the length that each borders, and how near each link is to them at three scales."""
    crossings = regions.crossings(labels)
    beside = np.concatenate([regions.first[crossings], regions.second[crossings]])
    if len(crossings) == 0:
        return (beside, np.zeros(0)), np.zeros((len(regions.first), 3))
    distances = regions.graph.nearest_source(beside, _REACH)[0]
    gaps = np.minimum(distances[regions.first], distances[regions.second])
    nearness = np.maximum(1 - gaps[:, None] / (_REACH * np.array([0.15, 0.4, 1])), 0)
    return (beside, np.tile(regions.borders[crossings], 2)), nearness


def _described(sums: Array, middles: Array, squares: Array, lengths: Array) -> Array:
    """The shape of each cut and of its two halves, from the halves' sums, (options, 2, n), the smaller first."""
    areas, rims = sums[:, :, 0], sums[:, :, -1]
    means = sums[:, :, 1:-1] / areas[:, :, None]
    centres, spread, normals, cones, facing, traits = np.split(means, [3, 12, 15, 16, 25], axis=2)
    spread = spread.reshape(-1, 2, 3, 3) - centres[..., None] * centres[..., None, :]
    loop = squares - middles[:, :, None] * middles[:, None]
    variances, axes = np.linalg.eigh(np.concatenate([spread, loop[:, None]], axis=1))
    extents = np.log(np.abs(variances) + (PATCH_WIDTH / 4) ** 2) / 2
    offsets = centres - middles[:, None]
    volumes = np.abs(cones[:, :, 0] - dot(normals, middles[:, None])) / np.sqrt(areas)
    per_half = [
        np.log(areas),
        np.log(lengths[:, None] / np.sqrt(areas)),
        np.log(volumes + 0.005),
        np.log(length(offsets) + PATCH_WIDTH),
        length(normals),
        length(centres),
        np.sqrt(rims / np.sqrt(areas)),
        np.sqrt(rims / lengths[:, None]),
        np.abs(dot(axes[:, :2, :, 2], axes[:, 2:, :, 0])),
    ]
    opening = dot(offsets[:, 0], offsets[:, 1]) / (length(offsets).prod(axis=1) + 1e-9)
    alignment = np.abs(dot(axes[:, 0, :, 2], axes[:, 1, :, 2])), np.abs(dot(axes[:, 0, :, 0], axes[:, 1, :, 0]))
    shapes = [extents[:, 0] - np.log(areas[:, :1]) / 2, extents[:, 1] - np.log(areas[:, 1:]) / 2]
    shapes += [
        extents[:, 2] - np.log(lengths[:, None]),
        *np.linalg.eigvalsh(facing.reshape(-1, 2, 3, 3)).T[::2].transpose(0, 2, 1),
    ]
    contrast = [traits[:, 0], traits[:, 1], np.abs(traits[:, 0] - traits[:, 1]), np.log(areas[:, 0] / areas[:, 1])]
    return np.column_stack([*per_half, opening, *alignment, *shapes, *contrast])
