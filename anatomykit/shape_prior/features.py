"""What the classifier is told about each voxel near the contour.

The scan is never turned, since that would blur thick slices. The pattern of neighbours that is read turns instead.
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from anatomykit.compute.arrays import Array, namespace, upload_together
from anatomykit.compute.fusion import fused
from anatomykit.geometry.image import Image
from anatomykit.geometry.masks import occupied_range
from anatomykit.geometry.vectors import length
from anatomykit.shape_prior.lattice import blurs
from anatomykit.shape_prior.pose import Pose
from anatomykit.shape_prior.region import histogram_odds, probability, sorted_sample, squashed

#: How far from the contour, in cells, the scan is needed.
REACH = 9
#: Only the coarse stages are told where a voxel lies in the shape. A fine one would learn its people by heart.
PLACED_STAGES = 2
_ALONG_NORMAL = np.array([-5, -3, -2, -1, 1, 2, 3, 5], np.float32)
_QUANTILES = (1 / 32, 8 / 32, 24 / 32, 31 / 32)
#: The maps that are read round a voxel: greys about the organ's own at three blurs, their likeness to the organ's
#: nearby, and the belief sharp and blurred. Then those read only at it: the roughness, the scan's histograms, the local
#: means inside and outside, and greys between the levels.
_GREY, _SOFT, _COARSE, _ALIKE, _ODDS, _WIDE, _ROUGH, _OWN, _INNER, _OUTER, _PLAIN = range(11)


@dataclass(frozen=True, eq=False)
class Patch:
    """A piece of scan with the log-odds so far on its grid. `cell` is the unit of length, in millimetres.

    `slab`, (d,), is the step to a next voxel along each axis of the shape frame: longer across thick slices.
    `levels` are the dark grey round the organ and the step from it to the bright one. `mean_shape` is given to the
    stages that are told where a voxel lies in it.
    """

    grey: Image
    odds: Array
    pose: Pose
    cell: float
    slab: Array
    levels: tuple[Array, Array]
    mean_shape: Image | None


class Features:
    """`in_doubt` marks the band round the contour, and `at` describes voxels of it, given by flat index."""

    def __init__(self, patch: Patch) -> None:
        xp, cells, shape = namespace(patch.odds), patch.cell / patch.grey.spacing, patch.odds.shape
        self.patch = patch
        maps, self._levels = _maps(patch)
        self.in_doubt = _in_doubt(maps[_WIDE], patch.odds)
        offsets, channels = _pattern(patch.grey.ndim, tuple(np.round(patch.slab / patch.cell, 2).tolist()))
        to_index = np.linalg.inv(patch.grey.affine)[:-1, :-1]
        steps = np.rint(offsets @ (patch.cell * to_index @ patch.pose.rotation).T).astype(int)
        reach = np.maximum(np.abs(steps).max(axis=0), np.ceil(_ALONG_NORMAL[-1] * cells).astype(int))
        first, last = occupied_range(self.in_doubt)
        before, after = np.maximum(reach - first, 0), np.maximum(reach + last + 1 - shape, 0)
        padded = _padded(maps, before.tolist(), after.tolist())
        map_stride, *strides = (stride // padded.itemsize for stride in padded.strides)
        self._flat, self._wide_start, self._corner = padded.ravel(), _WIDE * map_stride, int(before @ strides)
        self._offsets, self._strides = upload_together([steps @ strides + channels * map_stride, np.array(strides)], xp)
        placing = np.linalg.solve(patch.pose.matrix, patch.grey.affine)[:-1]
        constants = [each.astype(np.float32) for each in (cells[:, None], _ALONG_NORMAL[:, None, None], placing)]
        self._cells, self._along, self._placing = upload_together(constants, xp)

    def at(self, voxels: Array) -> "Rows":
        xp, flat, strides = namespace(voxels), self._flat, self._strides[:, None]
        indices = xp.stack(_unravelled(voxels, self.patch.odds.shape))
        centres = (indices * strides).sum(axis=0) + self._corner
        wide = centres + self._wide_start
        slopes = (flat.take(wide - strides) - flat.take(wide + strides)) * self._cells
        steepness = xp.sqrt((slopes * slopes).sum(axis=0, keepdims=True))
        profile = _steps_across(slopes, steepness, self._cells, self._along, strides).sum(axis=1) + centres
        rest = [flat.take(profile), steepness, xp.broadcast_to(self._levels[:, None], (len(self._levels), len(voxels)))]
        if (mean_shape := self.patch.mean_shape) is not None:
            places = self._placing[:, :-1] @ indices.astype(xp.float32) + self._placing[:, -1:]
            rest += [places, mean_shape.sample(places.T, order=0)[None]]
        return Rows(flat, self._offsets, centres, xp.concatenate(rest))


@dataclass(frozen=True, eq=False)
class Rows:
    """Float32 features, (n, features), gathered a slice at a time, since all of them would not fit a CPU's cache."""

    maps: Array
    offsets: Array
    centres: Array
    rest: Array

    def __getitem__(self, some: slice) -> Array:
        around = self.maps.take(self.offsets[:, None] + self.centres[some])
        return namespace(around).concatenate([around, self.rest[:, some]]).T


def _unravelled(voxels: Array, shape: tuple[int, ...]) -> list[Array]:
    """As `unravel_index`, which is slower on a CPU and waits for a GPU."""
    indices = [voxels]
    for side in shape[:0:-1]:
        indices[:1] = _quotient_and_rest(indices[0], side)
    return indices


