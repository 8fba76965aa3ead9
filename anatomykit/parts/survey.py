"""What the scorer is told about a shell: its bending, thickness and protrusion, at several scales."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from anatomykit.compute.arrays import Array
from anatomykit.compute.groups import max_by, min_by, sum_by
from anatomykit.geometry.vectors import dot, length, unit
from anatomykit.parts.patches import coarsen
from anatomykit.parts.regions import Regions
from anatomykit.parts.shells import PATCH_WIDTH, Shell

_TIP_COUNT = 14
#: Further rounds of smoothing before each scale. The coarser ones see through the terraces of a label map.
_SMOOTHING_ROUNDS = (0, 1, 4, 12, 24)
_BALL_RADII = (0.05, 0.1, 0.2)


@dataclass(frozen=True, eq=False)
class Survey:
    """`tips` are patches far from each other, the extremities first, and `core` is the least protruding one.

    `bends` is (links, scales). Of the `patch_features`, (patches, n), the `traits` are those worth averaging over a
    part, and the `broad_features` are those of the coarser scales. `whole` describes the shell as one.
    """

    regions: Regions
    tips: Array
    core: int
    protrusion: Array
    thickness: Array
    bends: Array
    patch_features: Array
    traits: Array
    broad_features: Array
    whole: Array

    def link_features(self) -> Array:
        """A row for each link, the same whichever end comes first."""
        here, there = self.patch_features[self.regions.first], self.patch_features[self.regions.second]
        sizes = np.column_stack([self.regions.spans, self.regions.borders]) / PATCH_WIDTH
        whole = np.broadcast_to(self.whole, (len(here), len(self.whole)))
        return np.concatenate([self.bends, sizes, here + there, np.abs(here - there), whole], axis=1, dtype=np.float32)


def survey_of(shell: Shell) -> Survey:
    regions = shell.regions
    blur, areas = _blurring(regions), regions.areas
    tips, distances = _tips(regions)
    summed = sum_by(distances.argmin(axis=0), areas, len(tips)) @ distances
    protrusion, core = summed / (areas @ summed), int(summed.argmin())
    bends, shape = _bending(regions, blur)
    solid = blur @ (blur @ _solidity(regions))
    thickness, clearance = solid[:, :2].T
    flatness, least_bend, greatest_bend, _ = shape.transpose(2, 0, 1)
    near = np.column_stack([thickness, *np.minimum(least_bend[:2], 0), greatest_bend[1]])
    around = [near := _blurred(blur, near, rounds) for rounds in (4, 16)]
    outwards = dot(unit(regions.centres), regions.normals)
    place = [protrusion, np.log(distances.min(axis=0) + PATCH_WIDTH), length(regions.centres), outwards]
    sharp = np.hstack([shell.sharpness, shell.sharpness - _blurred(blur, shell.sharpness, 8)])
    extents = np.linalg.eigvalsh((regions.centres.T * areas) @ regions.centres)
    volume = abs(areas @ dot(regions.centres, regions.normals)) / 3
    roughness = [
        np.abs(bends[:, 0] - bends[:, 1]).mean(),
        *np.minimum(bends[:, :3], 0).mean(axis=0),
        *(areas @ shell.sharpness),
    ]
    whole = np.array([*np.log(np.abs([*extents, volume]) + 1e-4), areas @ summed, areas @ thickness, *roughness])
    features, broad = (
        np.column_stack([*scales, solid, *around, *place, sharp]).astype(np.float32) for scales in (shape, shape[2:])
    )
    traits = np.column_stack([least_bend[1], greatest_bend[1], flatness[2], clearance])
    return Survey(regions, tips, core, protrusion, thickness, bends, features, traits, broad, whole)


def _tips(regions: Regions) -> tuple[Array, Array]:
    """Patches that are each the farthest from those before, and the distances from them to every patch."""
    tips, distances = [length(regions.centres).argmax(axis=0, keepdims=True)], []
    for _ in range(_TIP_COUNT):
        distances.append(regions.graph.distances(tips[-1])[0])
        tips.append(np.min(distances, axis=0).argmax(axis=0, keepdims=True))
    return np.concatenate(tips[:-1]), np.array(distances)


def _blurring(regions: Regions) -> sparse.csr_array:
    """The matrix that mixes each region's value half and half with its neighbours'."""
    count, own = len(regions), np.arange(len(regions))
    here, there = np.concatenate([regions.first, regions.second]), np.concatenate([regions.second, regions.first])
    borders = np.tile(regions.borders, 2)
    weights = np.concatenate([borders / sum_by(here, borders, count)[here], np.ones(count)]) / 2
    return sparse.csr_array((weights, (np.concatenate([here, own]), np.concatenate([there, own]))), (count, count))


def _blurred(blur: sparse.csr_array, values: Array, rounds: int) -> Array:
    for _ in range(rounds):
        values = blur @ values
    return values


def _bending(regions: Regions, blur: sparse.csr_array) -> tuple[Array, Array]:
    """Each link's bend, (links, scales); and flatness, least bend, greatest bend and height, (scales, patches, 4)."""
    count, ends = len(regions), np.concatenate([regions.first, regions.second])
    strides = regions.steps * (PATCH_WIDTH / np.maximum(regions.spans, PATCH_WIDTH / 2) ** 2)[:, None]
    smooth, bends, columns = np.hstack([regions.normals, regions.centres]), [], []
    for scale, rounds in enumerate(_SMOOTHING_ROUNDS, 1):
        smooth = _blurred(blur, smooth, rounds)
        normals = unit(smooth[:, :3])
        turns = normals.take(regions.second, axis=0) - normals.take(regions.first, axis=0)
        bends.append(np.arcsinh(5 * scale * dot(turns, strides)))
        both = np.tile(bends[-1], 2)
        heights = np.arcsinh(20 / scale * dot(regions.centres - smooth[:, 3:], normals) / PATCH_WIDTH)
        # Unsmoothed normals all have length 1, so the patch's size stands in: it is small where creases crowd it.
        flatness = length(smooth[:, :3]) if rounds else np.sqrt(regions.areas) / PATCH_WIDTH
        columns.append([flatness, min_by(ends, both, count), max_by(ends, both, count), heights])
    return np.column_stack(bends), np.transpose(columns, (0, 2, 1))