@fused
def _quotient_and_rest(_: Any, values: Array, divisor: int) -> tuple[Array, Array]:
    quotient = values // divisor
    return quotient, values - quotient * divisor


@fused
def _in_doubt(xp: Any, wide: Array, odds: Array) -> Array:
    return (xp.abs(wide - 0.5) < 0.47) | (xp.abs(odds) < 3)


@fused
def _steps_across(xp: Any, slopes: Array, steepness: Array, cells: Array, along: Array, strides: Array) -> Array:
    return xp.rint(slopes * cells / (steepness + 1e-6) * along).astype(np.int64) * strides


def _maps(patch: Patch) -> tuple[list[Array], Array]:
    """The maps that features are read from, in order, and the grey levels that describe the whole patch."""
    xp, sigmas = namespace(patch.odds), np.outer([0.9, 1.2, 2.2, 2.5, 4], patch.cell / patch.grey.spacing)
    softly, nearby, coarsely, widely, broadly = blurs(patch.odds, sigmas)
    inside = probability(patch.odds)
    core, wide = inside * inside, widely(inside)
    grey = squashed(patch.grey.voxels, inside, wide)
    soft = softly(grey)
    inner, alike, rough, outer, odds = _from_greys(grey, soft, broadly(core * grey), broadly(core), inside, patch.odds)
    plain = _between_levels(softly(patch.grey.voxels), *patch.levels)
    own, outer = histogram_odds(soft, inside, wide), widely(outer) / (1.01 - wide)
    maps = [grey, soft, coarsely(grey), nearby(alike), odds, wide, nearby(rough), own, inner, outer, plain]
    near = sorted_sample(grey, wide > 0.01)
    quantiles = [near[int(share * len(near))] for share in _QUANTILES]
    return maps, xp.stack([*quantiles, xp.vdot(plain, core) / (core.sum() + 1e-9)])


@fused
def _from_greys(
    xp: Any, grey: Array, soft: Array, core_grey: Array, core: Array, inside: Array, odds: Array
) -> tuple[Array, ...]:
    inner = core_grey / (core + 0.01)
    gap = soft - inner
    return inner, 1 / (1 + 30 * gap * gap), xp.abs(grey - soft), (1 - inside) * grey, xp.clip(odds, -6, 6) / 3


@fused
def _between_levels(xp: Any, grey: Array, dark: Array, step: Array) -> Array:
    return xp.tanh((grey - dark) / step - 1)


def _padded(maps: list[Array], before: list[int], after: list[int]) -> Array:
    """The maps stacked, with the edges repeated of those read round a voxel. `pad` takes several times as long."""
    inner = tuple(slice(width, width + side) for width, side in zip(before, maps[0].shape, strict=True))
    sides = [part.stop + width for part, width in zip(inner, after, strict=True)]
    padded = namespace(maps[0]).empty((len(maps), *sides), np.float32)
    for index, values in enumerate(maps):
        padded[index, *inner] = values
    for axis, part in reversed(list(enumerate(inner))):
        rows = padded[:_ROUGH, *inner[:axis]].swapaxes(0, axis + 1)
        # Without the copies, NumPy would see an overlap and copy as much as it writes.
        rows[: part.start], rows[part.stop :] = rows[part.start].copy(), rows[part.stop - 1].copy()
    return padded


@functools.lru_cache(64)
def _pattern(dimension: int, slab: tuple[float, ...]) -> tuple[Array, Array]:
    """Offsets in cells, in the shape frame, and the map that each one reads."""
    cube = np.array([step for step in itertools.product((-1.0, 0, 1), repeat=dimension) if any(step)])
    centre, turns = np.zeros((1, dimension)), np.abs(cube).sum(axis=1)
    axes, diagonals, edges = cube[turns == 1], cube[turns == dimension], cube[turns == 2]
    if dimension == 2:
        angles = np.arange(12) * np.pi / 6
        axes, edges = cube / length(cube)[:, None], 2**0.5 * np.column_stack([np.cos(angles), np.sin(angles)])
        diagonals = 1.2 * diagonals

    def ring(directions: Array, radius: float) -> Array:
        return directions * np.maximum(radius, slab)

    reads = [
        (_GREY, [centre, ring(cube, 1), ring(axes, 2)]),
        (_SOFT, [centre, ring(edges, 2), ring(axes, 4)]),
        (_COARSE, [centre, ring(diagonals, 3.5), ring(axes, 9)]),
        (_ALIKE, [centre, ring(axes, 3)]),
        (_ODDS, [centre, ring(axes, 2)]),
        (_WIDE, [centre, ring(axes, 5)]),
        *((channel, [centre]) for channel in (_ROUGH, _OWN, _INNER, _OUTER, _PLAIN)),
    ]
    offsets = [np.vstack(rings) for _, rings in reads]
    return np.vstack(offsets), np.repeat([channel for channel, _ in reads], [len(group) for group in offsets])


def level_columns(dimension: int) -> slice:
    """The features that describe the whole patch."""
    first = len(_pattern(dimension, (1.0,) * dimension)[1]) + len(_ALONG_NORMAL) + 1
    return slice(first, first + len(_QUANTILES) + 1)


def feature_count(dimension: int, stage: int) -> int:
    return level_columns(dimension).stop + (dimension + 1 if stage < PLACED_STAGES else 0)