def _solidity(regions: Regions) -> Array:
    """For each patch, the logarithms of the radii of the largest balls that touch it from inside and from outside, and
    how much surface and solid lie around it.
    """
    samples = coarsen(regions, 2.5 * PATCH_WIDTH)
    points, normals = regions.centres.astype(np.float32), regions.normals[samples.sites].astype(np.float32)
    origins, ones = points[samples.sites], np.ones((len(points), 1), np.float32)
    lifted = np.hstack([points, dot(points, points)[:, None], ones]).T
    # One product gives the squared distance from each sample to each patch, padded by a patch's width.
    squares = np.column_stack([-2 * origins, ones[samples.sites], dot(origins, origins) + PATCH_WIDTH**2]) @ lifted
    slopes = np.column_stack([normals, np.zeros_like(origins[:, 0]), -dot(normals, origins)]) @ lifted
    slopes /= np.maximum(squares, PATCH_WIDTH**2, out=squares)
    # A ball that touches a sample and passes through a patch has twice this slope as its curvature.
    columns = [-np.log1p(2 * np.abs(steepest)) for steepest in (slopes.min(axis=1), slopes.max(axis=1))]
    areas, apart = samples.regions.areas, squares.take(samples.sites, axis=1)
    vectors = sum_by(samples.patch_of, regions.normals * regions.areas[:, None], len(areas))
    moments = sum_by(samples.patch_of, dot(regions.centres, regions.normals) * regions.areas, len(areas))
    weights = np.column_stack([areas, moments, vectors, origins * areas[:, None]]).astype(np.float32)
    for radius in _BALL_RADII:
        sums = np.exp(np.maximum(apart / -(radius**2), -30)) @ weights
        surface, offsets = sums[:, 0] + 1e-9, sums[:, 5:] / (sums[:, :1] + 1e-9) - origins
        flux = (sums[:, 1] - dot(sums[:, 2:5], origins)) / surface / radius
        columns += [np.log(surface / radius**2), flux, dot(offsets, normals) / radius, length(offsets) / radius]
    return np.column_stack(columns)[samples.patch_of]
